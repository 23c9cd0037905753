from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode import Example, InputError, ObjectFinder, ObjectModel, ObjectTracker, train_objects
from fusenode.objects.boxes import overlap
from fusenode.objects.hough_forest import trees
from fusenode.objects.hough_forest.patches import _modes
from fusenode.objects.hough_forest.whole_frames import is_framed
from tests.objects.things import desk, thing

seeded = settings(max_examples=10, deadline=None, derandomize=True)


def cells_and_places(random):
    cells = random.integers(0, 256, (30, 40, trees.CHANNELS), np.uint8)
    cells[..., -1] = 0
    inner = slice(trees.REACH, -trees.REACH)
    return cells, np.arange(30 * 40).reshape(30, 40)[inner, inner].ravel()


@pytest.fixture(scope="module")
def model():
    frames = [desk(seed) for seed in range(8)]
    return train_objects([Example("pebble", pixels, box=box) for pixels, box in frames])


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


def test_patches_find_a_plain_thing_in_new_shapes_and_add_to_its_views_evidence(model, tmp_path):
    model.save(tmp_path / "model")
    whole = ObjectFinder(tmp_path / "model")
    views = tuple(view._replace(framed=False) for view in model.views)
    views_alone = ObjectFinder(replace(model, patches=(), views=views), threshold=0)
    for pixels, box in map(desk, range(100, 104)):
        assert overlap(whole.observe(pixels).sightings[0].box, box) > 0.5
        (found,) = whole.find(pixels)
        assert overlap(found.box, box) > 0.5
        assert found.score > views_alone.find(pixels)[0].score + 0.1


def test_clutter_scores_far_below_the_thing_even_where_it_has_its_hue(model):
    finder = ObjectFinder(model, threshold=0)
    for seed in range(100, 104):
        thing_score = finder.find(desk(seed)[0])[0].score
        assert all(each.score < thing_score / 2 for each in finder.find(desk(seed, empty=True)[0]))


@pytest.mark.parametrize("end", [40, 100])
def test_a_wall_of_patches_has_no_mode_at_its_rim_or_at_the_pictures(end):
    wall = np.argwhere(np.ones((end + 10, 80))) - 9.5
    boxes = np.pad(np.vstack([wall, [[70.5, 30.5]]]), ((0, 0), (0, 2)))
    weights = np.r_[np.ones(len(wall)), 200]
    ((_, box),) = _modes(boxes, weights, side=20, shape=(60, 90))
    assert box[:2] == pytest.approx((70.5, 30.5), abs=0.1)


def test_a_sighted_thing_is_tracked_and_outlives_further_teaching(model):
    tracker = ObjectTracker(ObjectFinder(train_objects([Example("b", thing(2))], model=model)))
    pixels, (x, y, width, height) = desk(100)
    for n in range(3):
        moved = cv2.warpAffine(pixels, np.array([[1.0, 0, 5 * n], [0, 1, 0]]), (320, 240))
        (found,) = tracker.update(moved, n * 33_000_000)
        assert (found.label, found.track) == ("pebble", 1)
        assert overlap(found.box, (x + 5 * n, y, width, height)) > 0.5


def test_a_box_that_never_moves_gives_no_patches():
    assert not is_framed([Example("a", desk(n)[0], box=(50, 50, 60, 60)) for n in range(8)])


def test_trees_that_would_read_outside_the_picture_are_refused(model, tmp_path):
    (patches,) = model.patches
    replace(model, patches=(patches._replace(probes=patches.probes * 3),)).save(tmp_path / "m")
    with pytest.raises(InputError, match="damaged"):
        ObjectModel.load(tmp_path / "m")
