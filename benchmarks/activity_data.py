"""What the activity benchmarks share: the UCF101 excerpt, folds of whole groups, and intervals."""

import cv2
import numpy as np
from measure import DATA

from fusenode.activity.training import train_classifier
from fusenode.recognizers.activity.cache import default_cache
from fusenode.recognizers.activity.data import embed_clips, list_clips

cv2.setNumThreads(1)

UCF = DATA / "av-activity" / "ucf101-av"  # with train/, test/ and unseen/
KNOWN = ("train", "test")


def files_of(*splits):
    """In the order of their groups."""
    files = (file for split in splits for file in list_clips(UCF / split))
    return sorted(files, key=lambda file: file.group)


def embedded(backbones, *splits):
    return embed_clips(files_of(*splits), backbones, default_cache())


def held_out(clips, folds=None):
    """Each fold's training, and the clips that it never saw. By default a fold is one group."""
    groups = sorted({clip.group for clip in clips})
    folds = folds or len(groups)
    for out in (groups[fold::folds] for fold in range(folds)):
        training = train_classifier([clip for clip in clips if clip.group not in out])
        yield training, [clip for clip in clips if clip.group in out]


def classify_clip(classifier, clip):
    return classifier.classify(classifier.sum_clip_logits(clip.observations))


def resamples(groups, seed=0):
    """The rows of 1000 samples of whole groups."""
    members = [np.flatnonzero(np.equal(groups, group)) for group in np.unique(groups)]
    picks = np.random.default_rng(seed).integers(len(members), size=(1000, len(members)))
    return [np.concatenate([members[n] for n in pick]) for pick in picks]


def with_interval(measure, draws):
    """`measure` takes rows."""
    low, high = np.percentile([measure(rows) for rows in draws], [2.5, 97.5])
    return f"{measure(slice(None)):.3f} ({low:.3f} to {high:.3f})"
