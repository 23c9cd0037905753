"""A kind, such as cars: no two look alike, but each shows parts that others have shown.

Its vertex has the parts of many views for children, and a learned weight on each one's message.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.propagation import Particles, Propagation

KIND_PART_LAYER = 2
_RARITY = 8.0  # the same for all, since the weights learn what is rare
_SLACK = poses.planar([0, 2.5, -2.5], [0, 1, -1])  # by which a loose part may be out of place
_SHORTLIST, _GLANCE = 160, 4  # poses that all parts judge, after one in so many has judged all


class Kind(NamedTuple):
    """Rigid parts find a pose quickly. Loose ones, which may each shift a little, judge it."""

    vertex: Ints
    pose: Floats  # of each part, in the object's frame
    weight: Floats  # (2, parts + 1), rigid and loose; the last of each is a constant

    def messages(self, beliefs: Propagation, frames: Floats) -> Floats:
        """(2, frames, parts), rigid and loose."""
        shifted = [self._evidence(beliefs, poses.compose(frames, shift)) for shift in _SLACK]
        return np.array([shifted[0], np.max(shifted, 0)])

    def rigid_scores(self, beliefs: Propagation, frames: Floats) -> Floats:
        """Near 1 for a member at that pose, and near 0 for anything else."""
        return np.asarray(
            self._evidence(beliefs, frames) @ self.weight[0, :-1] + self.weight[0, -1]
        )

    def ranked(self, beliefs: Propagation, frames: Floats) -> Ints:
        """The likeliest of `frames`, best first."""
        telling = np.argsort(-np.abs(self.weight[0, :-1]))[: len(self.vertex) // _GLANCE]
        few = Kind(self.vertex[telling], self.pose[telling], self.weight[:, np.r_[telling, -1]])
        rows = np.argsort(-few.rigid_scores(beliefs, frames))[:_SHORTLIST]
        return rows[np.argsort(-self.rigid_scores(beliefs, frames[rows]))]

    def proposed(self, parts: Particles, limits: Floats, count: int) -> Floats:
        """The poses on which the upward messages of the `parts` agree most."""
        order = np.argsort(self.vertex, kind="stable")
        link = order[np.searchsorted(self.vertex[order], parts.vertex)]
        frames = poses.compose(parts.pose, poses.invert(self.pose)[link])
        angle = poses.angle_of(frames)
        held = poses.planar(
            0, 0, angle.clip(*limits[:, 2]), poses.scale_of(frames).clip(*limits[:, 3])
        )
        held[:, :3] = parts.pose[:, :3] - poses.rotate(held, self.pose[link, :3])
        upright = np.abs(angle) < limits[1, 2] + 0.25
        held, weight = held[upright], parts.weight[upright].clip(0) ** 2
        scale = poses.scale_of(held)
        bins = np.c_[held[:, :2] / 8, np.log(scale) / 0.2, poses.angle_of(held) / 0.3]
        _, mode = np.unique(np.rint(bins) @ [1e9, 1e5, 1e2, 1], return_inverse=True)
        totals = np.bincount(mode, weight)
        means = np.stack([np.bincount(mode, weight * column) for column in held.T], 1)
        best = np.argsort(-totals, kind="stable")[: min(count, np.count_nonzero(totals))]
        return np.asarray(means[best] / totals[best, None])

    def climbed(self, beliefs: Propagation, frame: Floats, limits: Floats) -> tuple[Floats, float]:
        """The nearby mode. `frame` is x, y, angle and scale, and stays within `limits` (2, 4)."""
        for step in (4, 2, 2):
            moves = np.diag([step, step / 2, step / 60, step * frame[3] / 50])
            trials = np.clip(frame + np.vstack([np.zeros(4), moves, -moves]), *limits)
            scores = self.rigid_scores(beliefs, poses.planar(*trials.T))
            frame = trials[scores.argmax()]
        mode = poses.planar(*frame)
        loose = self.messages(beliefs, mode[None])[1, 0]
        return mode, float(loose @ self.weight[1, :-1] + self.weight[1, -1])

    def _evidence(self, beliefs: Propagation, frames: Floats) -> Floats:
        scene = beliefs.scene._replace(rarity=np.full(len(beliefs.network), _RARITY, np.float32))
        parts = Particles.at(self.vertex, self.pose)
        evidence = Propagation(beliefs.network, scene).asked(parts, frames)
        return np.asarray(evidence.clip(0) / (_RARITY * 2**KIND_PART_LAYER))
