import pytest

from fusenode import Example, ObjectFinder, ObjectTracker
from fusenode.objects import train_objects
from tests.objects.things import centre_of, clutter, placed, thing

FRAME_NS = 33_000_000


def test_a_track_gains_score_and_keeps_its_identity_through_full_occlusion():
    finder = ObjectFinder(train_objects([Example("b", thing(2))]))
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
