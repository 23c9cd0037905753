"""Randomised decision trees that sort a picture's cells by what surrounds them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from fusenode.core.arrays import Ints, Pixels
from fusenode.objects.hierarchy.kernels import kernel

CHANNELS = 16  # the last is always zero, so that a test can read one cell alone
REACH = 6  # from a cell to the farthest that a test reads
_TRIALS, _JURY = 32, 160  # tests tried at a node, and the samples that judge them
_FEWEST = 6  # samples that are worth a further test
_ALONE = 0.6  # the share of tests that read one cell
_FINE = 0.25  # the share of mixed nodes that sort by the fine classes
_TESTS = 1 << 14  # that a tree chooses from
i32 = cast(Callable[[Any], int], np.int32)


class Trees(NamedTuple):
    """A node asks whether a channel at one offset, less the same at another, exceeds a level."""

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
        """The kernel trusts these arrays. Raises ValueError or IndexError if it should not."""
        count, inner = len(self.child), np.flatnonzero(self.child)
        sound = (
            [each.dtype for each in self] == [np.int8, np.int16, np.int32, np.int32]
            and (self.probes.shape, self.level.shape) == ((count, 2, 3), (count,))
            and -REACH <= self.probes[..., :2].min() <= self.probes[..., :2].max() <= REACH
            and 0 <= self.probes[..., 2].min() <= self.probes[..., 2].max() < CHANNELS
            and 0 <= self.roots.min() <= self.roots.max() < count
            and ((inner < self.child[inner]) & (self.child[inner] < count - 1)).all()
        )
        if not sound:
            raise ValueError("not trees")

    def leaves(self, cells: Pixels, places: Ints) -> Ints:
        """(trees, places). `places` count through `cells`, and lie REACH within their borders."""
        nodes = np.repeat(self.roots[:, None], len(places), 1)
        _descend(self, cells.ravel(), cells.shape[-2], places, nodes)
        return nodes


def grow(cells: Pixels, places: Ints, classes: Ints, random: np.random.Generator) -> Trees:
    """One tree. `classes` (places, 2) are coarse and fine; those of class 0 are not told apart."""
    reach = random.integers(1, REACH + 1, (_TESTS, 1, 1))
    probes = random.integers(-reach, reach + 1, (_TESTS, 2, 3), np.int8)
    probes[..., 2] = random.integers(CHANNELS - 1, size=(_TESTS, 1))
    probes[random.random(_TESTS) < _ALONE, 1] = 0, 0, CHANNELS - 1
    steps = probes @ np.array([cells.shape[-2] * CHANNELS, CHANNELS, 1], np.int32)
    samples = random.permutation(np.c_[places * CHANNELS, classes])
    nodes = np.zeros((2 * len(places), 5), np.int32)
    work = np.zeros((3, max(classes.max() + 1, _JURY)), np.int32)
    size = _grow(cells.ravel(), steps, samples, nodes, work)
    test, level, child = nodes[:size, :3].T.copy()
    return Trees(probes[test], level.astype(np.int16), child, np.zeros(1, np.int32))


@kernel
def _answer(cells: Pixels, place: int, first: int, second: int) -> int:
    return i32(cells[np.uint64(place + first)]) - i32(cells[np.uint64(place + second)])


@kernel
def _step(probe: Ints, columns: int) -> int:
    return int((probe[0] * columns + probe[1]) * CHANNELS + probe[2])


@kernel
def _descend(trees: Trees, cells: Pixels, columns: int, places: Ints, nodes: Ints) -> None:
    """Several places go down together, so that their waits for memory overlap."""
    probes, level, child = trees.probes, trees.level, trees.child
    for tree in range(len(nodes)):
        for start in range(0, len(places), 16):
            moving = True
            while moving:
                moving = False
                for n in range(start, min(start + 16, len(places))):
                    at = np.uint32(nodes[tree, n])
                    a = _step(probes[at, 0], columns)
                    b = _step(probes[at, 1], columns)
                    yes = _answer(cells, places[n] * CHANNELS, a, b) > level[at]
                    nodes[tree, n] = child[at] + yes if child[at] else at
                    moving |= child[at] > 0


@kernel
def _grow(cells: Pixels, steps: Ints, samples: Ints, nodes: Ints, work: Ints) -> int:
    """Each node keeps the best of the next few tests. Returns the tree's size.

    `nodes` gets test, level, child, and the span of `samples` (place, coarse, fine) that reach it.
    """
    nodes[0, 4], node, size, test = len(samples), -1, 1, 0
    while node + 1 < size:
        node += 1
        own = samples[nodes[node, 3] : nodes[node, 4]]
        jury, least, most = own[:_JURY], own[0, 1], own[0, 1]
        for n in range(len(own)):
            least, most = min(least, own[n, 1]), max(most, own[n, 1])
        if len(own) < _FEWEST or most == 0:
            continue
        classes = jury[:, 2 if least == most or node % round(1 / _FINE) == 1 else 1]
        best, answers = 0.0, work[2]
        for trial in range(_TRIALS):
            test = (test + 1) % len(steps)
            for n in range(len(jury)):
                answers[n] = _answer(cells, jury[n, 0], steps[test, 0], steps[test, 1])
            for n in range(4 * trial, 4 * trial + 4, 2):
                level = (answers[n % len(jury)] + answers[(n + 1) % len(jury)]) // 2
                purity = _purity(answers, level, classes, work)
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
    """Moves those that answer no to the front, and counts them."""
    count = 0
    for n in range(len(samples)):
        if _answer(cells, samples[n, 0], steps[0], steps[1]) <= level:
            for column in range(3):
                held = samples[n, column]
                samples[n, column], samples[count, column] = samples[count, column], held
            count += 1
    return count


@kernel
def _purity(answers: Ints, level: int, classes: Ints, counts: Ints) -> float:
    """Gini's: over both sides, the classes' squared counts over the side's size. 0 for no split."""
    above = squares_above = squares = 0
    for n in range(len(classes)):
        side = int(answers[n] > level)
        growth = 2 * counts[side, classes[n]] + 1
        counts[side, classes[n]] += 1
        above += side
        squares, squares_above = squares + growth, squares_above + side * growth
    for n in range(len(classes)):
        counts[0, classes[n]] = counts[1, classes[n]] = 0
    if not 0 < above < len(classes):
        return 0.0
    return squares_above / above + (squares - squares_above) / (len(classes) - above)
