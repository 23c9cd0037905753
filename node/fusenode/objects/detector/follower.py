"""Follows a box from frame to frame by its appearance, between the detector's looks."""

import math
from collections.abc import Mapping

import cv2
import numpy as np

from fusenode.core.arrays import Floats
from fusenode.objects.boxes import Box, centre_of
from fusenode.objects.detector.moment import Moment, in_grey

_TEMPLATE_PX = 24  # the side of a square with the template's area
_CORE = 0.9  # the share of each side that the template covers, as the rest is mostly background
_REACH_PX, _REACH_PX_PER_S, _MAX_REACH_PX = 4, 60, 20  # in pixels of the template
_DISTANCE_COST = 0.15  # in correlation, at the end of the reach
_MIN_CORRELATION = 0.35
_LEARNING_RATE = 0.15
_VELOCITY_TIME_S = 0.3
_COASTING_S = 1.5  # the time in which a lost object's velocity fades


class Follower:
    """Correlates a small template with each of the pictures that have a weight in `weights`.

    Attributes:
        box: Where the object was at `stamp_ns`.
        velocity: In pixels a second.
    """

    def __init__(
        self, moment: Moment, box: Box, weights: Mapping[str, float], velocity: Floats
    ) -> None:
        self.box, self.velocity, self.stamp_ns = box, velocity, moment.stamp_ns
        self._weights = weights
        sides = _CORE * np.maximum(box[2:], 1)
        self._step_px = max(math.sqrt(sides.prod()) / _TEMPLATE_PX, 0.7)
        self._sides = np.maximum(np.rint(sides / self._step_px), 4).astype(int)
        self._templates = {
            name: self._patch(moment, name, centre_of(box), 0)
            for name in weights
            if name in moment.pictures
        }

    def stay(self, stamp_ns: int) -> None:
        """Call it instead of `follow` for a frame in which the box's pixels have not changed."""
        self.velocity, self.stamp_ns = np.zeros(2), stamp_ns

    def follow(self, moment: Moment, *, is_touched: bool = False, coasts: bool = False) -> None:
        """While it `is_touched` it learns nothing, and while it `coasts` it keeps its velocity."""
        if (elapsed_s := (moment.stamp_ns - self.stamp_ns) / 1e9) <= 0:
            return
        before = centre_of(self.box)
        centre = before + self.velocity * elapsed_s
        shift = None if coasts else self._best_shift(moment, centre, elapsed_s, not is_touched)
        self.stamp_ns = moment.stamp_ns
        if shift is None:
            self.velocity = self.velocity * math.exp(0 if coasts else -elapsed_s / _COASTING_S)
        else:
            centre = centre + shift
            self.velocity = self.velocity + shift / (elapsed_s + _VELOCITY_TIME_S)
        x, y = (self.box[:2] + centre - before).tolist()
        self.box = x, y, *self.box[2:]

    def _best_shift(
        self, moment: Moment, centre: Floats, elapsed_s: float, learns: bool
    ) -> Floats | None:
        """If it `learns`, it blends what it finds there into the templates."""
        reach = min(round(_REACH_PX + _REACH_PX_PER_S * elapsed_s), _MAX_REACH_PX)
        names = [name for name in self._templates if name in moment.pictures]
        if not names:
            return None
        patches = {name: self._patch(moment, name, centre, reach) for name in names}
        correlation = sum(
            self._weights[name]
            * cv2.matchTemplate(patch, self._templates[name], cv2.TM_CCOEFF_NORMED)
            for name, patch in patches.items()
        ) / sum(self._weights[name] for name in names)
        cost = _DISTANCE_COST * np.linspace(-1, 1, 2 * reach + 1) ** 2
        fit = correlation - cost - cost[:, None]
        row, column = divmod(int(fit.argmax()), len(fit))
        if fit[row, column] < _MIN_CORRELATION:
            return None
        x, y = _peak(fit[row], column), _peak(fit[:, column], row)
        middle = x + (self._sides[0] - 1) / 2, y + (self._sides[1] - 1) / 2
        for name, patch in patches.items() if learns else ():
            seen = cv2.getRectSubPix(patch, self._sides.tolist(), middle)
            self._templates[name] += _LEARNING_RATE * (seen - self._templates[name])
        return np.multiply([x - reach, y - reach], self._step_px)

    def _patch(self, moment: Moment, name: str, centre: Floats, margin: int) -> Floats:
        width, height = (self._sides + 2 * margin).tolist()
        sides = width * self._step_px, height * self._step_px
        region = centre[0] - sides[0] / 2, centre[1] - sides[1] / 2, *sides
        return in_grey(moment.cut(name, region, (width, height))).astype(np.float32)


def _peak(values: Floats, index: int) -> float:
    """Refines the place of a maximum with a parabola through it and its neighbours."""
    if not 0 < index < len(values) - 1:
        return index
    left, middle, right = values[index - 1 : index + 2].tolist()
    return float(index + (right - left) / (2 * (2 * middle - left - right) + 1e-9))
