"""What the activity benchmarks share: the clips, folds of whole groups, and intervals."""

import cv2
import numpy as np
from measure import DATA

from fusenode.activity.segments import Segmenter
from fusenode.activity.training import train_classifier
from fusenode.recognizers.activity.cache import default_cache
from fusenode.recognizers.activity.clip_list import list_clips
from fusenode.recognizers.activity.data import embed_clips

cv2.setNumThreads(1)

UCF = DATA / "av-activity" / "ucf101-av"  # with train/, test/ and unseen/
MUTE = DATA / "av-activity" / "ucf101-silent" / "unseen"
FALLS = DATA / "av-activity" / "falls"  # a group is a person
KNOWN = ("train", "test")
FRAME_NS = 10**8


def files_of(*splits):
    """In the order of their groups. In UCF101, each class numbers its own groups."""
    files = (file for split in splits for file in list_clips(UCF / split))
    return sorted(
        (file._replace(group=f"{file.label}/{file.group}") for file in files),
        key=lambda file: file.group,
    )


def embedded(backbones, *splits):
    return embed_clips(files_of(*splits), backbones, default_cache())


def embedded_folder(backbones, folder):
    return embed_clips(list_clips(folder), backbones, default_cache())


def splits(clips, folds=None):
    """Each fold's clips for training, and its other clips. By default a fold is one group."""
    groups = sorted({clip.group for clip in clips})
    folds = folds or len(groups)
    for out in (groups[fold::folds] for fold in range(folds)):
        yield [c for c in clips if c.group not in out], [c for c in clips if c.group in out]


def held_out(clips, folds=None):
    """Each fold's training, and the clips that it never saw."""
    return ((train_classifier(taught), own) for taught, own in splits(clips, folds))


def classify_clip(classifier, clip):
    return classifier.classify(classifier.sum_clip_logits(clip.observations))


def span_ns(clip):
    return clip.observations["video"][-1].stamp_ns + FRAME_NS


def revisions(classifier, clips):
    """The hypotheses on the clips' cached observations, joined end to end."""
    segmenter, start_ns = Segmenter(classifier, 0), 0
    for clip in clips:
        for modality, stream in clip.observations.items():
            segmenter.add(modality, [o._replace(stamp_ns=o.stamp_ns + start_ns) for o in stream])
        start_ns += span_ns(clip)
    return [*segmenter.advance(start_ns), segmenter.finish()]


def resamples(groups, seed=0):
    """The rows of 1000 samples of whole groups."""
    members = [np.flatnonzero(np.equal(groups, group)) for group in np.unique(groups)]
    picks = np.random.default_rng(seed).integers(len(members), size=(1000, len(members)))
    return [np.concatenate([members[n] for n in pick]) for pick in picks]


def with_interval(measure, draws):
    """`measure` takes rows."""
    low, high = np.percentile([measure(rows) for rows in draws], [2.5, 97.5])
    return f"{measure(slice(None)):.3f} ({low:.3f} to {high:.3f})"
