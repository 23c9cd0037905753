"""LINEMOD-Occluded, taught from a boxes file with the default settings; and two ablations.

With --folds, it leaves the test frames alone, and holds out each third of the train frames in turn.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from measure import timed
from objects_data import roads, write_linemod

from fusenode.objects import Detection, ObjectFinder, train_objects
from fusenode.recognizers.objects.data import read_examples, read_picture
from fusenode.recognizers.objects.evaluation import BoxScores
from fusenode.recognizers.objects.report import scores_table
from fusenode.recognizers.objects.tables import read_boxes


class ForestAlone(ObjectFinder):
    """Reports the Hough peaks, without the evidence of the views."""

    def candidates(self, pixels):
        peaks, best = self.observe(pixels).peaks, {}
        found = []
        for label, strength, box in peaks:
            penalty = (strength / best.setdefault(label, strength)) ** 2  # if not the best
            found.append(Detection(self.model.labels[label], 0.1 * strength * penalty, [], box))
        return sorted(found, key=lambda each: -each.score)


def finders(model):
    unframed = tuple(view._replace(framed=False) for view in model.views)
    return {
        "whole": ObjectFinder(model),
        "Hough forest alone": ForestAlone(model),
        "hierarchy alone": ObjectFinder(
            replace(model, hough_forests=(), views=unframed), threshold=0.03
        ),
    }


def splits(folder):
    if "--folds" not in sys.argv:
        yield write_linemod("train", folder / "train"), write_linemod("test", folder / "test")
        return
    for fold in range(3):
        held_out = np.arange(18) // 6 == fold
        yield (
            write_linemod("train", folder / f"train{fold}", ~held_out),
            write_linemod("train", folder / f"test{fold}", held_out),
        )


def taught(folder):
    return train_objects(*read_examples(folder))


def main(folder):
    scores, times_s = {}, {}
    for train, test in splits(folder):
        model, seconds = timed(taught, train)
        print(f"taught {len(model.labels)} objects in {seconds:.0f} s")
        for path, truth in read_boxes(test / "boxes.csv").items():
            pixels = read_picture(path)
            for name, finder in finders(model).items():
                found, seconds = timed(finder.candidates, pixels)
                times_s.setdefault(name, []).append(seconds)
                scores.setdefault(name, BoxScores()).add(finder, found, truth)
    print(scores_table(scores["whole"].evaluation()))
    for name, each in scores.items():
        overall = scores_table(each.evaluation()).splitlines()[-1]
        print(f"{name}, {1e3 * np.median(times_s[name]):.0f} ms: {overall}")
    false = [bool(ObjectFinder(model).find(road)) for road in roads()]
    print(f"road scenes with a detection: {sum(false)} of {len(false)}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
