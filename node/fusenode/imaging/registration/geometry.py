"""Homographies, and the part of the IR picture that one puts inside the visible picture."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fusenode.imaging.calibration import Floats, Size, inverse, project
from fusenode.imaging.registration.parameters import REGISTRATION

_GRID = 24  # The overlap is sampled at this many points along each side of the IR picture.
_UNIT_GRID = (np.indices((_GRID, _GRID)).reshape(2, -1).T + 0.5) / _GRID


def centre_of(size: Size) -> Floats:
    return (np.array(size, np.float64) - 1) / 2


def extent_px(size: Size) -> float:
    """Returns a picture's extent: the side of a square of the same area."""
    return math.sqrt(size[0] * size[1])


def jacobian(homography: Floats, point: Floats) -> Floats:
    """The linear map (2, 2) that a homography applies around a point."""
    mapped = homography @ [*point, 1]
    perspective = np.outer(mapped[:2] / mapped[2], homography[2, :2])
    return np.asarray((homography[:2, :2] - perspective) / mapped[2])


def local_scale(homography: Floats, point: Floats) -> float:
    """Returns the factor by which a homography enlarges lengths around a point."""
    return math.sqrt(abs(np.linalg.det(jacobian(homography, point))))


def similarity(
    source: Floats, target: Floats, scale: float, roll_deg: float = 0, mirrored: bool = False
) -> Floats:
    """The homography that mirrors, rolls and scales about `source`, and puts it at `target`."""
    cos, sin = math.cos(math.radians(roll_deg)), math.sin(math.radians(roll_deg))
    homography = np.eye(3)
    homography[:2, :2] = scale * np.array([[cos, -sin], [sin, cos]]) * [-1 if mirrored else 1, 1]
    homography[:2, 2] = target - homography[:2, :2] @ source
    return homography


class Pose(NamedTuple):
    """A mapping's scale, clockwise roll and left-right mirroring, at the IR picture's centre."""

    scale: float
    roll_deg: float
    mirrored: bool

    @classmethod
    def of(cls, ir_to_visible: Floats, ir_size: Size) -> Pose:
        linear = jacobian(ir_to_visible, centre_of(ir_size))
        mirrored = bool(np.linalg.det(linear) < 0)
        (a, b), (c, d) = linear * [-1 if mirrored else 1, 1]
        return cls(math.sqrt(a * d - b * c), math.degrees(math.atan2(c - b, a + d)), mirrored)


class Overlap:
    """The part of the IR picture that the visible camera also sees, sampled at `points` (n, 2)."""

    def __init__(self, ir_to_visible: Floats, visible_size: Size, ir_size: Size) -> None:
        grid = _UNIT_GRID * ir_size - 0.5
        mapped = project(ir_to_visible, grid)
        inside = ((mapped >= 0) & (mapped < visible_size)).all(axis=1)
        self.points, self._mapped = grid[inside], mapped[inside]
        self.extent_px = extent_px(ir_size) * math.sqrt(inside.mean())
        self.is_slight = inside.mean() < REGISTRATION.min_overlap_share
        self._cell_px = np.divide(ir_size, _GRID)

    def bounds(self) -> tuple[Floats, Floats]:
        margin = self._cell_px / 2
        return self.points.min(axis=0) - margin, self.points.max(axis=0) + margin

    def errors_px(self, other: Floats) -> Floats:
        """How far, in IR pixels, another mapping disagrees at each point."""
        errors = project(inverse(other), self._mapped) - self.points
        return np.asarray(np.nan_to_num(np.linalg.norm(errors, axis=1), nan=np.inf))

    def distance(self, other: Floats) -> float:
        """The mean disagreement with another mapping, as a share of the overlap's extent."""
        return float(self.errors_px(other).mean() / self.extent_px) if self.extent_px else math.inf
