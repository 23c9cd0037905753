import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.objects.detector.evidence import (
    Vote,
    calibrated,
    combine,
    distinct,
    reliability_of,
    witnesses,
)

BOX = (100, 100, 40, 100)
probabilities = st.floats(0.01, 0.99)


@given(probabilities, probabilities)
def test_a_sensor_that_sees_little_never_lowers_what_another_sees(camera, ir):
    (both,) = combine([Vote("camera", "person", BOX, camera), Vote("ir", "person", BOX, ir)])
    (alone,) = combine([Vote("ir", "person", BOX, ir)])
    assert alone.probability == pytest.approx(ir)
    assert max(camera, ir) < both.probability < 1


def test_one_picture_counts_once_and_the_surer_box_weighs_more():
    votes = [Vote("ir", "person", (x, 100, 40, 100), p) for x, p in ((100, 0.9), (110, 0.4))]
    (found,) = combine(votes)
    assert found.probability == pytest.approx(0.9)
    assert 100 < found.box[0] < 103


def test_a_van_is_one_object_but_a_rider_is_not_the_bicycle():
    labels = {"truck": 0.8, "car": 0.6, "person": 0.7, "bicycle": 0.5}
    found = combine(Vote("camera", label, BOX, p) for label, p in labels.items())
    assert [each.label for each in found] == ["truck", "person", "bicycle"]


def test_a_box_that_overlaps_a_likelier_one_is_doubted_but_kept():
    beside, apart = (116, 100, 40, 100), (300, 100, 40, 100)
    votes = [Vote("ir", "person", box, p) for box, p in ((BOX, 0.95), (beside, 0.7), (apart, 0.7))]
    _, second, third = combine(votes)
    assert (second.box, third.box) == (pytest.approx(apart), pytest.approx(beside))
    assert 0.4 < third.probability < 0.6


def test_witnesses_are_the_pictures_that_saw_it():
    assert witnesses({"camera": 0.05, "ir": 0.9, "fused": 0.6}) == ("ir", "fused")
    assert witnesses({"camera": 0.2, "ir": 0.1}) == ("camera",)


@pytest.mark.parametrize("kind", ["camera", "thermal", "fused"])
def test_any_one_picture_can_be_sure_of_a_plain_person_but_less_so_of_a_speck(kind):
    person = reliability_of("person")
    assert calibrated(0.999, person, kind, 150) > 0.9 > calibrated(0.999, person, kind, 12)


def test_video_keeps_a_neighbour_but_no_second_box_on_one_object():
    neighbour, shifted, around = (130, 100, 40, 100), (85, 100, 40, 100), (90, 90, 60, 200)
    given = (BOX, 0.99), (neighbour, 0.9), (shifted, 0.9), (around, 0.4)
    found = distinct(combine(Vote("ir", "person", *each) for each in given))
    assert [each.box for each in found] == [pytest.approx(BOX), pytest.approx(neighbour)]
