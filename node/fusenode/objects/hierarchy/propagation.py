"""Belief propagation with particles, in its max-product form, for pictures and shapes alike.

A vertex's belief is a set of weighted poses. Going up, every particle proposes its parents. A
proposal sends its expectation down to the child that did not propose it, so that a part too weak
to be noticed alone is found in context; its weight is the product of both children's messages.
Each layer keeps many rival modes, and the ones above decide between them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import kernels, poses
from fusenode.objects.hierarchy.kernels import Scene
from fusenode.objects.hierarchy.network import Network
from fusenode.objects.hierarchy.observations import best_matches

_SPINS = 12  # a surface point leaves the turn about its normal open
_LARGEST_TREE = 1024


@dataclass(frozen=True)
class Budget:
    """All counts, so that a result never depends on the machine's speed."""

    observations: int = 4000  # that may start a particle
    per_primitive: int = 4
    particles: int = 5000  # kept in layer 1
    narrowing: float = 0.48  # the share of that which each further layer keeps
    iterations: int = 1
    steps: int = 1  # that a particle of the upper layers takes towards its mode
    regions: int = 5  # no region of the scene gets more than one in so many particles


class Particles(NamedTuple):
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
    """The network, instantiated on one scene."""

    def __init__(self, network: Network, scene: Scene) -> None:
        self.network, self.scene, self._net = network, scene, network.tables
        self._work = np.zeros((9, 8), np.float32)
        self._tree = np.zeros((_LARGEST_TREE, 2), np.int32)
        self._tree_pose = np.zeros((_LARGEST_TREE, 7), np.float32)
        self._belief = np.zeros((_LARGEST_TREE, 2), np.float32)

    def grown(
        self, tops: Ints, budget: Budget, among: Ints, allowed: np.ndarray | None = None
    ) -> Particles:
        """The particles of `tops`, from the observations `among`, through `allowed` vertices."""
        wanted = self.network.primitives
        wanted = wanted if allowed is None else wanted[allowed[wanted]]
        return self.upward(self.primitives(budget, among, wanted), tops, budget, allowed)

    def primitives(self, budget: Budget, among: Ints, wanted: Ints) -> Particles:
        """The particles of the `wanted` primitives, from the observations `among`."""
        scene = self.scene
        if not len(among):
            return Particles.none()
        total = len(among) * len(scene.scales)
        drawn = np.random.default_rng(0).permutation(total)[: budget.observations]
        level, point = drawn // len(among), among[drawn % len(among)]
        offered = scene.appearance[level, point]
        best = best_matches(self.network.appearance[wanted], offered, budget.per_primitive)
        pose = poses.facing(scene.points[point])
        pose[:, 3:] *= np.sqrt(scene.scales[level, None])
        if not scene.planar:
            spins = np.zeros((_SPINS, 7), np.float32)
            half = np.arange(_SPINS) * np.pi / _SPINS
            spins[:, 3], spins[:, 4] = np.cos(half), np.sin(half)
            pose = poses.compose(pose[:, None], spins)
        # Row by row, so that one particle finds in the cache what the last one read.
        rows = scene.points[point[best.ravel()], 1].astype(np.int16)
        order = np.argsort(rows, kind="stable")
        pose = pose.take(best.take(order), 0).reshape(len(order), -1, 7)
        return Particles.at(wanted[order // best.shape[1]].repeat(pose.shape[1]), pose)

    def upward(
        self, particles: Particles, tops: Ints, budget: Budget, allowed: np.ndarray | None = None
    ) -> Particles:
        """From the primitives' particles to those of `tops`, through `allowed` vertices."""
        is_top = np.zeros(len(self.network), bool)
        is_top[tops] = True
        found = Particles.none()
        for layer in range(1, self.network.depth):
            particles = self.proposals(particles)
            if allowed is not None:
                particles = particles.take(allowed[particles.vertex])
            self.weigh(particles, steps=0 if layer < 3 else 1 if layer < 5 else budget.steps)
            count = max(round(budget.particles * budget.narrowing ** (layer - 1)), 24)
            particles = self.thinned(particles, count, step=3.0 + layer, regions=budget.regions)
            found = found.joined(particles.take(is_top[particles.vertex]))
        return found

    def converge(self, tops: Particles, count: int, iterations: int) -> Particles:
        """Resamples the top particles and sweeps down and up, until none gains. Best first."""
        self.weigh(tops, steps=2)
        tops = self.thinned(tops, count, step=6.0, regions=3 if self.scene.planar else 12)
        self.weigh(tops, steps=2)
        self.sweep(tops)
        random = np.random.default_rng(0)
        for _ in range(iterations):
            best = np.argsort(-tops.weight, kind="stable")[: count // 3 + 1]
            trial = Particles.at(tops.vertex[best], self.diffused(tops.pose[best], random))
            self.weigh(trial, steps=3)
            self.sweep(trial)
            better = trial.weight > tops.weight[best]
            if not better.any():
                break
            tops.pose[best[better]] = trial.pose[better]
            tops.weight[best[better]] = trial.weight[better]
        return tops.take(np.argsort(-tops.weight, kind="stable"))

    def parts(self, vertex: int, pose: Floats) -> Particles:
        """The beliefs of the parts beneath one top particle, hidden ones included."""
        size = self._settle(vertex, pose)
        tree = Particles(self._tree[:size, 0], self._tree_pose[:size], self._belief[:size, 0])
        return tree.take(self.network.layer[tree.vertex] <= kernels.PART_LAYER)

    def ceiling(self, vertex: int) -> float:
        """The weight of a flawless, unhidden occurrence."""
        return float(self.scene.rarity[self.network.leaves_of(vertex)[0]].sum())

    def proposals(self, particles: Particles) -> Particles:
        count = int(np.diff(self._net.parent_start)[particles.vertex].sum())
        parents = Particles(
            np.empty(count, np.int32), np.empty((count, 7), np.float32), np.zeros(count, np.float32)
        )
        kernels.propose(self._net, particles.vertex, particles.pose, parents.vertex, parents.pose)
        return parents

    def weigh(self, particles: Particles, steps: int) -> None:
        vertex, pose, weight = particles
        kernels.weigh(self._net, self.scene, vertex, pose, steps, weight, self._work)

    def asked(self, parts: Particles, frames: Floats) -> Floats:
        """(frames, parts): the evidence for the `parts`, whose poses are within each frame."""
        evidence = np.empty((len(frames), len(parts.vertex)), np.float32)
        frames = np.ascontiguousarray(frames, np.float32)
        kernels.ask(self._net, self.scene, parts.vertex, parts.pose, frames, evidence, self._work)
        return evidence

    def thinned(self, particles: Particles, count: int, step: float, regions: int) -> Particles:
        """The best modes. No region takes them all, so a bold object cannot hide a faint one."""
        order = np.argsort(-particles.weight)
        kept, marks = np.empty(count, np.int64), np.full(4 * count + 1, -1, np.int64)
        crowds, quota = np.zeros(4096, np.int32), count // regions + 1
        size = kernels.thin(
            particles.vertex, particles.pose, order, step, quota, marks, crowds, kept
        )
        return particles.take(np.sort(kept[:size]))

    def diffused(self, pose: Floats, random: np.random.Generator) -> Floats:
        noise = random.normal(size=pose.shape) * [3, 3, 3, 0.03, 0.04, 0.04, 0.04] + poses.IDENTITY
        if self.scene.planar:
            noise[:, [2, 4, 5]] = 0
        else:
            noise[:, 3:] /= np.linalg.norm(noise[:, 3:], axis=1, keepdims=True)
        return poses.compose(pose, noise)

    def sweep(self, tops: Particles) -> None:
        for n, (vertex, pose) in enumerate(zip(tops.vertex.tolist(), tops.pose, strict=True)):
            self._settle(vertex, pose)
            tops.weight[n] = self._belief[0, 0]

    def _settle(self, vertex: int, pose: Floats) -> int:
        buffers = self._tree, self._tree_pose, self._belief, self._work
        return kernels.settle(self._net, self.scene, vertex, pose, *buffers)
