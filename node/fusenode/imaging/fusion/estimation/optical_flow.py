"""Lucas-Kanade optical flow between two frames, on a sparse grid of 8x8 patches.

In each patch, the change d between the frames is fitted as d = offset - gradient . flow. The flow
gives the camera's motion, and the residual of the fit gives the sensor's noise.
"""

import math

import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import load
from fusenode.jit.lanes import LANES, splat, total
from fusenode.jit.planes import BYTES, FLOAT64, FLOATS, INTP, SHORTS, Plane

SIDE = LANES
GRID_ROWS, GRID_COLUMNS = 5, 6
_PIXELS = SIDE * SIDE
_RIDGE = 1e-3  # Grey levels squared: keeps flat patches from dividing by zero.


@inlined
def _corner(index: int, count: int, length: int, shift: int) -> int:
    """Returns where a patch starts on one axis. Shifted or not, it keeps a pixel of border."""
    return 1 + max(shift, 0) + (length - SIDE - 2 - abs(shift)) * (2 * index + 1) // (2 * count)


@inlined
def _grid(now: Plane, dx: int, dy: int) -> tuple[int, int]:
    height, width = now.shape[0] - 2 - abs(dy), now.shape[1] - 2 - abs(dx)
    return min(height // SIDE, GRID_ROWS), min(width // SIDE, GRID_COLUMNS)


@inlined
def _covariances(
    now: Plane, before: Plane, top: int, left: int, dx: int, dy: int
) -> tuple[float, float, float, float, float, float]:
    """Returns the covariances xx, xy, yy, xd, yd, dd of a patch's gradient (x, y) and change d."""
    sum_x = sum_y = sum_d = xx = xy = yy = xd = yd = dd = splat(0)
    for row in range(top, top + SIDE):
        old_row, old_left = row - dy, left - dx
        d = load(now, (row, left)) - load(before, (old_row, old_left))
        x = load(now, (row, left + 1)) + load(before, (old_row, old_left + 1))
        x = (x - load(now, (row, left - 1)) - load(before, (old_row, old_left - 1))) * 0.25
        y = load(now, (row + 1, left)) + load(before, (old_row + 1, old_left))
        y = (y - load(now, (row - 1, left)) - load(before, (old_row - 1, old_left))) * 0.25
        sum_x, sum_y, sum_d = sum_x + x, sum_y + y, sum_d + d
        xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
        xd, yd, dd = xd + x * d, yd + y * d, dd + d * d
    mean_x, mean_y, mean_d = total(sum_x) / _PIXELS, total(sum_y) / _PIXELS, total(sum_d) / _PIXELS
    return (
        max(total(xx) / _PIXELS - mean_x * mean_x, 0) + _RIDGE,
        total(xy) / _PIXELS - mean_x * mean_y,
        max(total(yy) / _PIXELS - mean_y * mean_y, 0) + _RIDGE,
        total(xd) / _PIXELS - mean_x * mean_d,
        total(yd) / _PIXELS - mean_y * mean_d,
        max(total(dd) / _PIXELS - mean_d * mean_d, 0),
    )


@inlined
def _flow(xx: float, xy: float, yy: float, xd: float, yd: float) -> tuple[float, float]:
    """Solves the 2x2 normal equations for the flow."""
    determinant = max(xx * yy - xy * xy, 1e-4 * xx * yy)
    return (xy * yd - yy * xd) / determinant, (xy * xd - xx * yd) / determinant


@kernel((SHORTS, SHORTS, INTP, INTP))
def common_flow(now: Plane, before: Plane, dx: int, dy: int) -> tuple[float, float]:
    """Returns how much further than (dx, dy) the picture has moved, up to about a pixel.

    Each patch is weighted down by its contrast and its change, so that one bright moving object
    cannot dominate.
    """
    rows, columns = _grid(now, dx, dy)
    sum_xx = sum_yy = _RIDGE
    sum_xy = sum_xd = sum_yd = 0.0
    for row in range(rows):
        for column in range(columns):
            top = _corner(row, rows, now.shape[0], dy)
            left = _corner(column, columns, now.shape[1], dx)
            xx, xy, yy, xd, yd, dd = _covariances(now, before, top, left, dx, dy)
            vote = 1 / (0.1 * (xx + yy) + dd + 0.1)
            sum_xx, sum_xy, sum_yy = sum_xx + vote * xx, sum_xy + vote * xy, sum_yy + vote * yy
            sum_xd, sum_yd = sum_xd + vote * xd, sum_yd + vote * yd
    return _flow(sum_xx, sum_xy, sum_yy, sum_xd, sum_yd)


@kernel((SHORTS, SHORTS, FLOAT64, FLOAT64))
def support(now: Plane, before: Plane, move_x: float, move_y: float) -> float:
    """Scores from -1 to 1 how much better this move explains the textured patches than no move."""
    dx, dy = math.floor(move_x + 0.5), math.floor(move_y + 0.5)
    x, y = move_x - dx, move_y - dy
    rows, columns = _grid(now, dx, dy)
    score, votes = 0.0, _RIDGE
    for row in range(rows):
        for column in range(columns):
            top = _corner(row, rows, now.shape[0], dy)
            left = _corner(column, columns, now.shape[1], dx)
            xx, xy, yy, xd, yd, dd = _covariances(now, before, top, left, dx, dy)
            moved = dd + 2 * (x * xd + y * yd) + x * x * xx + 2 * x * y * xy + y * y * yy
            still = _covariances(now, before, top, left, 0, 0)[5]
            vote = (xx + yy) / (xx + yy + FUSION.half_vote_texture)
            score, votes = score + vote * (still - moved) / (still + moved + _RIDGE), votes + vote
    return score / votes


@kernel(*((pixels, pixels, INTP, INTP, FLOATS) for pixels in (BYTES, SHORTS)))
def _fill_residuals(now: Plane, before: Plane, dx: int, dy: int, found: Plane) -> None:
    rows, columns = _grid(now, dx, dy)
    for row in range(rows):
        for column in range(columns):
            top = _corner(row, rows, now.shape[0], dy)
            left = _corner(column, columns, now.shape[1], dx)
            xx, xy, yy, xd, yd, dd = _covariances(now, before, top, left, dx, dy)
            flow_x, flow_y = _flow(xx, xy, yy, xd, yd)
            found[0, row * columns + column] = dd + flow_x * xd + flow_y * yd
            across = load(now, (top + 2, left)) + load(now, (top + SIDE - 3, left))
            found[1, row * columns + column] = total(across) / (2 * SIDE)


def residual_variances(now: Plane, before: Plane, dx: int, dy: int) -> Plane:
    """Returns two rows, which hold 0 for patches that do not fit into the picture.

    The first is each patch's variance of change after its own motion is removed. The second is its
    brightness.
    """
    found = np.zeros((2, GRID_ROWS * GRID_COLUMNS), np.float32)
    _fill_residuals(now, before, dx, dy, found)
    return found
