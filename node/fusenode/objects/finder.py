"""Finds a model's objects in one picture."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.detection import Detection, Expectation, expected_threshold
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.parameters import Budget
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.model import ObjectModel
from fusenode.objects.pictures import Picture, working_picture
from fusenode.objects.search.evidence import PictureEvidence
from fusenode.objects.search.interpretation import interpret
from fusenode.objects.search.parameters import SEARCH

SCALES = (0.7, 1.8)  # the default range of sizes, relative to the taught size


class ObjectFinder:
    """Finds the objects of a model that was taught from pictures.

    Use `find` for single pictures, and `ObjectTracker` for video. The other methods are the steps
    of a search.

    Args:
        model: A model, or the folder of a saved one.
        threshold: The lowest score to report. The default is 0.1, unless training raised it.
            It is 0.4 for a category that was taught without a backbone.
        scales: The smallest and largest size to search for, relative to the taught size. Both must
            be from 0.25 to 4.
        max_angle_deg: The largest rotation to search for, from 0 to 180.
        colour_weight: How much score an object gains when its colours fill its outline and stop
            there.
        budget: The numbers of particles to use. The default suits pictures of 640x480.

    Attributes:
        model: The model in use.
        limits: The lower and upper bounds of x, y, angle (in radians) and scale, as (2, 4).
        scales: The scales at which each picture is analysed.

    Raises:
        InputError: The model cannot be loaded or holds shapes, or an option is out of range.
    """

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
        (least, most), max_angle = scales, math.radians(max_angle_deg)
        if not 0.25 <= least <= most <= 4:
            raise InputError("scales are a least and a greatest size from 0.25 to 4, as in 0.7,1.8")
        if not 0 <= max_angle_deg <= 180:
            raise InputError(f"an object cannot tilt by {max_angle_deg} degrees; give 0 to 180")
        self._threshold, self._colour_weight = threshold, colour_weight
        self._budget = budget or Budget()
        self.limits = np.array(
            [[-np.inf, -np.inf, -max_angle, least], [np.inf, np.inf, max_angle, most]]
        )
        steps = max(math.ceil(math.log(most / least, SEARCH.scale_step)), 1)
        self.scales = np.geomspace(least, most, 2 * steps + 1)[1::2].astype(np.float32)

    def find(self, pixels: Picture, expectations: Sequence[Expectation] = ()) -> list[Detection]:
        """Returns the objects in a picture, best first.

        Args:
            pixels: An 8-bit grey or BGR picture.
            expectations: Objects or regions to search with extra effort and a lower threshold.

        Raises:
            InputError: The picture is not 8-bit, is empty or is too large, or an expected label is
                unknown.
        """
        found = self.candidates(pixels, expectations)
        return [each for each in found if each.score >= self.threshold_for(each, expectations)]

    def candidates(
        self, pixels: Picture, expectations: Sequence[Expectation] = ()
    ) -> list[Detection]:
        """Works like `find`, but also returns weak detections, down to half the threshold."""
        evidence = self.observe(pixels)
        tops = self.search(evidence)
        for expectation in expectations:
            tops = tops.joined(self.search(evidence, expectation))
        found, explained = self.interpret(evidence, tops), 0
        while True:
            boxes = self._boxes_from_hierarchy(found)
            if len(boxes) < explained + SEARCH.detections_per_search:
                return found
            tops = tops.joined(self.search(evidence, explained=boxes))
            found, explained = self.interpret(evidence, tops), len(boxes)

    def observe(self, pixels: Picture) -> PictureEvidence:
        """Computes a picture's edges, colours and Hough peaks, for the steps below."""
        pixels = working_picture(pixels, self.model.unit)
        return PictureEvidence(self.model, pixels, self.scales, self.limits)

    def search(
        self,
        evidence: PictureEvidence,
        expectation: Expectation | None = None,
        budget: Budget | None = None,
        explained: Sequence[Box] = (),
    ) -> Particles:
        """Runs belief propagation, and returns the particles of the top vertices.

        It also adds the peaks of the whole picture's votes to the `evidence`.

        Args:
            evidence: The result of `observe`.
            expectation: Restricts the search to one label or region.
            budget: Replaces the finder's budget for this search.
            explained: Boxes of objects that are already found, in pixels. No particle starts there,
                which leaves the budget to weaker objects.
        """
        model, budget, expected = self.model, budget or self._budget, expectation or Expectation()
        evidence.search_by_votes()
        places = evidence.scene.points[:, :2] * model.unit
        wanted = expected.covers(places)
        for box in explained:
            wanted &= ~Expectation(region=box).covers(places)
        tops = evidence.infer(
            model.tops, budget, np.flatnonzero(wanted), model.vertices_for(expected.label)
        )
        tops = self.converge(evidence, tops, SEARCH.candidates)
        return tops if expectation else tops.joined(evidence.category_proposals(self.limits))

    def converge(self, evidence: PictureEvidence, tops: Particles, count: int) -> Particles:
        """Refines the best `count` top particles, and returns those within the limits."""
        tops = evidence.converge(self.within_limits(tops), count, self._budget.iterations)
        return self.within_limits(tops)

    def interpret(self, evidence: PictureEvidence, tops: Particles) -> list[Detection]:
        """Turns top particles into detections.

        It keeps scores down to half the threshold, because an expectation or a track may still
        accept them.
        """
        least = (SEARCH.threshold if self._threshold is None else self._threshold) / 2
        return interpret(evidence, tops, self._colour_weight, self.limits, least)

    def threshold_for(self, found: Detection, expectations: Sequence[Expectation] = ()) -> float:
        """Returns the score that this detection needs, given its label and the expectations."""
        threshold = self._threshold
        if threshold is None:
            is_category = found.label in self.model.category_templates
            usual = SEARCH.category_threshold if is_category else SEARCH.threshold
            threshold = max(usual, self.model.thresholds.get(found.label, 0))
        return expected_threshold(
            threshold, found.label, found.view_pose[:2] * self.model.unit, expectations
        )

    def within_limits(self, tops: Particles) -> Particles:
        """Drops the particles whose scale or angle is clearly outside the limits."""
        view_poses = self.model.view_poses_of(tops)[1]
        (*_, least), (*_, max_angle, most) = self.limits
        scale, angle = poses.scale_of(view_poses), np.abs(poses.angle_of(view_poses))
        below, above = SEARCH.scale_tolerance
        fits = (scale > below * least) & (scale < above * most)
        return tops.take(fits & (angle < max_angle + SEARCH.angle_tolerance))

    def _boxes_from_hierarchy(self, found: Sequence[Detection]) -> list[Box]:
        """Returns the boxes of the detections that used the hierarchy's particle budget.

        Votes and category templates propose their objects without that budget.
        """
        return [
            each.box
            for each in found
            if each.box and each.score >= SEARCH.threshold
            if not self.model.has_peaks(each.view)
            if each.label not in self.model.category_templates
        ]
