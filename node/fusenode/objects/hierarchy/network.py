"""The Markov network: primitives in layer 0, and above them compounds of the features below."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import poses

APPEARANCE_SIZE = 16
KEY_SIZE = 9
_HIGHEST_LAYER = 10


class Tables(NamedTuple):
    """The network as the kernels read it. Each `*_start` bounds a vertex's rows of a table."""

    layer: Ints
    appearance: Floats
    spread: Floats
    child_start: Ints
    child: Ints
    child_pose: Floats  # in its parent's frame
    parent_start: Ints
    parent: Ints
    parent_pose: Floats  # in its child's frame
    leaf_start: Ints
    leaf: Ints  # the primitives beneath a vertex
    leaf_point: Floats  # (n, 6): where the chain of potentials puts each, and its normal


@dataclass(frozen=True, eq=False)
class Network:
    """A vertex is a random variable: the pose of one feature. Children precede their parents.

    The potential psi(child, parent) is a Gaussian on the child's pose in its parent's frame,
    plus a constant that lets the child be hidden.
    """

    layer: Ints  # (vertices,)
    appearance: Floats  # (vertices, APPEARANCE_SIZE); zero but for primitives
    spread: Floats  # (vertices,): the deviation of its children's positions
    key: Ints  # (vertices, KEY_SIZE): the constellation that a compound stands for
    link: Ints  # (links, 2): parent and child, in the order of the parents
    link_pose: Floats  # (links, 7): the potential's mean

    @classmethod
    def empty(cls) -> "Network":
        return cls(
            np.zeros(0, np.int32),
            np.zeros((0, APPEARANCE_SIZE), np.float32),
            np.zeros(0, np.float32),
            np.zeros((0, KEY_SIZE), np.int32),
            np.zeros((0, 2), np.int32),
            np.zeros((0, 7), np.float32),
        )

    def __len__(self) -> int:
        return len(self.layer)

    def extended(self, count: int, **rows: Floats | Ints | int) -> "Network":
        """With `count` more vertices. What `rows` leaves out is zero."""
        columns = {}
        for name, old in self.arrays().items():
            length = len(np.asarray(rows.get(name, ()))) if name.startswith("link") else count
            new = np.broadcast_to(rows.get(name, 0), (length, *old.shape[1:]))
            columns[name] = np.concatenate([old, new.astype(old.dtype)])
        return Network(**columns)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self, tops: Ints) -> None:
        """The kernels trust these arrays. Raises ValueError or IndexError if they should not."""
        parent, child = self.link.T
        sound = (
            all(
                (own.dtype, own.shape[1:]) == (blank.dtype, blank.shape[1:])
                and len(own) == len(self.link if name.startswith("link") else self)
                and np.isfinite(own).all()
                for (name, own), blank in zip(
                    self.arrays().items(), Network.empty().arrays().values(), strict=True
                )
            )
            and np.array_equal(parent, np.flatnonzero(self.layer).repeat(2))
            and (self.layer[parent] == self.layer[child] + 1).all()
            and min(child.min(), tops.min(), self.layer.min()) >= 0
            and self.layer[tops].max() == self.layer.max() <= _HIGHEST_LAYER
        )
        if not sound:
            raise ValueError("not a network")

    @property
    def depth(self) -> int:
        """The number of layers."""
        return int(self.layer.max(initial=-1)) + 1

    @cached_property
    def primitives(self) -> Ints:
        return np.flatnonzero(self.layer == 0).astype(np.int32)

    def beneath(self, tops: Ints) -> np.ndarray:
        """Which vertices are `tops` or their descendants."""
        reached = np.zeros(len(self), bool)
        reached[tops] = True
        for _ in range(self.depth):
            reached[self.link[reached[self.link[:, 0]], 1]] = True
        return reached

    def leaves_of(self, vertex: int) -> tuple[Ints, Floats]:
        """The primitives beneath a vertex, and their (n, 6) oriented points in its frame."""
        rows = slice(*self.tables.leaf_start[vertex : vertex + 2])
        return self.tables.leaf[rows], self.tables.leaf_point[rows]

    @cached_property
    def tables(self) -> Tables:
        parent, child = np.ascontiguousarray(self.link.T)
        child_start, upward = self._starts(parent), np.argsort(child, kind="stable")
        owner, leaf, pose = self._leaves(child_start)
        normal = poses.rotate(pose, np.array([1, 0, 0], np.float32))
        return Tables(
            self.layer,
            self.appearance,
            self.spread,
            child_start,
            child,
            self.link_pose,
            self._starts(child[upward]),
            parent[upward],
            np.ascontiguousarray(poses.invert(self.link_pose[upward])),
            self._starts(owner),
            leaf.astype(np.int32),
            np.ascontiguousarray(np.hstack([pose[:, :3], normal]), np.float32),
        )

    def _leaves(self, child_start: Ints) -> tuple[Ints, Ints, Floats]:
        """Replaces each vertex by its children until only primitives are left."""
        owner = vertex = np.arange(len(self))
        pose = np.tile(poses.IDENTITY, (len(self), 1))
        while (compound := self.layer[vertex] > 0).any():
            counts = np.maximum(np.diff(child_start)[vertex], 1)
            nth = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            rows = np.arange(len(vertex)).repeat(counts)
            owner, vertex, pose, compound = owner[rows], vertex[rows], pose[rows], compound[rows]
            links = (child_start[vertex] + nth)[compound]
            vertex[compound] = self.link[links, 1]
            pose[compound] = poses.compose(pose[compound], self.link_pose[links])
        return owner, vertex, pose

    def _starts(self, ascending: Ints) -> Ints:
        return np.searchsorted(ascending, np.arange(len(self) + 1)).astype(np.int32)
