"""The Markov network. Layer 0 holds primitives, and each higher layer holds pairs from below."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import poses

APPEARANCE_SIZE = 16
KEY_SIZE = 9
_MAX_LAYER = 10


class NetworkTables(NamedTuple):
    """The network, arranged for the kernels.

    The rows of a table that belong to vertex v are `table_start[v] : table_start[v + 1]`.
    """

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
    leaf_point: Floats  # (n, 6): each one's mean position and normal in the vertex's frame


@dataclass(frozen=True, eq=False)
class MarkovNetwork:
    """A vertex is a random variable: the pose of one feature. Children precede their parents.

    The potential psi(child, parent) is a Gaussian on the child's pose in its parent's frame,
    plus a constant that lets the child be hidden.
    """

    layer: Ints  # (vertices,)
    appearance: Floats  # (vertices, APPEARANCE_SIZE); zero for compounds
    spread: Floats  # (vertices,): the standard deviation of its children's positions
    key: Ints  # (vertices, KEY_SIZE): a compound's children and their binned relative pose
    link: Ints  # (links, 2): parent and child, in the order of the parents
    link_pose: Floats  # (links, 7): the potential's mean

    @classmethod
    def empty(cls) -> "MarkovNetwork":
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

    def extended(self, count: int, **rows: Floats | Ints | int) -> "MarkovNetwork":
        """Returns a network with `count` more vertices. Columns not given in `rows` are zero."""
        columns = {}
        for name, old in self.arrays().items():
            length = len(np.asarray(rows.get(name, ()))) if name.startswith("link") else count
            new = np.broadcast_to(rows.get(name, 0), (length, *old.shape[1:]))
            columns[name] = np.concatenate([old, new.astype(old.dtype)])
        return MarkovNetwork(**columns)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self, tops: Ints) -> None:
        """Raises ValueError or IndexError if the arrays would make a kernel read out of bounds."""
        parent, child = self.link.T
        valid = (
            all(
                (own.dtype, own.shape[1:]) == (blank.dtype, blank.shape[1:])
                and len(own) == len(self.link if name.startswith("link") else self)
                and np.isfinite(own).all()
                for (name, own), blank in zip(
                    self.arrays().items(), MarkovNetwork.empty().arrays().values(), strict=True
                )
            )
            and np.array_equal(parent, np.flatnonzero(self.layer).repeat(2))
            and (self.layer[parent] == self.layer[child] + 1).all()
            and min(child.min(), tops.min(), self.layer.min()) >= 0
            and self.layer[tops].max() == self.layer.max() <= _MAX_LAYER
        )
        if not valid:
            raise ValueError("the network's arrays do not fit together")

    @property
    def depth(self) -> int:
        """The number of layers."""
        return int(self.layer.max(initial=-1)) + 1

    @cached_property
    def primitives(self) -> Ints:
        return np.flatnonzero(self.layer == 0).astype(np.int32)

    def descendants(self, tops: Ints) -> np.ndarray:
        """Returns a mask of the vertices `tops` and all their descendants."""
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
    def tables(self) -> NetworkTables:
        parent, child = np.ascontiguousarray(self.link.T)
        child_start, upward = self._starts(parent), np.argsort(child, kind="stable")
        owner, leaf, pose = self._leaves(child_start)
        normal = poses.rotate(pose, np.array([1, 0, 0], np.float32))
        return NetworkTables(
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
