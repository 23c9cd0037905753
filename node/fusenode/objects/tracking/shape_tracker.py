"""Tracks 3D shapes in a stream of depth images."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusenode.objects.detection import Detection, Expectation
from fusenode.objects.shapes.finder import ShapeFinder
from fusenode.objects.shapes.parameters import SHAPES
from fusenode.objects.shapes.surfaces import Cloud
from fusenode.objects.tracking.parameters import TRACKING
from fusenode.objects.tracking.tracker import Track, Tracker


class _ShapeTrack(Track[Detection]):
    """It ends as soon as its shape is not found."""

    def __init__(self, found: Detection) -> None:
        self.found = found

    def distance(self, found: Detection) -> float:
        shift = float(np.linalg.norm(self.found.view_pose[:3] - found.view_pose[:3]))
        fits = found.label == self.found.label and shift < SHAPES.diagonal_units / 3
        return shift if fits else math.inf

    def correct(self, found: Detection | None, stamp_ns: int) -> bool:
        self.found = found or self.found
        return found is not None


class ShapeTracker:
    """Follows shapes by searching near their last poses, and searches everywhere if one is lost."""

    def __init__(self, finder: ShapeFinder) -> None:
        self._finder = finder
        self._tracker: Tracker[_ShapeTrack, Detection] = Tracker()
        self._last: list[Detection] = []
        self._frames = 0

    def update(self, cloud: Cloud, expectations: Sequence[Expectation] = ()) -> list[Detection]:
        """Processes the next depth image, and returns its shapes with their track numbers."""
        self._frames += 1
        follows = self._last and self._frames % TRACKING.shape_search_interval_frames
        found = self._finder.follow(cloud, self._last, expectations) if follows else []
        if len(found) < max(len(self._last), 1):
            found = self._finder.find(cloud, expectations)
        self._tracker.update(found, 0, _ShapeTrack)
        numbers = {track.found: track.number for track in self._tracker.tracks}
        self._last = [replace(each, track=numbers[each]) for each in found]
        return self._last
