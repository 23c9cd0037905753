"""A category template, which finds a class of objects such as cars.

No two members look alike, but they share parts. The template holds the parts of many members, and
its score is a learned weighted sum of the evidence for each part.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.propagation import Particles, Propagation
from fusenode.objects.part_templates.parameters import CATEGORY

_PART_SHIFTS = poses.planar([0, 2.5, -2.5], [0, 1, -1])  # that a loose part may make


class CategoryTemplate(NamedTuple):
    """The parts and their weights. The field names are array names in the stored model.

    The rigid score holds each part at its pose, and is used to search. The loose score lets each
    part shift a little, and is the one that is reported.
    """

    vertex: Ints
    pose: Floats  # of each part, in the object's frame
    weight: Floats  # (2, parts + 1), rigid and loose; the last of each is a constant

    def messages(self, beliefs: Propagation, view_poses: Floats) -> Floats:
        """Returns the evidence (2, poses, parts), first rigid and then loose."""
        shifted = [
            self._evidence(beliefs, poses.compose(view_poses, shift)) for shift in _PART_SHIFTS
        ]
        return np.array([shifted[0], np.max(shifted, 0)])

    def rigid_scores(self, beliefs: Propagation, view_poses: Floats) -> Floats:
        """Returns about 1 for each pose that holds a member, and about 0 for the others."""
        return np.asarray(
            self._evidence(beliefs, view_poses) @ self.weight[0, :-1] + self.weight[0, -1]
        )

    def ranked(self, beliefs: Propagation, view_poses: Floats) -> Ints:
        """Returns the indices of the most promising poses, best first."""
        strongest = np.argsort(-np.abs(self.weight[0, :-1]))[
            : len(self.vertex) // CATEGORY.screening_divisor
        ]
        screening = CategoryTemplate(
            self.vertex[strongest], self.pose[strongest], self.weight[:, np.r_[strongest, -1]]
        )
        rows = np.argsort(-screening.rigid_scores(beliefs, view_poses))[: CATEGORY.shortlist]
        return rows[np.argsort(-self.rigid_scores(beliefs, view_poses[rows]))]

    def voted_poses(self, parts: Particles, limits: Floats, count: int) -> Floats:
        """Lets each of the `parts` vote for a pose, and returns the `count` strongest modes."""
        order = np.argsort(self.vertex, kind="stable")
        link = order[np.searchsorted(self.vertex[order], parts.vertex)]
        view_poses = poses.compose(parts.pose, poses.invert(self.pose)[link])
        angle = poses.angle_of(view_poses)
        clipped = poses.planar(
            0, 0, angle.clip(*limits[:, 2]), poses.scale_of(view_poses).clip(*limits[:, 3])
        )
        clipped[:, :3] = parts.pose[:, :3] - poses.rotate(clipped, self.pose[link, :3])
        within_limits = np.abs(angle) < limits[1, 2] + 0.25
        clipped, weight = clipped[within_limits], parts.weight[within_limits].clip(0) ** 2
        scale = poses.scale_of(clipped)
        position_bin, scale_bin, angle_bin = CATEGORY.vote_bins
        bins = np.c_[
            clipped[:, :2] / position_bin,
            np.log(scale) / scale_bin,
            poses.angle_of(clipped) / angle_bin,
        ]
        _, mode = np.unique(np.rint(bins) @ [1e9, 1e5, 1e2, 1], return_inverse=True)
        totals = np.bincount(mode, weight)
        means = np.stack([np.bincount(mode, weight * column) for column in clipped.T], 1)
        best = np.argsort(-totals, kind="stable")[: min(count, np.count_nonzero(totals))]
        return np.asarray(means[best] / totals[best, None])

    def refined(
        self, beliefs: Propagation, view_pose: Floats, limits: Floats
    ) -> tuple[Floats, float]:
        """Climbs from (x, y, angle, scale) to a local maximum. Returns its pose and loose score."""
        for step in CATEGORY.climb_steps:
            moves = np.diag([step, step / 2, step / 60, step * view_pose[3] / 50])
            trials = np.clip(view_pose + np.vstack([np.zeros(4), moves, -moves]), *limits)
            scores = self.rigid_scores(beliefs, poses.planar(*trials.T))
            view_pose = trials[scores.argmax()]
        mode = poses.planar(*view_pose)
        loose = self.messages(beliefs, mode[None])[1, 0]
        return mode, float(loose @ self.weight[1, :-1] + self.weight[1, -1])

    def _evidence(self, beliefs: Propagation, view_poses: Floats) -> Floats:
        scene = beliefs.scene._replace(
            rarity=np.full(len(beliefs.network), CATEGORY.rarity, np.float32)
        )
        parts = Particles.at(self.vertex, self.pose)
        evidence = Propagation(beliefs.network, scene).part_evidence(parts, view_poses)
        return np.asarray(evidence.clip(0) / (CATEGORY.rarity * 2**CATEGORY.part_layer))
