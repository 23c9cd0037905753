"""Learns and finds rigid 3D shapes, by running the hierarchy on oriented surface points."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.objects.detection import Detection, Expectation, expected_threshold, parts_of
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.observations import farthest_points, scene_with_rarity
from fusenode.objects.hierarchy.propagation import Particles, Propagation
from fusenode.objects.model import ObjectModel, TaughtView
from fusenode.objects.pictures import digest_of
from fusenode.objects.shapes.backdrop import without_backdrop
from fusenode.objects.shapes.parameters import SHAPES
from fusenode.objects.shapes.surfaces import Cloud, observe_surface
from fusenode.objects.shapes.verification import PoseVerifier


def train_shapes(shapes: Mapping[str, Cloud], model: ObjectModel | None = None) -> ObjectModel:
    """Learns rigid shapes, and returns the model.

    Args:
        shapes: A mesh or a scan for each label, in metres.
        model: A model to add to. It is not changed.

    Raises:
        InputError: There are no shapes, `model` was taught from pictures, or a shape has too few or
            too many points.
    """
    if not shapes:
        raise InputError("there is nothing to learn from; give at least one mesh or scan")
    if model and model.planar:
        raise InputError("that model was taught from pictures; teach shapes to another one")
    if model is None:
        size = np.median([np.linalg.norm(np.ptp(s.points, axis=0)) for s in shapes.values()])
        model = ObjectModel(False, max(float(size), 1e-6) / SHAPES.diagonal_units)
    point_sets, views = [], []
    for label, cloud in shapes.items():
        centre = (cloud.points.min(0) + cloud.points.max(0)) / 2
        seen = observe_surface(cloud, model.unit)
        if len(seen.points) < 64:
            raise InputError(f"{label!r} has too few points; give a denser scan, or a mesh")
        seen.points[:, :3] -= centre / model.unit
        quality = np.ones(len(seen.points))
        point_sets.append(
            farthest_points(seen.points, seen.appearance[0], quality, SHAPES.primitives)
        )
        views.append(TaughtView(label, [], origin=centre.tolist()))
    return model.with_views(point_sets, views).with_example_digests(shape_digests(shapes))


def shape_digests(shapes: Mapping[str, Cloud]) -> list[tuple[str, str]]:
    return [(label, digest_of(cloud.points)) for label, cloud in shapes.items()]


class _ShapeCandidate(NamedTuple):
    found: Detection
    points: Floats  # where its primitives are


class ShapeFinder:
    """Finds the 6-DoF poses of a model's shapes, with no initial guess.

    Args:
        model: A model from `train_shapes`, or the folder of a saved one.
        threshold: The lowest score to report. The default is 0.1.

    Raises:
        InputError: The model cannot be loaded, or was taught from pictures.
    """

    def __init__(self, model: ObjectModel | str | Path, *, threshold: float | None = None) -> None:
        self.model = model if isinstance(model, ObjectModel) else ObjectModel.load(model)
        if self.model.planar:
            raise InputError("that model was taught from pictures; give it a picture")
        self._threshold = SHAPES.threshold if threshold is None else threshold
        spans = [np.ptp(self.points_of(view), axis=0) for view in range(len(self.model.views))]
        self._widest = float(np.linalg.norm(spans, axis=1).max()) / self.model.unit

    def find(self, cloud: Cloud, expectations: Sequence[Expectation] = ()) -> list[Detection]:
        """Returns the shapes in a scene, best first.

        Args:
            cloud: A scan or a depth image, in metres.
            expectations: Shapes or regions to search with extra effort and a lower threshold.

        Raises:
            InputError: The scene is too large, an expected label is unknown, or a region is
                expected in a cloud that has no depth image.
        """
        if cloud.depth is None and any(each.region for each in expectations):
            raise InputError("a region is a box in a depth image; for a scan, expect only a label")
        model, beliefs, tops = self.model, self._observe(cloud), Particles.none()
        places = cloud.pixels_of(beliefs.scene.points[:, :3] * model.unit)
        for expected in (Expectation(), *expectations):
            among = np.flatnonzero(expected.covers(places))
            found = beliefs.infer(
                model.tops, SHAPES.budget, among, model.vertices_for(expected.label)
            )
            tops = tops.joined(self._converged(beliefs, found))
        return self._interpret(beliefs, tops, cloud, expectations)

    def follow(
        self, cloud: Cloud, priors: Sequence[Detection], expectations: Sequence[Expectation] = ()
    ) -> list[Detection]:
        """Works like `find`, but searches only near the `priors`, which must not be empty."""
        beliefs = self._observe(cloud)
        views = np.repeat([prior.view for prior in priors], SHAPES.particles_per_prior)
        view_poses = np.repeat(
            [prior.view_pose for prior in priors], SHAPES.particles_per_prior, axis=0
        )
        tops = self.model.particles_at(
            views, beliefs.perturbed(view_poses, np.random.default_rng(0))
        )
        return self._interpret(beliefs, self._converged(beliefs, tops), cloud, expectations)

    def points_of(self, view: int) -> Floats:
        """Returns a shape's primitives as (n, 3) points in its file's coordinates, in metres."""
        model = self.model
        leaves = model.network.leaves_of(model.tops[view])[1]
        points = poses.apply(model.top_poses[view], leaves[:, :3])
        return np.asarray(points * model.unit + np.array(model.views[view].origin))

    def _observe(self, cloud: Cloud) -> Propagation:
        network = self.model.network
        seen = without_backdrop(observe_surface(cloud, self.model.unit), self._widest)
        return Propagation(network, scene_with_rarity(network, seen))

    def _converged(self, beliefs: Propagation, tops: Particles) -> Particles:
        beliefs.weigh(tops, steps=4)
        tops = beliefs.converge(tops, SHAPES.candidates, SHAPES.budget.iterations)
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
        candidates, verifier = [], PoseVerifier(cloud, beliefs.scene.points, model.unit)
        for vertex, pose, weight in zip(tops.vertex.tolist(), tops.pose, tops.weight, strict=True):
            leaves = model.network.leaves_of(vertex)[1]
            points = poses.apply(pose, leaves[:, :3]) * model.unit
            score = float(weight) / beliefs.max_weight(vertex)
            if score <= 0:
                continue
            score *= verifier.consistency(points, poses.rotate(pose, leaves[:, 3:]))
            view = model.view_of_top[vertex]
            label, place = model.views[view].label, cloud.pixels_of(points).mean(0)
            if not score or score < expected_threshold(self._threshold, label, place, expectations):
                continue
            view_pose = poses.compose(pose, model.view_poses_in_top[view])
            view_pose[3:] /= np.linalg.norm(view_pose[3:])
            matrix, origin = poses.matrix_of(view_pose), np.array(model.views[view].origin)
            matrix[:3, 3] = matrix[:3, 3] * model.unit - matrix[:3, :3] @ origin
            parts = parts_of(beliefs, vertex, pose, model.unit)
            box = cloud.box_of(points)
            found = Detection(label, score, parts, box, pose=matrix, view=view, view_pose=view_pose)
            candidates.append(_ShapeCandidate(found, points))
        return _one_for_each_place(candidates, model.unit)


def _one_for_each_place(candidates: Sequence[_ShapeCandidate], unit: float) -> list[Detection]:
    """Drops candidates that overlap a better one, or are far weaker than their label's best."""
    kept: list[_ShapeCandidate] = []
    for each in sorted(candidates, key=lambda each: -each.found.score):
        same = [other.found.score for other in kept if other.found.label == each.found.label]
        best = min(same[0], 3 * SHAPES.threshold) if same else 0
        if each.found.score < SHAPES.further_score_fraction * best:
            continue
        gaps = (scipy.spatial.KDTree(other.points).query(each.points)[0] for other in kept)
        if all(np.mean(gap < SHAPES.contact_distance * unit) < SHAPES.max_contact for gap in gaps):
            kept.append(each)
    return [each.found for each in kept]
