"""Axis-aligned boxes and their overlap."""

from collections.abc import Sequence

import numpy as np

from fusenode.core.arrays import Floats

Box = tuple[float, float, float, float]  # x, y, width, height


def overlap(a: Box, b: Box) -> float:
    """Returns the intersection over union."""
    shared = _shared_area(a, b)
    return shared / max(a[2] * a[3] + b[2] * b[3] - shared, 1e-9)


def covered(a: Box, b: Box) -> float:
    """Returns the fraction of the smaller box that lies in the other."""
    return _shared_area(a, b) / max(min(a[2] * a[3], b[2] * b[3]), 1e-9)


def intersection(a: Box, b: Box) -> Box:
    """Returns the part that both have, whose width or height is 0 if there is none."""
    x, y = max(a[0], b[0]), max(a[1], b[1])
    right, bottom = min(a[0] + a[2], b[0] + b[2]), min(a[1] + a[3], b[1] + b[3])
    return x, y, max(right - x, 0), max(bottom - y, 0)


def bounds(boxes: Sequence[Box]) -> Box:
    """Returns the smallest box that holds them all."""
    x, y = min(box[0] for box in boxes), min(box[1] for box in boxes)
    return x, y, max(b[0] + b[2] for b in boxes) - x, max(b[1] + b[3] for b in boxes) - y


def padded(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + 2 * margin, box[3] + 2 * margin


def centre_of(box: Box) -> Floats:
    return np.array([box[0] + box[2] / 2, box[1] + box[3] / 2])


def centred_within(box: Box, sides: tuple[float, float], limits: Box) -> Box:
    """Returns a box with these sides round the same centre, moved and cut to lie in `limits`."""
    size = np.minimum(sides, limits[2:])
    corner = np.clip(centre_of(box) - size / 2, limits[:2], np.add(limits[:2], limits[2:]) - size)
    return tuple(np.r_[corner, size].tolist())


def _shared_area(a: Box, b: Box) -> float:
    *_, width, height = intersection(a, b)
    return width * height
