"""Teaching, cold search against SIFT, growth with the number of objects, and tracking."""

import time

import cv2
import numpy as np
from measure import timed
from objects_data import cluttered, coil, paste, roads
from objects_sift import SiftBaseline

from fusenode.objects import ObjectFinder, ObjectTracker, train_objects
from fusenode.objects.warming import warm_up

FRAME_NS = 33_333_333


def search(models, examples):
    finders = {f"{len(model.labels)} objects": ObjectFinder(model) for model in models}
    finders["SIFT, 9 objects"] = SiftBaseline(examples)
    times_s = [
        [timed(finder.find, scene.pixels)[1] for finder in finders.values()]
        for scene in cluttered(coil("coil-100", "test"), roads(), 20, seed=2008)
    ]
    for name, ms in zip(finders, 1e3 * np.median(times_s, 0), strict=True):
        print(f"cold search, {name}: {ms:.0f} ms")


def tracking(model, count, clock=time.perf_counter):
    things = coil("coil-100", "test")[::12][:count]
    tracker, road = ObjectTracker(ObjectFinder(model)), roads()[0]
    times_s, tracks, reports = [], set(), 0
    for n in range(60):
        scene = road
        for place, thing in enumerate(things):
            centre = 90 + 180 * (place % 3) + 2 * n, 80 + 160 * (place // 3)
            scene = paste(scene, thing.pixels, centre, 40 * place + n, 1)[0]
        start_s = clock()
        found = tracker.update(scene, n * FRAME_NS)
        times_s.append(clock() - start_s)
        tracks |= {each.track for each in found}
        reports += len(found)
    print(
        f"tracking {count} in view: {1 / np.mean(times_s):.0f} frames a second, "
        f"{reports / 60:.1f} reported a frame, {len(tracks)} tracks in all"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    warm_up()
    examples, model, models = coil("coil-100", "train"), None, []
    for start in range(0, len(examples), 12):
        model, seconds = timed(train_objects, examples[start : start + 12], (), model)
        models.append(model)
    print(f"teaching the ninth object from 12 views: {seconds:.1f} s")
    search([models[0], models[2], model], examples)
    for count in (1, 3, 9):
        tracking(model, count)
