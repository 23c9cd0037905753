"""Max-product belief propagation with particles, for pictures and shapes.

A vertex's belief is a set of weighted poses. On the way up, every particle proposes a pose for each
of its parents. The proposal predicts where its other child must be and looks for it there, so a
part that is too weak to be found alone is found in context. The proposal's weight is the product of
both children's messages. Each layer keeps many competing modes for the layers above.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import kernels, poses
from fusenode.objects.hierarchy.kernels import IndexedScene
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import best_matches
from fusenode.objects.hierarchy.parameters import INFERENCE, Budget

_MAX_TREE_SIZE = 1024


class Particles(NamedTuple):
    """Weighted poses of vertices, one for each row."""

    vertex: Ints
    pose: Floats
    weight: Floats

    @classmethod
    def at(cls, vertex: Ints, pose: Floats) -> "Particles":
        return cls(
            np.array(vertex, np.int32).ravel(),
            np.array(pose, np.float32, order="C").reshape(-1, 7),
            np.zeros(np.size(vertex), np.float32),
        )

    @classmethod
    def none(cls) -> "Particles":
        return cls.at(np.zeros(0, int), np.zeros(0))

    def take(self, rows: np.ndarray) -> "Particles":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Particles._make(column.take(rows, 0) for column in self)

    def joined(self, other: "Particles") -> "Particles":
        return Particles._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


class Propagation:
    """Passes the messages of one network on one scene."""

    def __init__(self, network: MarkovNetwork, scene: IndexedScene) -> None:
        self.network, self.scene, self._net = network, scene, network.tables
        self._work = np.zeros((9, 8), np.float32)
        self._tree = np.zeros((_MAX_TREE_SIZE, 2), np.int32)
        self._tree_pose = np.zeros((_MAX_TREE_SIZE, 7), np.float32)
        self._track_score = np.zeros((_MAX_TREE_SIZE, 2), np.float32)

    def infer(
        self, tops: Ints, budget: Budget, among: Ints, allowed: np.ndarray | None = None
    ) -> Particles:
        """Returns particles of `tops`, using the observations `among` and `allowed` vertices."""
        wanted = self.network.primitives
        wanted = wanted if allowed is None else wanted[allowed[wanted]]
        return self.upward(self.primitives(budget, among, wanted), tops, budget, allowed)

    def primitives(self, budget: Budget, among: Ints, wanted: Ints) -> Particles:
        """Starts particles of the `wanted` primitives at the most similar observations `among`."""
        scene = self.scene
        if not len(among):
            return Particles.none()
        total = len(among) * len(scene.scales)
        drawn = np.random.default_rng(0).permutation(total)[: budget.observations]
        level, point = drawn // len(among), among[drawn % len(among)]
        candidates = scene.appearance[level, point]
        best = best_matches(self.network.appearance[wanted], candidates, budget.per_primitive)
        pose = poses.facing(scene.points[point])
        pose[:, 3:] *= np.sqrt(scene.scales[level, None])
        if not scene.planar:
            spins = np.zeros((INFERENCE.surface_rotations, 7), np.float32)
            half = np.arange(INFERENCE.surface_rotations) * np.pi / INFERENCE.surface_rotations
            spins[:, 3], spins[:, 4] = np.cos(half), np.sin(half)
            pose = poses.compose(pose[:, None], spins)
        # Sorting by image row lets consecutive particles read the same CPU cache lines.
        rows = scene.points[point[best.ravel()], 1].astype(np.int16)
        order = np.argsort(rows, kind="stable")
        pose = pose.take(best.take(order), 0).reshape(len(order), -1, 7)
        return Particles.at(wanted[order // best.shape[1]].repeat(pose.shape[1]), pose)

    def upward(
        self, particles: Particles, tops: Ints, budget: Budget, allowed: np.ndarray | None = None
    ) -> Particles:
        """Propagates the primitives' particles up to `tops`, through the `allowed` vertices."""
        is_top = np.zeros(len(self.network), bool)
        is_top[tops] = True
        found = Particles.none()
        for layer in range(1, self.network.depth):
            particles = self.proposals(particles)
            if allowed is not None:
                particles = particles.take(allowed[particles.vertex])
            self.weigh(particles, steps=0 if layer < 3 else 1 if layer < 5 else budget.steps)
            count = max(round(budget.particles * budget.narrowing ** (layer - 1)), 24)
            particles = self.pruned(particles, count, step=3.0 + layer, regions=budget.regions)
            found = found.joined(particles.take(is_top[particles.vertex]))
        return found

    def converge(self, tops: Particles, count: int, iterations: int) -> Particles:
        """Resamples and refines the top particles until none improves. Returns the best first."""
        self.weigh(tops, steps=2)
        tops = self.pruned(tops, count, step=6.0, regions=3 if self.scene.planar else 12)
        self.weigh(tops, steps=2)
        self.sweep(tops)
        random = np.random.default_rng(0)
        for _ in range(iterations):
            best = np.argsort(-tops.weight, kind="stable")[: count // 3 + 1]
            trial = Particles.at(tops.vertex[best], self.perturbed(tops.pose[best], random))
            self.weigh(trial, steps=3)
            self.sweep(trial)
            better = trial.weight > tops.weight[best]
            if not better.any():
                break
            tops.pose[best[better]] = trial.pose[better]
            tops.weight[best[better]] = trial.weight[better]
        return tops.take(np.argsort(-tops.weight, kind="stable"))

    def parts(self, vertex: int, pose: Floats) -> Particles:
        """Returns the pose and evidence of each part of a top particle, including hidden parts."""
        size = self._sweep_tree(vertex, pose)
        tree = Particles(self._tree[:size, 0], self._tree_pose[:size], self._track_score[:size, 0])
        return tree.take(self.network.layer[tree.vertex] <= INFERENCE.part_layer)

    def max_weight(self, vertex: int) -> float:
        """Returns the weight of a perfect, fully visible occurrence of the vertex."""
        return float(self.scene.rarity[self.network.leaves_of(vertex)[0]].sum())

    def proposals(self, particles: Particles) -> Particles:
        """Returns one unweighted particle for each parent of each particle."""
        count = int(np.diff(self._net.parent_start)[particles.vertex].sum())
        parents = Particles(
            np.empty(count, np.int32), np.empty((count, 7), np.float32), np.zeros(count, np.float32)
        )
        kernels.propose(self._net, particles.vertex, particles.pose, parents.vertex, parents.pose)
        return parents

    def weigh(self, particles: Particles, steps: int) -> None:
        """Updates the weights in place, and moves each pose by `steps` Gauss-Newton steps."""
        vertex, pose, weight = particles
        kernels.weigh(self._net, self.scene, vertex, pose, steps, weight, self._work)

    def part_evidence(self, parts: Particles, view_poses: Floats) -> Floats:
        """Returns the evidence (views, parts) for `parts`, whose poses are relative to a view."""
        evidence = np.empty((len(view_poses), len(parts.vertex)), np.float32)
        view_poses = np.ascontiguousarray(view_poses, np.float32)
        kernels.evaluate_parts(
            self._net, self.scene, parts.vertex, parts.pose, view_poses, evidence, self._work
        )
        return evidence

    def pruned(self, particles: Particles, count: int, step: float, regions: int) -> Particles:
        """Keeps the best particle of up to `count` modes, which are `step` network units wide.

        Each region has a quota, so that a strong object cannot take all particles from a weak one.
        """
        order = np.argsort(-particles.weight)
        kept, seen_modes = np.empty(count, np.int64), np.full(4 * count + 1, -1, np.int64)
        region_counts, quota = np.zeros(4096, np.int32), count // regions + 1
        size = kernels.prune(
            particles.vertex, particles.pose, order, step, quota, seen_modes, region_counts, kept
        )
        return particles.take(np.sort(kept[:size]))

    def perturbed(self, pose: Floats, random: np.random.Generator) -> Floats:
        """Returns the poses with a little Gaussian noise added."""
        noise = random.normal(size=pose.shape) * [3, 3, 3, 0.03, 0.04, 0.04, 0.04] + poses.IDENTITY
        if self.scene.planar:
            noise[:, [2, 4, 5]] = 0
        else:
            noise[:, 3:] /= np.linalg.norm(noise[:, 3:], axis=1, keepdims=True)
        return poses.compose(pose, noise)

    def sweep(self, tops: Particles) -> None:
        """Updates the top weights in place, letting each part shift or be hidden."""
        for n, (vertex, pose) in enumerate(zip(tops.vertex.tolist(), tops.pose, strict=True)):
            self._sweep_tree(vertex, pose)
            tops.weight[n] = self._track_score[0, 0]

    def _sweep_tree(self, vertex: int, pose: Floats) -> int:
        buffers = self._tree, self._tree_pose, self._track_score, self._work
        return kernels.sweep_tree(self._net, self.scene, vertex, pose, *buffers)
