"""Tracks 3D shapes in a stream of depth images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusenode.objects.detection import Detection, Expectation
from fusenode.objects.shapes.finder import ShapeFinder
from fusenode.objects.shapes.parameters import SHAPES
from fusenode.objects.shapes.surfaces import Cloud
from fusenode.objects.tracking.parameters import TRACKING


class ShapeTracker:
    """Follows shapes by searching near their last poses, and searches everywhere if one is lost."""

    def __init__(self, finder: ShapeFinder) -> None:
        self._finder = finder
        self._last: list[Detection] = []
        self._frames = self._last_track = 0

    def update(self, cloud: Cloud, expectations: Sequence[Expectation] = ()) -> list[Detection]:
        """Processes the next depth image, and returns its shapes with their track numbers."""
        self._frames += 1
        follows = self._last and self._frames % TRACKING.shape_search_interval_frames
        found = self._finder.follow(cloud, self._last, expectations) if follows else []
        if len(found) < max(len(self._last), 1):
            found = self._finder.find(cloud, expectations)
        self._last = [replace(each, track=self._track_of(each)) for each in found]
        return self._last

    def _track_of(self, found: Detection) -> int | None:
        for prior in self._last:
            near = (
                np.linalg.norm(prior.view_pose[:3] - found.view_pose[:3])
                < SHAPES.diagonal_units / 3
            )
            if near and prior.label == found.label:
                self._last = [other for other in self._last if other is not prior]
                return prior.track
        self._last_track += 1
        return self._last_track
