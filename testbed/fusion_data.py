"""The footage that fusion is measured on: public sets, and scenes whose truth is known."""

from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from testbed.needs import DATA

PAIRS = DATA / "visible-ir"
STILL_SETS = ("vifb", "roadscene", "tno-stills")
FIXED_CAMERA_SETS = ("m3svd-stairs", "m3svd-smoke", "m3svd-night", "tno-nato-camp")
NOISE_SIGMAS = ((4, 16), (12, 12), (16, 4))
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
    """Yields (scene, visible, ir): two noisy sensors that each see one side of a picture well.

    The visible gain falls from 1 to 0.1 across the middle of the view, and the IR gain rises.
    """
    random = np.random.default_rng(seed)
    width, height = np.subtract(picture.shape[::-1], np.ceil(np.multiply(pan_px, frames)))
    ramp = np.linspace(-1, 1, int(width))
    gains = np.clip(1 - 1.5 * ramp, 0.1, 1), np.clip(1 + 1.5 * ramp, 0.1, 1)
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
            for gain, sigma in zip(gains, sigmas, strict=True)
        )
        yield scene, *(np.uint8(sensor.round().clip(0, 255)) for sensor in sensors)
