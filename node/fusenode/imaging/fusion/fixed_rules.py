"""Averaging and selection, the classic rules that the probabilistic ones are compared with."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from fusenode.imaging.fusion.placement import PlacedFrame
from fusenode.imaging.fusion.result import FusionByproducts
from fusenode.jit.planes import Plane, plane

_SELECTION_LEVELS = 5


def average(pictures: Sequence[Plane]) -> Plane:
    mean: Plane = np.mean(pictures, 0)
    return mean


def select(pictures: Sequence[Plane], levels: int = _SELECTION_LEVELS) -> Plane:
    """Takes the largest Laplacian detail at each pixel, and averages the base levels."""
    if not levels:
        return average(pictures)
    coarse, size = [cv2.pyrDown(picture) for picture in pictures], pictures[0].shape[::-1]
    largest, *others = (
        fine - cv2.pyrUp(smooth, dstsize=size)
        for fine, smooth in zip(pictures, coarse, strict=True)
    )
    for detail in others:
        largest = np.where(np.abs(largest) >= np.abs(detail), largest, detail)
    fused: Plane = cv2.pyrUp(select(coarse, levels - 1), dstsize=size) + largest
    return fused


class FixedRule:
    """Applies one of the rules. With no noise model, the variance is the sensors' spread."""

    def __init__(
        self, rule: Callable[[Sequence[Plane]], Plane], shape: tuple[int, int], count: int
    ) -> None:
        self._rule = rule
        self._pictures = plane((count, *shape), np.uint8)

    def update(
        self, frames: Sequence[PlacedFrame | None], darkness: float, image: Plane
    ) -> FusionByproducts:
        """Outside a sensor's view, the picture of the first sensor present stands in for it."""
        present: list[Plane] = []
        trusts: list[Plane] = [np.zeros((1, 1), np.float32)] * len(frames)
        for index, (frame, picture) in enumerate(zip(frames, self._pictures, strict=True)):
            if frame is not None:
                frame.draw(picture)
                trusts[index] = np.clip(2 * cv2.GaussianBlur(frame.seen, (0, 0), 3) - 1, 0, 1)
                first = present[0] if present else np.float32(0)
                present.append(
                    first + cv2.resize(trusts[index], image.shape[::-1]) * (picture - first)
                )
        image[:] = self._rule(present).round().clip(0, 255)

        def spread() -> Plane:
            details = [picture - cv2.GaussianBlur(picture, (0, 0), 4) for picture in present]
            variance: Plane = np.var(details, 0) + np.float32(1 / 12)
            return cv2.GaussianBlur(variance, (0, 0), 2)

        return FusionByproducts(self._pictures, trusts, spread)
