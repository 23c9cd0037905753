from dataclasses import replace

import cv2
import numpy as np
import pytest

from fusenode import Example, InputError, ObjectFinder, ObjectModel, ObjectTracker
from fusenode.objects import train_objects
from fusenode.objects.boxes import overlap
from fusenode.objects.hough_forest.forest import _vote_peaks
from fusenode.objects.teaching.whole_frames import lie_in_whole_frames
from tests.objects.things import desk, thing


@pytest.fixture(scope="module")
def model():
    frames = [desk(seed) for seed in range(8)]
    return train_objects([Example("pebble", pixels, box=box) for pixels, box in frames])


def test_a_forest_finds_a_plain_object_and_adds_to_its_views_score(model, tmp_path):
    model.save(tmp_path / "model")
    whole = ObjectFinder(tmp_path / "model")
    views = tuple(view._replace(framed=False) for view in model.views)
    views_alone = ObjectFinder(replace(model, hough_forests=(), views=views), threshold=0)
    for pixels, box in map(desk, range(100, 104)):
        assert overlap(whole.observe(pixels).peaks[0].box, box) > 0.5
        (found,) = whole.find(pixels)
        assert overlap(found.box, box) > 0.5
        assert found.score > views_alone.find(pixels)[0].score + 0.1


def test_clutter_scores_far_below_the_thing_even_where_it_has_its_hue(model):
    finder = ObjectFinder(model, threshold=0)
    for seed in range(100, 104):
        thing_score = finder.find(desk(seed)[0])[0].score
        assert all(each.score < thing_score / 2 for each in finder.find(desk(seed, empty=True)[0]))


@pytest.mark.parametrize("end", [40, 100])
def test_a_large_area_of_votes_has_no_peak_at_its_edge(end):
    wall = np.argwhere(np.ones((end + 10, 80))) - 9.5
    boxes = np.pad(np.vstack([wall, [[70.5, 30.5]]]), ((0, 0), (0, 2)))
    weights = np.r_[np.ones(len(wall)), 200]
    ((_, box),) = _vote_peaks(boxes, weights, side=20, shape=(60, 90))
    assert box[:2] == pytest.approx((70.5, 30.5), abs=0.1)


def test_a_forests_object_is_tracked_after_further_teaching(model):
    tracker = ObjectTracker(ObjectFinder(train_objects([Example("b", thing(2))], model=model)))
    pixels, (x, y, width, height) = desk(100)
    for n in range(3):
        moved = cv2.warpAffine(pixels, np.array([[1.0, 0, 5 * n], [0, 1, 0]]), (320, 240))
        (found,) = tracker.update(moved, n * 33_000_000)
        assert (found.label, found.track) == ("pebble", 1)
        assert overlap(found.box, (x + 5 * n, y, width, height)) > 0.5


def test_a_box_that_never_moves_gives_no_forest():
    assert not lie_in_whole_frames(
        [Example("a", desk(n)[0], box=(50, 50, 60, 60)) for n in range(8)]
    )


def test_trees_that_would_read_outside_the_picture_are_refused(model, tmp_path):
    (forest,) = model.hough_forests
    replace(model, hough_forests=(forest._replace(probes=forest.probes * 3),)).save(tmp_path / "m")
    with pytest.raises(InputError, match="damaged"):
        ObjectModel.load(tmp_path / "m")
