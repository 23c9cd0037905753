"""The object data sets, and cluttered scenes made from them."""

import csv
import json
import re
from typing import NamedTuple

import cv2
import numpy as np
from measure import DATA

from fusenode.objects import Example

OBJECTS = DATA / "objects"
SIZE = (640, 480)


class Cluttered(NamedTuple):
    pixels: np.ndarray
    uncovered: np.ndarray
    example: Example
    placement: np.ndarray  # 2x3, from the example's pixels to the scene's
    box: tuple  # of the whole object
    hidden: np.ndarray  # the mask of what is covered


def coil(name, split):
    step_deg = 5 if name == "coil-20" else 1
    examples = [
        Example(path.parent.name, cv2.imread(str(path)), step_deg * int(path.stem.split("__")[1]))
        for path in (OBJECTS / name / split).glob("*/*.png")
    ]
    return sorted(examples, key=lambda each: (each.label, each.view_deg))


def roads():
    paths = sorted((DATA / "visible-ir" / "roadscene").glob("vi*/*"))
    return [cv2.resize(cv2.imread(str(path)), SIZE) for path in paths]


def streets(count):
    """Daylight scenes from MSRS, which share no picture with `roads`."""
    paths = sorted((DATA / "visible-ir" / "msrs").glob("vi*/*D.*"))
    return [
        cv2.resize(cv2.imread(str(path)), SIZE) for path in paths[:: len(paths) // count][:count]
    ]


def silhouette(pixels):
    """COIL's backdrop is nearly black."""
    bright = ((pixels.max(2) > 48) | (np.ptp(pixels, axis=2) > 12)).astype(np.uint8)
    bright = cv2.morphologyEx(bright, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    contours = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(bright * 0, [max(contours, key=cv2.contourArea)], -1, 1, cv2.FILLED)


def paste(scene, pixels, centre, angle_deg, scale):
    """The scene with the object in it, its placement and its mask."""
    placement = cv2.getRotationMatrix2D((63.5, 63.5), angle_deg, scale)
    placement[:, 2] += np.subtract(centre, 63.5)
    mask = cv2.warpAffine(silhouette(pixels) * 255, placement, SIZE) > 127
    return (
        np.where(mask[..., None], cv2.warpAffine(pixels, placement, SIZE), scene),
        placement,
        mask,
    )


def cluttered(examples, backgrounds, count, seed):
    """Any angle, a scale of 0.9 to 1.5, and 30% of the object's area hidden from one side."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        example = examples[random.integers(len(examples))]
        road = backgrounds[random.integers(len(backgrounds))]
        centre = random.uniform((110, 110), np.subtract(SIZE, 110))
        angle_deg, scale = random.uniform(0, 360), random.uniform(0.9, 1.5)
        scene, placement, mask = paste(road, example.pixels, centre, angle_deg, scale)
        side = np.indices(mask.shape)[random.integers(2)] * random.choice([-1, 1])
        hidden = mask & (side > np.quantile(side[mask], 0.7))
        covered = np.where(hidden[..., None], road, scene)
        yield Cluttered(
            covered, scene, example, placement, cv2.boundingRect(mask.astype(np.uint8)), hidden
        )


def is_hit(label, box, scene):
    centres = [np.add(each[:2], np.divide(each[2:], 2)) for each in (box, scene.box)]
    return label == scene.example.label and np.linalg.norm(centres[0] - centres[1]) <= 32


def write_linemod(split, folder, frames=slice(None)):
    """A folder with `boxes.csv`, as a user would give it. `frames` picks some by their order."""
    source = OBJECTS / "linemod-occluded" / split
    truth, info = (json.loads((source / f"scene_gt{n}.json").read_text()) for n in ("", "_info"))
    rows = [
        [
            source / "rgb" / f"{int(frame):06}.jpg",
            each["obj_id"],
            *more["bbox_obj"],
            more["visib_fract"],
        ]
        for frame in np.array(sorted(truth, key=int))[frames]
        for each, more in zip(truth[frame], info[frame], strict=True)
        if more["visib_fract"] > 0
    ]
    folder.mkdir()
    with (folder / "boxes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["file", "label", "x", "y", "w", "h", "visible"], *rows])
    return folder


def car_crops(kind):
    paths = sorted((OBJECTS / "uiuc-cars" / "TrainImages").glob(f"{kind}-*"))
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]


def car_scenes(suffix):
    """Each scene's pixels, and its cars' (row, column, width)."""
    folder = OBJECTS / "uiuc-cars"
    for line in (folder / f"trueLocations{suffix}.txt").read_text().splitlines():
        if number := line.partition(":")[0].strip():
            cars = [(*map(int, car.split(",")), 100)[:3] for car in re.findall(r"\((.*?)\)", line)]
            path = folder / f"TestImages{suffix}" / f"test-{number}.pgm"
            yield cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), cars
