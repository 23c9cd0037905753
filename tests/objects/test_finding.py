from itertools import accumulate

import cv2
import numpy as np
import pytest

from fusenode import Example, Expectation, InputError, ObjectFinder, ObjectTracker, train_objects
from fusenode.objects.hierarchy.propagation import Budget
from testbed.needs import shared_data
from tests.objects.things import centre_of, clutter, placed, thing

FRAME_NS = 33_000_000


@pytest.fixture(scope="module")
def finder():
    views = [Example("a", thing(1), 0), Example("a", thing(3), 90), Example("b", thing(2))]
    return ObjectFinder(train_objects(views))


@pytest.mark.parametrize(("angle_deg", "scale"), [(0, 1), (70, 0.8), (-140, 1.6)])
def test_it_gives_the_place_angle_scale_and_view(finder, angle_deg, scale):
    (found,) = finder.find(placed(clutter(), thing(3), 170, 110, angle_deg, scale))
    assert (found.label, found.view_deg) == ("a", 90)
    assert centre_of(found.box) == pytest.approx((170, 110), abs=4)
    assert found.angle_deg == pytest.approx(angle_deg, abs=3)
    assert found.scale == pytest.approx(scale, rel=0.05)


def test_it_finds_several_and_several_of_a_kind_the_same_each_time(finder):
    scene = placed(placed(clutter(), thing(2), 60, 60), thing(2), 250, 170, 100)
    scene = placed(scene, thing(1), 150, 130)
    first, second = ([each.to_dict() for each in finder.find(scene)] for _ in range(2))
    assert sorted(each["label"] for each in first) == ["a", "b", "b"]
    assert first == second


def test_objects_that_are_found_leave_the_search_to_the_rest_of_a_crowd():
    labels, scene = "abcdefghi", np.tile(clutter(), (2, 2, 1))
    model = train_objects([Example(label, thing(n)) for n, label in enumerate(labels)])
    for n in range(9):
        scene = placed(scene, thing(n), 100 + 200 * (n % 3), 80 + 150 * (n // 3), 40 * n)
    finder = ObjectFinder(model, budget=Budget(particles=100, regions=1))
    beliefs, tracker = finder.observe(scene), ObjectTracker(finder)
    once = finder.interpret(beliefs, finder.search(beliefs))
    assert len(once) < 9, "the budget is too ample for this test"
    assert sorted(each.label for each in finder.find(scene)) == list(labels)
    for n in range(4):
        tracks = tracker.update(scene, n * FRAME_NS)
    assert sorted(each.label for each in tracks) == list(labels)


@pytest.mark.parametrize("scene", [clutter(1), thing(9), np.zeros((1, 1), "u1"), clutter() * 0])
def test_a_scene_with_no_known_object_gives_none(finder, scene):
    assert finder.find(scene) == []


def test_hidden_parts_are_inferred_where_they_are(finder):
    scene = placed(clutter(), thing(2), 160, 120, 30)
    (whole,) = finder.find(scene)
    scene[:, 168:] = 90
    (covered,) = finder.find(scene)
    pairs = [(a, b) for a, b in zip(whole.parts, covered.parts, strict=True) if a.position[0] > 180]
    assert len(pairs) >= 2
    for truth, part in pairs:
        assert truth.seen
        assert not part.seen
        assert part.position == pytest.approx(truth.position, abs=5)


def test_an_expectation_admits_faint_evidence_only_where_it_applies(finder):
    scene = placed(clutter(), thing(2), 160, 120)
    strict = ObjectFinder(finder.model, threshold=1.15 * finder.find(scene)[0].score)
    assert strict.find(scene, [Expectation("a"), Expectation("b", (0, 0, 60, 60))]) == []
    assert len(strict.find(scene, [Expectation("b", (100, 60, 120, 120))])) == 1


def test_backgrounds_raise_the_threshold_of_what_they_resemble():
    lookalike = placed(clutter(), thing(2), 160, 120)
    lookalike[:, 165:] = 90
    examples = [Example("b", thing(2))]
    assert ObjectFinder(train_objects(examples)).find(lookalike)
    wary = ObjectFinder(train_objects(examples, [lookalike]))
    assert not wary.find(lookalike)
    assert wary.find(placed(clutter(), thing(2), 160, 120))


def test_a_track_firms_up_and_keeps_its_identity_through_full_occlusion(finder):
    tracker, reports = ObjectTracker(finder), []
    for n in range(22):
        scene = placed(clutter(), thing(2), 70 + 7 * n, 120, 3 * n)
        (found,) = tracker.update(clutter() if 10 <= n < 16 else scene, n * FRAME_NS)
        assert centre_of(found.box) == pytest.approx((70 + 7 * n, 120), abs=8)
        assert any(part.seen for part in found.parts) != (10 <= n < 16)
        reports.append(found)
    assert {each.track for each in reports} == {1}
    assert reports[0].score < reports[9].score > reports[15].score
    assert tracker.update(clutter(), 100 * FRAME_NS) == []


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (Example("x", np.zeros((50, 50), "u1")), "too few edges"),
        (Example("x", np.zeros((50, 50))), "8-bit"),
        (Example("x", thing(1), box=(500, 0, 50, 50)), "outside"),
    ],
)
def test_an_unusable_example_is_explained(example, cause):
    with pytest.raises(InputError, match=cause):
        train_objects([example])


def test_photographs_far_larger_than_any_frame_get_a_warning(caplog):
    train_objects([Example("a", cv2.resize(thing(1), (1200, 1200)))])
    assert "1200 pixels across" in caplog.text


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """A model of cars, and an unseen street: empty, and with each of 20 unseen cars."""
    model = tmp_path_factory.mktemp("cars")
    folder = shared_data("objects/uiuc-cars/TrainImages")
    cars, others = (
        [cv2.imread(str(folder / f"{kind}-{n}.pgm"), cv2.IMREAD_GRAYSCALE) for n in range(count)]
        for kind, count in (("pos", 270), ("neg", 140))
    )
    train_objects([Example("car", car) for car in cars[:250]], others[12:]).save(model)
    street = np.vstack([np.hstack(others[n : n + 3]) for n in range(0, 12, 3)])
    scenes = [street.copy() for _ in cars[250:]]
    for scene, car in zip(scenes, cars[250:], strict=True):
        scene[50:90, 120:220] = car
    return model, street, scenes


def test_an_unseen_member_of_a_kind_outscores_the_street(traffic):
    model, _, scenes = traffic
    finder = ObjectFinder(model, threshold=0, scales=(1, 1), max_angle_deg=0)
    for scene in scenes[:3]:
        assert centre_of(finder.find(scene)[0].box) == pytest.approx((170, 70), abs=8)


def test_a_kinds_threshold_rejects_an_empty_street_and_keeps_most_members(traffic):
    model, street, scenes = traffic
    finder = ObjectFinder(model)
    assert finder.find(street) == []
    hits = accumulate(
        any(centre_of(each.box) == pytest.approx((170, 70), abs=8) for each in finder.find(scene))
        for scene in scenes
    )
    assert any(so_far > len(scenes) / 2 for so_far in hits)
