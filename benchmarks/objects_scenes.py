"""Real scenes: UIUC cars, by the authors' rule, and a walker in a thermal video."""

import cv2
import numpy as np
from measure import DATA
from objects_data import OBJECTS, car_crops, car_scenes

from fusenode.objects import Example, ObjectFinder, ObjectTracker, train_objects
from fusenode.objects.boxes import overlap
from fusenode.recognizers.media import read_pictures


def curve(outcomes, count):
    """Recall, precision and score, down the (score, correct) outcomes."""
    scores, correct = np.transpose(sorted(outcomes, reverse=True))
    return correct.cumsum() / count, correct.cumsum() / np.arange(1, len(scores) + 1), scores


def is_car(box, car):
    """Within the ellipsoid around the truth whose axes are a quarter of its dimensions."""
    (x, y, width, height), (row, column, true_width) = box, car
    errors = (
        (x + width / 2 - column - true_width / 2) / true_width,
        (y + height / 2 - row - 0.2 * true_width) / (0.4 * true_width),
        (width - true_width) / true_width,
    )
    return np.linalg.norm(errors) <= 0.25


def cars(model, scenes, scales):
    finder = ObjectFinder(model, threshold=0, scales=scales, max_angle_deg=0)
    outcomes, count = [], 0
    for pixels, left in scenes:
        count += len(left)
        for found in finder.find(pixels):
            matches = [car for car in left if is_car(found.box, car)][:1]
            left = [car for car in left if car not in matches]
            outcomes.append((found.score, bool(matches)))
    recall, _, scores = curve(outcomes, count)
    at = min(count, len(recall)) - 1  # as many detections as cars: recall equals precision
    print(
        f"cars at scales {scales}: {recall[at]:.1%} of {count} at equal error "
        f"(score {scores[at]:.2f}), {recall[-1]:.1%} at any threshold"
    )


def cars_by_default(model, scenes):
    finder, hits, count, detections = ObjectFinder(model), 0, 0, 0
    for pixels, truth in scenes:
        found = finder.find(pixels)
        hits += sum(any(is_car(each.box, car) for each in found) for car in truth)
        count += len(truth)
        detections += len(found)
    print(
        f"cars by default (threshold {model.thresholds['car']:.2f}): "
        f"{hits} of {count}, in {detections} detections"
    )


def without_cars(model):
    """Office scenes, in grey and at about the size of the street scenes."""
    paths = sorted((OBJECTS / "linemod-occluded" / "test" / "rgb").iterdir())
    scenes = [cv2.pyrDown(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)) for path in paths]
    false = sum(bool(ObjectFinder(model).find(scene)) for scene in scenes)
    print(f"office scenes with a car detected: {false} of {len(scenes)}")


def thermal(train=train_objects):
    """A walker on the stairs, taught from one box. The boxes are model-labelled."""
    boxes = {0: (130, 185, 118, 295), 50: (183, 140, 94, 285), 100: (235, 108, 75, 209)}
    boxes[150] = 267, 83, 62, 178
    frames = [pixels for _, pixels in read_pictures(DATA / "visible-ir/m3svd-stairs/ir.mp4")]
    model = train([Example("walker", frames[50], box=boxes[50])])
    tracker = ObjectTracker(ObjectFinder(model, scales=(0.5, 1.6), max_angle_deg=30))
    reports = [tracker.update(pixels, n * 33_333_333) for n, pixels in enumerate(frames)]
    first = [[each for each in found if each.track == 1] for found in reports]
    overlaps = [round(overlap(each.box, box), 2) for n, box in boxes.items() for each in first[n]]
    print(
        f"thermal: the first track lasts {sum(map(len, first))} of {len(frames)} frames, with "
        f"overlaps {overlaps}; {len({e.track for found in reports for e in found})} tracks in all"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    model = train_objects([Example("car", crop) for crop in car_crops("pos")], car_crops("neg"))
    cars(model, car_scenes(""), (1, 1))
    cars(model, car_scenes("_Scale"), (0.85, 2.2))
    cars_by_default(model, car_scenes(""))
    without_cars(model)
    thermal()
