"""The footage that fusion is measured on: public sets, and scenes whose truth is known."""

from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from fusenode import ImageFusion
from fusenode.imaging.thermal import ThermalSettings
from testbed.needs import DATA

PAIRS = DATA / "visible-ir"
STILL_SETS = ("vifb", "roadscene", "tno-stills")
FIXED_CAMERA_SETS = ("m3svd-stairs", "m3svd-smoke", "m3svd-night", "tno-nato-camp")
NOISE_SIGMAS = ((4, 16), (12, 12), (16, 4))
FAULTS = ("none", "IR missing", "IR never seen", "IR old", "IR masked", "camera saturated")
MSRS_PARTS = ("development", "held-out", "all")
_MSRS_RUN = 10  # Neighbouring pairs show the same street, so they are held out together.


class LabelledPair(NamedTuple):
    name: str  # It ends in D by day, and in N by night.
    visible: np.ndarray
    ir: np.ndarray
    boxes: np.ndarray  # Rows of class, centre and size, as shares of the picture.


def read_frames(path):
    """The pictures in the folder `path`, or else the frames of the video `path`.mp4."""
    if path.is_dir():
        yield from (cv2.imread(str(file), cv2.IMREAD_ANYCOLOR) for file in sorted(path.iterdir()))
        return
    video = cv2.VideoCapture(str(path.with_suffix(".mp4")))
    if not video.isOpened():
        raise SystemExit(f"no pictures at {path}")
    while (frame := video.read()[1]) is not None:
        yield frame


def read_pairs(name, count=None):
    folder = PAIRS / name
    pairs = zip(read_frames(folder / "visible"), read_frames(folder / "ir"), strict=True)
    return list(islice(pairs, count))


def read_msrs(part):
    """The labelled road scenes. Every third run of ten pairs is held out from tuning."""
    labels, scenes = sorted((PAIRS / "msrs" / "labels").iterdir()), []
    for index, (file, pair) in enumerate(zip(labels, read_pairs("msrs"), strict=True)):
        if part in ("all", "held-out" if index // _MSRS_RUN % 3 == 2 else "development"):
            boxes = np.array(file.read_text().split(), float).reshape(-1, 5)
            scenes.append(LabelledPair(file.stem, *pair, boxes))
    return scenes


def known_scene(picture, sigmas, *, pan_px=(0.0, 0.0), frames=20, seed=0):
    """Yields the scene and one noisy picture of it for each of the `sigmas`.

    The visible gain falls from 1 to 0.1 across the middle of the view, and the IR gain rises. A
    third sensor's gain falls from top to bottom, and a fourth's rises.
    """
    random = np.random.default_rng(seed)
    width, height = np.subtract(picture.shape[::-1], np.ceil(np.multiply(pan_px, frames)))
    across, down = np.linspace(-1, 1, int(width)), np.linspace(-1, 1, int(height))[:, None]
    gains = [np.clip(1 + 1.5 * ramp, 0.1, 1) for ramp in (-across, across, -down, down)]
    for frame in range(frames):
        shift = np.c_[np.eye(2), np.multiply(pan_px, -frame)]
        scene = cv2.warpAffine(
            np.float32(picture),
            shift,
            (int(width), int(height)),
            flags=cv2.INTER_CUBIC,
            borderMode=cv2.BORDER_REFLECT,
        )
        sensors = (
            128 + gain * (scene - 128) + random.normal(0, sigma, scene.shape)
            for gain, sigma in zip(gains, sigmas, strict=False)
        )
        yield scene, *(np.uint8(sensor.round().clip(0, 255)) for sensor in sensors)


def fuse_with_fault(frames, fault):
    """Fuses a known scene in which one of the FAULTS occurs, and returns the last result.

    A sensor fails halfway through. A mask or glare covers the middle half of the rows throughout.
    """
    height, width = frames[0][0].shape
    masks = ((0, height // 4, width, height // 2),) if fault == "IR masked" else ()
    fusion, half = ImageFusion(thermal=ThermalSettings(masks=masks)), len(frames) // 2
    for index, (_, visible, ir) in enumerate(frames):
        age_s = 0.0
        if fault == "IR never seen" or (fault == "IR missing" and index > half):
            ir = None
        elif fault == "IR old" and index > half:
            ir, age_s = frames[half][2], (index - half) / 30
        elif fault == "camera saturated":
            visible = visible.copy()
            visible[height // 4 : -height // 4] = 255
        result = fusion.update(visible, ir, ir_age_s=age_s)
    return result
