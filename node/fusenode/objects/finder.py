"""Finds a model's objects in one picture."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.detection import Detection, Expectation, lowered
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.beliefs import Beliefs
from fusenode.objects.hierarchy.interpretation import interpret
from fusenode.objects.hierarchy.propagation import Budget, Particles
from fusenode.objects.model import ObjectModel
from fusenode.objects.teaching.pictures import Picture

THRESHOLD, _KIND_THRESHOLD = 0.1, 0.4
SCALES = (0.7, 1.8)
MAX_PIXELS = 4096 * 4096
_CANDIDATES = 48
_CROWD = 3  # so many finds may have left fainter objects no particles
_SCALE_STEP = 1.4  # that one measurement of appearance covers


def working_picture(picture: Picture, unit: float) -> Pixels:
    """In network units."""
    pixels = np.asarray(picture)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (3,)) or pixels.ndim < 2:
        raise InputError(
            f"a {pixels.dtype} array {pixels.shape} is no picture; give 8-bit grey or BGR"
        )
    height, width = pixels.shape[:2]
    if not 0 < height * width <= MAX_PIXELS * unit**2:
        raise InputError(f"cannot search {width}x{height} pixels; give 1 to 16 million")
    if unit == 1:
        return np.ascontiguousarray(pixels)
    return cv2.resize(pixels, working_size(pixels, unit), interpolation=cv2.INTER_AREA)


def working_size(picture: Picture, unit: float) -> tuple[int, int]:
    """The width and the height in network units."""
    return max(round(picture.shape[1] / unit), 1), max(round(picture.shape[0] / unit), 1)


class ObjectFinder:
    """`scales` bounds an object's size against the taught one, and `max_angle_deg` its tilt."""

    def __init__(
        self,
        model: ObjectModel | str | Path,
        *,
        threshold: float | None = None,
        scales: tuple[float, float] = SCALES,
        max_angle_deg: float = 180,
        colour_weight: float = 0.06,
        budget: Budget | None = None,
    ) -> None:
        self.model = model if isinstance(model, ObjectModel) else ObjectModel.load(model)
        if not self.model.planar:
            raise InputError("that model was taught from shapes; give it points or a depth image")
        (least, most), turn = scales, math.radians(max_angle_deg)
        if not 0.25 <= least <= most <= 4:
            raise InputError("scales are a least and a greatest size from 0.25 to 4, as in 0.7,1.8")
        if not 0 <= max_angle_deg <= 180:
            raise InputError(f"an object cannot tilt by {max_angle_deg} degrees; give 0 to 180")
        self._threshold, self._colour_weight = threshold, colour_weight
        self._budget = budget or Budget()
        self.limits = np.array([[-np.inf, -np.inf, -turn, least], [np.inf, np.inf, turn, most]])
        steps = max(math.ceil(math.log(most / least, _SCALE_STEP)), 1)
        self.scales = np.geomspace(least, most, 2 * steps + 1)[1::2].astype(np.float32)

    def find(self, pixels: Picture, expectations: Sequence[Expectation] = ()) -> list[Detection]:
        """`pixels` is 8-bit grey or BGR. The best come first."""
        found = self.candidates(pixels, expectations)
        return [each for each in found if each.score >= self.threshold_for(each, expectations)]

    def candidates(
        self, pixels: Picture, expectations: Sequence[Expectation] = ()
    ) -> list[Detection]:
        """As `find`, but down to half the usual threshold."""
        beliefs = self.observe(pixels)
        tops = self.search(beliefs)
        for expectation in expectations:
            tops = tops.joined(self.search(beliefs, expectation))
        found, explained = self.interpret(beliefs, tops), 0
        while len(boxes := self._found_by_views(found)) >= explained + _CROWD:
            tops = tops.joined(self.search(beliefs, explained=boxes))
            found, explained = self.interpret(beliefs, tops), len(boxes)
        return found

    def observe(self, pixels: Picture) -> Beliefs:
        return Beliefs(self.model, working_picture(pixels, self.model.unit), self.scales)

    def search(
        self,
        beliefs: Beliefs,
        expectation: Expectation | None = None,
        budget: Budget | None = None,
        explained: Sequence[Box] = (),
    ) -> Particles:
        """The top particles. An expectation spends a whole budget on its label and its region.

        None starts in an `explained` box, where a known object would draw them all again.
        """
        model, budget, wish = self.model, budget or self._budget, expectation or Expectation()
        places = beliefs.scene.points[:, :2] * model.unit
        wanted = wish.covers(places)
        for box in explained:
            wanted &= ~Expectation(region=box).covers(places)
        tops = beliefs.grown(model.tops, budget, np.flatnonzero(wanted), model.serving(wish.label))
        tops = self.converge(beliefs, tops, _CANDIDATES)
        return tops if expectation else tops.joined(beliefs.on_parts_of_kinds(self.limits))

    def converge(self, beliefs: Beliefs, tops: Particles, count: int) -> Particles:
        tops = beliefs.converge(self.within_limits(tops), count, self._budget.iterations)
        return self.within_limits(tops)

    def interpret(self, beliefs: Beliefs, tops: Particles) -> list[Detection]:
        """Down to half the threshold, since a prior may yet make up the rest."""
        least = (THRESHOLD if self._threshold is None else self._threshold) / 2
        return interpret(beliefs, tops, self._colour_weight, self.limits, least)

    def threshold_for(self, found: Detection, expectations: Sequence[Expectation] = ()) -> float:
        threshold = self._threshold
        if threshold is None:
            usual = _KIND_THRESHOLD if found.label in self.model.kinds else THRESHOLD
            threshold = max(usual, self.model.thresholds.get(found.label, 0))
        return lowered(threshold, found.label, found.frame[:2] * self.model.unit, expectations)

    def within_limits(self, tops: Particles) -> Particles:
        frames = self.model.frames_of(tops)[1]
        (*_, least), (*_, turn, most) = self.limits
        scale, angle = poses.scale_of(frames), np.abs(poses.angle_of(frames))
        return tops.take((scale > 0.85 * least) & (scale < 1.15 * most) & (angle < turn + 0.15))

    def _found_by_views(self, found: Sequence[Detection]) -> list[Box]:
        """Patches and kinds are left out: they propose their objects without that budget."""
        return [
            each.box
            for each in found
            if each.box and each.score >= THRESHOLD
            if not (self.model.views[each.view].framed or each.label in self.model.kinds)
        ]
