"""Segment boundaries, and the costs of training and of running live.

A flip is a revision that changes the label of an open segment. `--afresh` also times training
without the cache.
"""

import sys
import time
from itertools import pairwise, takewhile

import cv2
import numpy as np
from activity_data import UCF, embedded, held_out, revisions, span_ns
from measure import print_table

from fusenode import ActivityRecognizer, train_activity
from fusenode.activity.features.extractor import StampedPicture
from fusenode.activity.training import train_classifier
from fusenode.recognizers.activity.backbones import load_backbones
from fusenode.recognizers.activity.cache import default_cache
from fusenode.recognizers.activity.clip_list import list_clips
from fusenode.recognizers.activity.data import read_stimuli


def boundaries(name, classifiers_and_clips, orders):
    """A row of the table. A clip with no label is of an unseen class."""
    errors_s, stray_cuts, flips, minutes, rng = [], 0, 0, 0, np.random.default_rng(0)
    for classifier, clips in classifiers_and_clips * orders:
        order = [clips[n] for n in rng.permutation(len(clips))]
        changes = [a.label != b.label for a, b in pairwise(order)]
        true_ns = np.cumsum([span_ns(clip) for clip in order])[:-1][changes]
        hypotheses = revisions(classifier, order)
        found_ns = np.array([each.end_ns for each in hypotheses[:-1] if each.final])
        distances_s = np.abs(true_ns[:, None] - found_ns) / 1e9
        errors_s += list(distances_s.min(axis=1, initial=np.inf))
        stray_cuts += (distances_s.min(axis=0) > 1.5).sum()
        flips += sum(a.id == b.id and a.label != b.label for a, b in pairwise(hypotheses))
        minutes += hypotheses[-1].end_ns / 60e9
    return [
        name,
        str(len(errors_s)),
        f"{np.median(errors_s):.2f} s",
        f"{np.mean(np.less_equal(errors_s, 1.5)):.0%}",
        str(stray_cuts),
        f"{flips / minutes:.1f}",
    ]


def live_cost(model):
    """From decoded 640x480 pictures and 44.1 kHz sound, as the worker gets them."""
    busy_s = played_s = count = 0
    for file in list_clips(UCF / "test")[::4]:
        recognizer = ActivityRecognizer(model)
        for each in takewhile(lambda each: each.stamp_ns < 6e9, read_stimuli(file.path)):
            if isinstance(each, StampedPicture):
                each = each._replace(pixels=cv2.resize(each.pixels, (640, 480)))
            start_s = time.process_time()
            count += len([hypothesis.to_dict() for hypothesis in recognizer.take(each)])
            busy_s += time.process_time() - start_s
        played_s += recognizer.finish()[0].end_ns / 1e9
    print(f"Live: {count / played_s:.1f} hypotheses a second on {busy_s / played_s:.1%} of a core")


def timed_training(cache):
    start_s = time.process_time()
    model = train_activity(UCF / "train", cache=cache)
    source = "from cached features" if cache else "afresh"
    print(f"Training {source}: {time.process_time() - start_s:.0f} s of a core")
    return model


def print_boundaries(backbones):
    train, test = embedded(backbones, "train"), embedded(backbones, "test")
    unseen = [clip._replace(label="") for clip in embedded(backbones, "unseen")[::3]]
    classifier = train_classifier(train).classifier
    folds = [(training.classifier, own) for training, own in held_out(train + test, 6)]
    print_table(
        ["", "Boundaries", "Median error", "Within 1.5 s", "Cuts elsewhere", "Flips a minute"],
        [
            boundaries("Test clips", [(classifier, test)], 3),
            boundaries("With unseen clips among them", [(classifier, test + unseen)], 3),
            boundaries("All known clips, in six folds", folds, 2),
        ],
    )


if __name__ == "__main__":
    if "--afresh" in sys.argv:
        timed_training(None)
    print_boundaries(load_backbones())  # fills the cache
    live_cost(timed_training(default_cache()))
