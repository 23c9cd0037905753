"""Finds the person by their motion, and describes how and where they move.

A cell of the picture belongs to the person if it moves relative to the camera, and if its grey
levels change. The second test removes the flow that is only interpolated over plain walls. The
description depends neither on the scene's appearance nor on left and right.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fusenode.activity.parameters import PERSON
from fusenode.core.arrays import Floats

GRID = (24, 32)  # rows and columns of cells
_Y, _X = (np.indices(GRID) + 0.5) / np.reshape(GRID, (2, 1, 1))  # as shares of the picture
_FADING = np.reshape(PERSON.fading, (2, 1, 1))


class _Pose(NamedTuple):
    """The mean and the standard deviations of the motion's position, as shares of the picture."""

    centre_y: float
    height: float
    width: float


class MovingPerson:
    """Follows whoever moves in one stream. A person who stops is remembered where they stopped."""

    def __init__(self) -> None:
        self._history = np.full((2, *GRID), 1e-6)  # each cell's motion: recent, and also older

    def describe(self, velocity: Floats, change: Floats) -> Floats:
        """Returns the person's speeds, the amount of motion, their pose, and how it has changed.

        The speeds are downwards, upwards and sideways, for the whole body and for each half.
        `velocity` is (*GRID, 2) relative to the camera, in picture widths per second. `change` is
        each cell's mean absolute change in grey levels.
        """
        across, down = velocity[..., 0], velocity[..., 1]
        changed = np.interp(change, PERSON.change_levels, (0, 1))
        motion = np.minimum(np.hypot(across, down), PERSON.max_widths_per_s) * changed
        amount = motion.sum()
        # Only new motion makes the old fade.
        self._history *= 1 - _FADING * min(amount / PERSON.clear_motion, 1)
        self._history += motion
        (centre_y, height, width), before = map(_pose, self._history)

        weights = motion / (amount + PERSON.faint_motion)
        upper = expit(2 * (centre_y - _Y) / height)
        speeds = np.dstack([np.maximum(down, 0), np.maximum(-down, 0), np.abs(across)])
        by_half = np.tensordot([weights * upper, weights * (1 - upper)], speeds, 2)
        logarithmic = np.log1p(np.append(by_half.sum(axis=0), by_half) / PERSON.slow_widths_per_s)
        # The factors give places in the picture a range like that of the logarithms.
        pose = 4 * centre_y, np.log(height / width), np.log(height)
        since = 8 * (centre_y - before.centre_y), 2 * np.log(height / before.height)
        return np.array([*logarithmic, np.log1p(amount), *pose, *since], np.float32)


def _pose(motion: Floats) -> _Pose:
    weights = motion / motion.sum()
    centre_y, centre_x = np.vdot(weights, _Y), np.vdot(weights, _X)
    variances = np.vdot(weights, (_Y - centre_y) ** 2), np.vdot(weights, (_X - centre_x) ** 2)
    return _Pose(float(centre_y), *np.sqrt(np.add(variances, PERSON.min_extent**2)))
