import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode.objects.hough_forest import trees

seeded = settings(max_examples=10, deadline=None, derandomize=True)


def cells_and_places(random):
    cells = random.integers(0, 256, (30, 40, trees.CHANNELS), np.uint8)
    cells[..., -1] = 0
    inner = slice(trees.REACH, -trees.REACH)
    return cells, np.arange(30 * 40).reshape(30, 40)[inner, inner].ravel()


@seeded
@given(st.integers(0, 2**32))
def test_each_place_ends_at_the_leaf_that_its_answers_lead_to(seed):
    random = np.random.default_rng(seed)
    cells, places = cells_and_places(random)
    classes = random.integers(0, 3, (len(places), 2))
    forest = trees.Trees.joined([trees.grow(cells, places, classes, random) for _ in range(2)])
    forest.check()
    for node, leaf in zip(forest.roots, forest.leaves(cells, places)[:, 77], strict=True):
        while forest.child[node]:
            first, second = (
                int(cells[tuple(np.add((*divmod(places[77], 40), 0), probe))])
                for probe in forest.probes[node]
            )
            node = forest.child[node] + (first - second > forest.level[node])
        assert node == leaf


@seeded
@given(st.integers(0, 2**32))
def test_purity_is_ginis(seed):
    answers, classes = np.random.default_rng(seed).integers(0, 6, (2, 50))
    sides = classes[answers > 2], classes[answers <= 2]
    expected = sum(np.square(np.bincount(side)).sum() / len(side) for side in sides)
    counts = np.zeros((2, 6), np.int32)
    assert trees._purity(answers, 2, classes, counts) == pytest.approx(expected)
    assert trees._purity(answers, 9, classes, counts) == 0
