"""A zone's outline is a polygon. Its points are shares of the picture, from the top left."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fusenode.core.errors import InputError

Points = list[list[float]]

WHOLE_PICTURE: Points = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]
MAX_POINTS = 64
_EDGE = 1e-6


def checked_points(points: Any) -> Points:
    """Returns the points as plain numbers, or raises InputError if they enclose no zone."""
    try:
        array = np.array(points, float)
    except (TypeError, ValueError, OverflowError):
        array = np.empty(0)
    if array.ndim != 2 or array.shape[1] != 2 or not 3 <= len(array) <= MAX_POINTS:
        raise InputError(f"give 3 to {MAX_POINTS} points, as in [[0, 0.5], [1, 0.5], [0.5, 1]]")
    if not ((array >= 0) & (array <= 1)).all():
        raise InputError(
            "a point is outside the picture; give shares of its width and height, from 0 to 1"
        )
    if np.linalg.matrix_rank(array - array[0], _EDGE) < 2:
        raise InputError("the points lie on one line; move one, so that they enclose an area")
    return [[float(x), float(y)] for x, y in array]


def contains(points: Points, point: Sequence[float]) -> bool:
    """Whether the point is in the zone. A point beyond the picture counts as on its edge.

    So a person whose feet are below the picture is in a zone that reaches the bottom.
    """
    x, y = np.clip(point, _EDGE, 1 - _EDGE)
    _, crossings = _crossings(np.array(points), np.array([y]))
    return bool(np.count_nonzero(crossings <= x) % 2)


def pixels_within(polygon: ArrayLike, size: tuple[int, int]) -> NDArray[np.bool_]:
    """Marks the pixels whose centres lie in a polygon that is given in pixels."""
    width, height = size
    rows, crossings = _crossings(np.asarray(polygon, float), np.arange(height))
    toggles = np.zeros((height, width + 1), bool)
    np.logical_xor.at(toggles, (rows, np.ceil(crossings).clip(0, width).astype(int)), True)
    return np.logical_xor.accumulate(toggles[:, :width], axis=1)


def _crossings(polygon: NDArray[Any], ys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Finds where the edges cross horizontal lines. Returns each crossing's line, and its x."""
    (x0, y0), (x1, y1) = polygon.T, np.roll(polygon, -1, axis=0).T
    lines, edges = np.nonzero((y0 <= ys[:, None]) != (y1 <= ys[:, None]))
    share = (ys[lines] - y0[edges]) / (y1[edges] - y0[edges])
    return lines, x0[edges] + share * (x1[edges] - x0[edges])
