"""Randomised decision trees that classify each cell of a picture by the patch around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Ints, Pixels
from fusenode.objects.compilation import i32, kernel
from fusenode.objects.hough_forest.parameters import TREES

CHANNELS = 16  # the last is always zero, so that a test can read one cell alone
REACH = 6  # the largest offset that a test reads, in cells


class Trees(NamedTuple):
    """Each node tests whether the difference of a channel at two offsets exceeds a level."""

    probes: Ints  # (nodes, 2, 3): row, column and channel
    level: Ints
    child: Ints  # the node for "no", with that for "yes" after it; 0 at a leaf
    roots: Ints

    @classmethod
    def joined(cls, trees: Sequence["Trees"]) -> "Trees":
        starts = np.cumsum([0, *(len(each.child) for each in trees[:-1])], dtype=np.int32)
        moved = [
            each._replace(child=each.child + start * (each.child > 0), roots=each.roots + start)
            for each, start in zip(trees, starts, strict=True)
        ]
        return cls._make(map(np.concatenate, zip(*moved, strict=True)))

    def check(self) -> None:
        """Raises ValueError or IndexError if the arrays would make a kernel read out of bounds."""
        count, inner = len(self.child), np.flatnonzero(self.child)
        valid = (
            [each.dtype for each in self] == [np.int8, np.int16, np.int32, np.int32]
            and (self.probes.shape, self.level.shape) == ((count, 2, 3), (count,))
            and -REACH <= self.probes[..., :2].min() <= self.probes[..., :2].max() <= REACH
            and 0 <= self.probes[..., 2].min() <= self.probes[..., 2].max() < CHANNELS
            and 0 <= self.roots.min() <= self.roots.max() < count
            and ((inner < self.child[inner]) & (self.child[inner] < count - 1)).all()
        )
        if not valid:
            raise ValueError("the trees' arrays do not fit together")

    def leaves(self, cells: Pixels, places: Ints) -> Ints:
        """Returns the leaves (trees, places). `places` are flat indices of non-padding cells."""
        nodes = np.repeat(self.roots[:, None], len(places), 1)
        _descend(self, cells.ravel(), cells.shape[-2], places, nodes)
        return nodes


def grow(cells: Pixels, places: Ints, classes: Ints, random: np.random.Generator) -> Trees:
    """Grows one tree. `classes` (places, 2) holds a coarse and a fine class; 0 is background."""
    reach = random.integers(1, REACH + 1, (TREES.test_pool, 1, 1))
    probes = random.integers(-reach, reach + 1, (TREES.test_pool, 2, 3), np.int8)
    probes[..., 2] = random.integers(CHANNELS - 1, size=(TREES.test_pool, 1))
    probes[random.random(TREES.test_pool) < TREES.single_cell_fraction, 1] = 0, 0, CHANNELS - 1
    steps = probes @ np.array([cells.shape[-2] * CHANNELS, CHANNELS, 1], np.int32)
    samples = random.permutation(np.c_[places * CHANNELS, classes])
    nodes = np.zeros((2 * len(places), 5), np.int32)
    work = np.zeros((3, max(classes.max() + 1, TREES.samples_per_test)), np.int32)
    size = _grow(cells.ravel(), steps, samples, nodes, work)
    test, level, child = nodes[:size, :3].T.copy()
    return Trees(probes[test], level.astype(np.int16), child, np.zeros(1, np.int32))


@kernel
def _response(cells: Pixels, place: int, first: int, second: int) -> int:
    return i32(cells[np.uint64(place + first)]) - i32(cells[np.uint64(place + second)])


@kernel
def _flat_offset(probe: Ints, columns: int) -> int:
    return int((probe[0] * columns + probe[1]) * CHANNELS + probe[2])


@kernel
def _descend(trees: Trees, cells: Pixels, columns: int, places: Ints, nodes: Ints) -> None:
    """Moves `nodes` down to the leaves, 16 places at a time so that memory reads overlap."""
    probes, level, child = trees.probes, trees.level, trees.child
    for tree in range(len(nodes)):
        for start in range(0, len(places), 16):
            moving = True
            while moving:
                moving = False
                for n in range(start, min(start + 16, len(places))):
                    at = np.uint32(nodes[tree, n])
                    a = _flat_offset(probes[at, 0], columns)
                    b = _flat_offset(probes[at, 1], columns)
                    yes = _response(cells, places[n] * CHANNELS, a, b) > level[at]
                    nodes[tree, n] = child[at] + yes if child[at] else at
                    moving |= child[at] > 0


@kernel
def _grow(cells: Pixels, steps: Ints, samples: Ints, nodes: Ints, work: Ints) -> int:
    """Splits each node by the best of several random tests, and returns the number of nodes.

    A row of `samples` is (place, coarse class, fine class). A row of `nodes` receives the test, the
    level, the first child, and the start and end of the samples that reach the node.
    """
    nodes[0, 4], node, size, test = len(samples), -1, 1, 0
    while node + 1 < size:
        node += 1
        own = samples[nodes[node, 3] : nodes[node, 4]]
        subset, min_class, max_class = own[: TREES.samples_per_test], own[0, 1], own[0, 1]
        for n in range(len(own)):
            min_class, max_class = min(min_class, own[n, 1]), max(max_class, own[n, 1])
        if len(own) < TREES.min_samples_to_split or max_class == 0:
            continue
        classes = subset[
            :,
            2 if min_class == max_class or node % round(1 / TREES.fine_class_fraction) == 1 else 1,
        ]
        best, responses = 0.0, work[2]
        for trial in range(TREES.tests_per_node):
            test = (test + 1) % len(steps)
            for n in range(len(subset)):
                responses[n] = _response(cells, subset[n, 0], steps[test, 0], steps[test, 1])
            for n in range(4 * trial, 4 * trial + 4, 2):
                level = (responses[n % len(subset)] + responses[(n + 1) % len(subset)]) // 2
                purity = _purity(responses, level, classes, work)
                if purity > best:
                    best, nodes[node, 0], nodes[node, 1] = purity, test, level
        if best > 0:
            middle = nodes[node, 3] + _partition(cells, own, steps[nodes[node, 0]], nodes[node, 1])
            nodes[size, 3], nodes[size, 4] = nodes[node, 3], middle
            nodes[size + 1, 3], nodes[size + 1, 4] = middle, nodes[node, 4]
            nodes[node, 2], size = size, size + 2
    return size


@kernel
def _partition(cells: Pixels, samples: Ints, steps: Ints, level: int) -> int:
    """Moves the samples that fail the test to the front, and returns their number."""
    count = 0
    for n in range(len(samples)):
        if _response(cells, samples[n, 0], steps[0], steps[1]) <= level:
            for column in range(3):
                held = samples[n, column]
                samples[n, column], samples[count, column] = samples[count, column], held
            count += 1
    return count


@kernel
def _purity(responses: Ints, level: int, classes: Ints, counts: Ints) -> float:
    """Returns a split's Gini purity, or 0 if one side is empty.

    It is the sum over both sides of (the sum of squared class counts) / (the side's size).
    """
    above = squares_above = squares = 0
    for n in range(len(classes)):
        side = int(responses[n] > level)
        growth = 2 * counts[side, classes[n]] + 1
        counts[side, classes[n]] += 1
        above += side
        squares, squares_above = squares + growth, squares_above + side * growth
    for n in range(len(classes)):
        counts[0, classes[n]] = counts[1, classes[n]] = 0
    if not 0 < above < len(classes):
        return 0.0
    return squares_above / above + (squares - squares_above) / (len(classes) - above)
