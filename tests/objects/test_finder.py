import numpy as np
import pytest

from fusenode import Example, Expectation, ObjectFinder, ObjectTracker
from fusenode.objects import train_objects
from fusenode.objects.hierarchy.parameters import Budget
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


def test_it_finds_several_objects_of_one_label_and_is_deterministic(finder):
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
