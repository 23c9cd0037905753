"""Makes pictures without the objects, for users who give few backgrounds or none."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import cv2
import numpy as np

from fusenode.core.arrays import Pixels

# Photographs that scikit-image installs, the most cluttered first. No model stores them.
_FOR_TRAINING = (
    "astronaut.png", "motorcycle_left.png", "coffee.png", "camera.png", "brick.png", "grass.png",
    "chelsea.png", "gravel.png", "ihc.png",
)  # fmt: skip
_HELD_OUT = ("rocket.jpg", "coins.png", "text.png")
_MAX_PIECES = 5


def made_clutter(
    size: Sequence[int], random: np.random.Generator, *, held_out: bool = False
) -> Pixels:
    """Returns a part of a photograph in other colours, with pieces of others lying on it.

    `size` is the width and the height. `held_out` clutter shares no photograph with the rest.
    """
    names = _HELD_OUT if held_out else _FOR_TRAINING

    def piece(size: Sequence[int]) -> Pixels:
        photograph = _photograph(names[int(random.random() ** 2 * len(names))])
        window = random_window(photograph, size, random.uniform(0.35, 1.1), random)
        mixture = np.eye(3)[random.permutation(3)] + random.normal(0, 0.12, (3, 3))
        return cv2.transform(window, mixture * random.uniform(0.5, 1.2))

    scene = piece(size)
    for _ in range(random.integers(_MAX_PIECES + 1)):
        width, height = extent = ((random.uniform(0.1, 0.6, 2) * size).astype(int) + 1).tolist()
        left, top = random.integers(np.subtract(size, extent) + 1)
        window = scene[top : top + height, left : left + width]
        np.copyto(window, piece(extent), where=random_polygon(extent, random)[..., None] > 0)
    return scene


def random_window(
    picture: Pixels, size: Sequence[int], zoom: float, random: np.random.Generator
) -> Pixels:
    """Cuts a slightly rotated window from a picture, which is mirrored beyond its edges."""
    centre = random.uniform(0.2, 0.8, 2) * picture.shape[1::-1]
    transform = cv2.getRotationMatrix2D(centre.tolist(), random.normal(0, 10), zoom)
    transform[:, 2] = transform[:, 2] + np.divide(size, 2) - centre
    return cv2.warpAffine(picture, transform, tuple(size), borderMode=cv2.BORDER_REFLECT)


def random_polygon(size: Sequence[int], random: np.random.Generator) -> Pixels:
    """Returns a mask of this width and height, with a polygon that roughly fills it."""
    corners = random.integers(4, 10)
    turns = (np.arange(corners) + random.random(corners)) * 2 * np.pi / corners
    rays = random.uniform(0.6, 1.2, (corners, 1)) * np.c_[np.cos(turns), np.sin(turns)]
    polygon = ((rays + 1) * size / 2).astype(np.int32)
    return cv2.fillPoly(np.zeros(tuple(size)[::-1], np.uint8), [polygon], (1,))


@cache
def _photograph(name: str) -> Pixels:
    return np.asarray(cv2.imread(str(files("skimage") / "data" / name)))
