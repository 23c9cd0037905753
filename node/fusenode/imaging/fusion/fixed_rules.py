"""Averaging and selection, the classic rules that the probabilistic ones are compared with."""

from collections.abc import Callable

import cv2
import numpy as np

from fusenode.imaging.fusion.placement import PlacedIr
from fusenode.imaging.fusion.result import FusionByproducts
from fusenode.jit.planes import Plane

_SELECTION_LEVELS = 5


def average(a: Plane, b: Plane) -> Plane:
    return cv2.addWeighted(a, 0.5, b, 0.5, 0)


def select(a: Plane, b: Plane, levels: int = _SELECTION_LEVELS) -> Plane:
    """Takes the larger Laplacian detail at each pixel, and averages the two base levels."""
    if not levels:
        return average(a, b)
    coarse_a, coarse_b, size = cv2.pyrDown(a), cv2.pyrDown(b), a.shape[::-1]
    a, b = a - cv2.pyrUp(coarse_a, dstsize=size), b - cv2.pyrUp(coarse_b, dstsize=size)
    fused = cv2.pyrUp(select(coarse_a, coarse_b, levels - 1), dstsize=size)
    return fused + np.where(np.abs(a) >= np.abs(b), a, b)


class FixedRule:
    """Applies one of the rules. With no noise model, the variance is the sensors' spread."""

    def __init__(self, rule: Callable[[Plane, Plane], Plane]) -> None:
        self._rule = rule

    def update(self, grey: Plane, ir: PlacedIr | None, image: Plane) -> FusionByproducts:
        a: Plane = grey.astype(np.float32)
        b = a
        seen: Plane = np.zeros((1, 1), np.float32)
        if ir is not None:
            seen = np.clip(2 * cv2.GaussianBlur(ir.seen, (0, 0), 3) - 1, 0, 1)
            b = a + cv2.resize(seen, a.shape[::-1]) * (ir.picture - a)
        image[:] = self._rule(a, b).round().clip(0, 255)

        def spread() -> Plane:
            detail: Plane = (a - b) / 2 - cv2.GaussianBlur((a - b) / 2, (0, 0), 4)
            squares: Plane = np.square(detail) + np.float32(1 / 12)
            return cv2.GaussianBlur(squares, (0, 0), 2)

        return FusionByproducts(grey if ir is None else ir.picture, seen, spread)
