"""Rigid shapes: the same network and the same messages, on the oriented points of a surface."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.objects.detection import Detection, Expectation, lowered, parts_of
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.observations import scene_of, spread_out
from fusenode.objects.hierarchy.propagation import Budget, Particles, Propagation
from fusenode.objects.model import ObjectModel, View
from fusenode.objects.shapes.backdrop import without_backdrop
from fusenode.objects.shapes.surfaces import Cloud, observe_surface
from fusenode.objects.shapes.verification import Verifier
from fusenode.objects.teaching.pictures import digest_of

THRESHOLD = 0.1
_RIVAL = 0.6  # a further one of a label needs this share of the best one's score
_UNITS_ACROSS = 110  # the first shapes' diagonal, in network units
_PRIMITIVES = 512
_SEARCH_EVERY = 30  # frames
_BUDGET = Budget(
    100_000, per_primitive=400, particles=60_000, narrowing=0.5, iterations=2, steps=2, regions=40
)


def train_shapes(shapes: Mapping[str, Cloud], model: ObjectModel | None = None) -> ObjectModel:
    """Each label's mesh or scan, in metres. Adds to `model`, if given."""
    if not shapes:
        raise InputError("there is nothing to learn from; give at least one mesh or scan")
    if model and model.planar:
        raise InputError("that model was taught from pictures; teach shapes to another one")
    if model is None:
        size = np.median([np.linalg.norm(np.ptp(s.points, axis=0)) for s in shapes.values()])
        model = ObjectModel(False, max(float(size), 1e-6) / _UNITS_ACROSS)
    exposures, views = [], []
    for label, cloud in shapes.items():
        centre = (cloud.points.min(0) + cloud.points.max(0)) / 2
        seen = observe_surface(cloud, model.unit)
        if len(seen.points) < 64:
            raise InputError(f"{label!r} has too few points; give a denser scan, or a mesh")
        seen.points[:, :3] -= centre / model.unit
        merit = np.ones(len(seen.points))
        exposures.append(spread_out(seen.points, seen.appearance[0], merit, _PRIMITIVES))
        views.append(View(label, [], origin=centre.tolist()))
    return model.taught(exposures, views).noting(shape_digests(shapes))


def shape_digests(shapes: Mapping[str, Cloud]) -> list[tuple[str, str]]:
    return [(label, digest_of(cloud.points)) for label, cloud in shapes.items()]


class _Candidate(NamedTuple):
    found: Detection
    points: Floats  # where its primitives are


class ShapeFinder:
    """Finds the 6-DoF poses of a model's shapes, with no initial guess."""

    def __init__(self, model: ObjectModel | str | Path, *, threshold: float | None = None) -> None:
        self.model = model if isinstance(model, ObjectModel) else ObjectModel.load(model)
        if self.model.planar:
            raise InputError("that model was taught from pictures; give it a picture")
        self._threshold = THRESHOLD if threshold is None else threshold
        spans = [np.ptp(self.points_of(view), axis=0) for view in range(len(self.model.views))]
        self._widest = float(np.linalg.norm(spans, axis=1).max()) / self.model.unit

    def find(self, cloud: Cloud, expectations: Sequence[Expectation] = ()) -> list[Detection]:
        """The best first. An expectation spends a whole budget on its label and its region."""
        if cloud.depth is None and any(each.region for each in expectations):
            raise InputError("a region is a box in a depth image; for a scan, expect only a label")
        model, beliefs, tops = self.model, self._observe(cloud), Particles.none()
        places = cloud.pixels_of(beliefs.scene.points[:, :3] * model.unit)
        for wish in (Expectation(), *expectations):
            among = np.flatnonzero(wish.covers(places))
            grown = beliefs.grown(model.tops, _BUDGET, among, model.serving(wish.label))
            tops = tops.joined(self._converged(beliefs, grown))
        return self._interpret(beliefs, tops, cloud, expectations)

    def follow(
        self, cloud: Cloud, priors: Sequence[Detection], expectations: Sequence[Expectation] = ()
    ) -> list[Detection]:
        """Looks near the `priors`, and for nothing else."""
        beliefs = self._observe(cloud)
        views = np.repeat([prior.view for prior in priors], 16)
        frames = np.repeat([prior.frame for prior in priors], 16, axis=0)
        tops = self.model.particles_at(views, beliefs.diffused(frames, np.random.default_rng(0)))
        return self._interpret(beliefs, self._converged(beliefs, tops), cloud, expectations)

    def points_of(self, view: int) -> Floats:
        """Where a shape's primitives lie in the frame of its file, in metres."""
        model = self.model
        leaves = model.network.leaves_of(model.tops[view])[1]
        points = poses.apply(model.top_poses[view], leaves[:, :3])
        return np.asarray(points * model.unit + np.array(model.views[view].origin))

    def _observe(self, cloud: Cloud) -> Propagation:
        network = self.model.network
        seen = without_backdrop(observe_surface(cloud, self.model.unit), self._widest)
        return Propagation(network, scene_of(network, seen))

    def _converged(self, beliefs: Propagation, tops: Particles) -> Particles:
        beliefs.weigh(tops, steps=4)
        tops = beliefs.converge(tops, 96, _BUDGET.iterations)
        beliefs.weigh(polished := Particles.at(tops.vertex, tops.pose), steps=6)
        return tops._replace(pose=polished.pose)

    def _interpret(
        self,
        beliefs: Propagation,
        tops: Particles,
        cloud: Cloud,
        expectations: Sequence[Expectation],
    ) -> list[Detection]:
        model = self.model
        candidates, verifier = [], Verifier(cloud, beliefs.scene.points, model.unit)
        for vertex, pose, weight in zip(tops.vertex.tolist(), tops.pose, tops.weight, strict=True):
            leaves = model.network.leaves_of(vertex)[1]
            points = poses.apply(pose, leaves[:, :3]) * model.unit
            score = float(weight) / beliefs.ceiling(vertex)
            if score <= 0:
                continue
            score *= verifier.consistency(points, poses.rotate(pose, leaves[:, 3:]))
            view = model.view_at[vertex]
            label, place = model.views[view].label, cloud.pixels_of(points).mean(0)
            if not score or score < lowered(self._threshold, label, place, expectations):
                continue
            frame = poses.compose(pose, model.view_poses[view])
            frame[3:] /= np.linalg.norm(frame[3:])
            matrix, origin = poses.matrix_of(frame), np.array(model.views[view].origin)
            matrix[:3, 3] = matrix[:3, 3] * model.unit - matrix[:3, :3] @ origin
            parts = parts_of(beliefs, vertex, pose, model.unit)
            box = cloud.box_of(points)
            found = Detection(label, score, parts, box, pose=matrix, view=view, frame=frame)
            candidates.append(_Candidate(found, points))
        return _one_for_each_place(candidates, model.unit)


def _one_for_each_place(candidates: Sequence[_Candidate], unit: float) -> list[Detection]:
    """The best first. One goes if it lies on a better one, or is far fainter than its like."""
    kept: list[_Candidate] = []
    for each in sorted(candidates, key=lambda each: -each.found.score):
        same = [other.found.score for other in kept if other.found.label == each.found.label]
        if same and each.found.score < _RIVAL * min(same[0], 3 * THRESHOLD):
            continue
        gaps = (scipy.spatial.KDTree(other.points).query(each.points)[0] for other in kept)
        if all(np.mean(gap < 6 * unit) < 0.25 for gap in gaps):
            kept.append(each)
    return [each.found for each in kept]


class ShapeTracker:
    """The last frame's poses are the next one's particles. It searches anew when one is lost."""

    def __init__(self, finder: ShapeFinder) -> None:
        self._finder = finder
        self._last: list[Detection] = []
        self._frames = self._issued = 0

    def update(self, cloud: Cloud, expectations: Sequence[Expectation] = ()) -> list[Detection]:
        self._frames += 1
        follows = self._last and self._frames % _SEARCH_EVERY
        found = self._finder.follow(cloud, self._last, expectations) if follows else []
        if len(found) < max(len(self._last), 1):
            found = self._finder.find(cloud, expectations)
        self._last = [replace(each, track=self._track_of(each)) for each in found]
        return self._last

    def _track_of(self, found: Detection) -> int | None:
        for prior in self._last:
            near = np.linalg.norm(prior.frame[:3] - found.frame[:3]) < _UNITS_ACROSS / 3
            if near and prior.label == found.label:
                self._last = [other for other in self._last if other is not prior]
                return prior.track
        self._issued += 1
        return self._issued
