"""Taught objects with the default settings, with the backbone and without it.

    python benchmarks/objects_taught.py [coil] [desk] [cars] [thermal] [--development] [--default]

The constants of the patches' votes were chosen on the development data: COIL-100 in RoadScene's
pictures, thirds of LINEMOD's training frames, and every second UIUC scene. Without that option, it
uses the rest. --default leaves out the models without a backbone. Times are CPU times.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from objects_data import (
    car_crops,
    car_scenes,
    cluttered,
    coil,
    is_hit,
    roads,
    streets,
    write_linemod,
)
from objects_scenes import curve, is_car, thermal
from objects_speed import tracking

from fusenode import Example, ObjectFinder, read_examples, train_objects
from fusenode.recognizers.objects.data import read_picture
from fusenode.recognizers.objects.evaluation import BoxScores
from fusenode.recognizers.objects.tables import read_boxes

DEVELOPMENT = "--development" in sys.argv
VARIANTS = {"backbone": train_objects, "no backbone": partial(train_objects, backbone=None)}


def taught(train, *data):
    start_s = time.process_time()
    model = train(*data)
    print(f"  taught {len(model.labels)} labels in {time.process_time() - start_s:.0f} s")
    return model


def searched(find, pictures):
    """The detections in each picture, and the median time in ms."""
    found, times_s = [], []
    for pixels in pictures:
        start_s = time.process_time()
        found.append(find(pixels))
        times_s.append(time.process_time() - start_s)
    return found, 1e3 * np.median(times_s)


def false_alarms(finder, scenes):
    found, ms = searched(finder.find, scenes)
    print(f"  empty scenes with a detection: {sum(map(bool, found))} of {len(scenes)}, {ms:.0f} ms")


def coil_objects(train):
    scenes = roads() if DEVELOPMENT else streets(40)
    for name in ("coil-100",) if DEVELOPMENT else ("coil-100", "coil-20"):
        print(f" {name}")
        model, views = taught(train, coil(name, "train")), coil(name, "test")
        finder, pasted = ObjectFinder(model), list(cluttered(views, scenes, 100, seed=20))
        found, _ = searched(finder.find, [each.pixels for each in views])
        right = sum(bool(f) and f[0].label == e.label for f, e in zip(found, views, strict=True))
        found, ms = searched(finder.find, [each.pixels for each in pasted])
        hits = sum(
            bool(f) and is_hit(f[0].label, f[0].box, e) for f, e in zip(found, pasted, strict=True)
        )
        print(f"  alone: {right} of {len(views)}; in clutter: {hits} of {len(pasted)}, {ms:.0f} ms")
        false_alarms(finder, scenes)
        for count in (1, 9) if name == "coil-100" else ():
            tracking(model, count, clock=time.process_time)


def desk(train):
    thirds = [np.arange(18) // 6 == n for n in range(3)]
    splits = [(~third, "train", third) for third in thirds]
    scores = BoxScores()
    for fitted, split, scored in splits if DEVELOPMENT else [(slice(None), "test", slice(None))]:
        with tempfile.TemporaryDirectory() as scratch:
            examples = read_examples(write_linemod("train", Path(scratch, "train"), fitted))
            frames = read_boxes(write_linemod(split, Path(scratch, "test"), scored) / "boxes.csv")
            finder = ObjectFinder(taught(train, *examples))
        found, ms = searched(finder.candidates, map(read_picture, frames))
        for each, truth in zip(found, frames.values(), strict=True):
            scores.add(finder, each, truth)
    hits, count, figures = scores.evaluation().overall
    recall, precision, _ = curve([(each.score, each.correct) for each in scores.outcomes], count)
    print(
        f"  {hits} of {count}, with {figures['false']} false, {ms:.0f} ms; "
        f"{recall[precision >= 0.9].max(initial=0):.1%} at 90% precision"
    )
    false_alarms(finder, roads() if DEVELOPMENT else streets(40))


def cars(train):
    model = taught(train, [Example("car", crop) for crop in car_crops("pos")], car_crops("neg"))
    single = list(car_scenes(""))[0 if DEVELOPMENT else 1 :: 2]
    for name, scenes in [("one size", single), ("many sizes", list(car_scenes("_Scale")))][
        : 1 if DEVELOPMENT else 2
    ]:
        found, ms = searched(ObjectFinder(model, threshold=0).find, [each for each, _ in scenes])
        outcomes, count = [], sum(len(truth) for _, truth in scenes)
        for detections, (_, left) in zip(found, scenes, strict=True):
            for each in detections:
                matches = [car for car in left if is_car(each.box, car)][:1]
                left = [car for car in left if car not in matches]
                is_reported = each.score >= ObjectFinder(model).threshold_for(each)
                outcomes.append((each.score, bool(matches), is_reported))
        recall = curve([each[:2] for each in outcomes], count)[0]
        reported = [correct for _, correct, is_reported in outcomes if is_reported]
        print(
            f"  {name}: {recall[:count][-1]:.1%} of {count} at equal error, {ms:.0f} ms; "
            f"at the threshold, {sum(reported)} found and {reported.count(False)} false"
        )


TESTS = {"coil": coil_objects, "desk": desk, "cars": cars, "thermal": thermal}

if __name__ == "__main__":
    cv2.setNumThreads(1)
    for test in [name for name in TESTS if name in sys.argv] or TESTS:
        for variant, train in list(VARIANTS.items())[: 1 if "--default" in sys.argv else 2]:
            print(f"{test}, {variant}")
            TESTS[test](train)
