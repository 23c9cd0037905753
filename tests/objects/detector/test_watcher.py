import numpy as np
import pytest

from fusenode.objects import Detection
from fusenode.objects.boxes import overlap
from fusenode.objects.detector.gaps import TrackedFrame, with_gaps_filled
from fusenode.objects.detector.parameters import LOOKS, WATCH
from fusenode.objects.detector.watcher import Watcher
from tests.objects.detector.toys import PatchDetector, moment, scene

LATENCY_FRAMES = 6


def watch(moments, detector=None):
    """Each frame's objects, when every look's result comes some frames late."""
    watcher, waited, reports = Watcher(detector or PatchDetector()), 0, []
    for each in moments:
        watcher.advance(each)
        if (waited := (waited + 1) * bool(watcher.task)) > LATENCY_FRAMES:
            watcher.collect()
            waited = 0
        reports.append(watcher.objects())
    return reports


def test_a_newcomer_is_reported_within_a_second_and_followed_at_every_frame():
    def box(frame):
        return 100 + 3 * (frame - 60), 200, 30, 80

    reports = watch(moment(n, ir=scene(*[box(n)] * (n >= 60))) for n in range(150))
    first = next(n for n, found in enumerate(reports) if found)
    assert 60 < first < 90
    for frame in range(first, 150):
        (found,) = reports[frame]
        assert found.track == 1
        assert overlap(found.box, box(frame)) > 0.6
    assert reports[first][0].score < reports[-1][0].score


def test_somebody_stays_tracked_as_the_camera_goes_blind_and_is_dropped_on_vanishing():
    def pictures(frame):
        seen = scene((50 + 2 * frame, 200, 30, 80)) if frame < 240 else scene()
        return {"camera": seen if frame < 45 else scene(), "ir": seen}

    reports = watch(moment(n, **pictures(n)) for n in range(330))
    assert all([each.track for each in found] == [1] for found in reports[15:240])
    assert {*reports[20][0].sensors} == {"camera", "ir"}
    assert reports[239][0].sensors == ("ir",)
    assert not any(reports[300:])


def test_somebody_too_small_for_the_whole_view_who_never_moves_is_found_and_kept_cheaply():
    box, detector = (400, 100, 8, 20), PatchDetector()
    pictures = [scene(box, noise_seed=seed) for seed in range(7)]
    reports = watch((moment(n, ir=pictures[n % 7]) for n in range(0, 1800, 2)), detector)
    assert all(len(found) == 1 and found[0].track == 1 for found in reports[30:])
    assert reports[-1][0].box == pytest.approx(box, abs=2)
    assert detector.pixels / np.prod(LOOKS.canvas) * WATCH.canvas_s < 0.05 * 60


def test_a_restless_scene_stays_within_the_budget():
    random, detector = np.random.default_rng(0), PatchDetector()
    specks = (np.c_[random.uniform(0, 470, (20, 2)), np.full((20, 2), 6)] for _ in range(300))
    watch((moment(n, ir=scene(*each)) for n, each in enumerate(specks)), detector)
    passes = detector.pixels / np.prod(LOOKS.canvas)
    assert 10 < passes < (10 * WATCH.effort + 2 * WATCH.reserve_s) / WATCH.canvas_s


def test_somebody_who_passes_behind_another_keeps_the_number():
    def walker(frame):
        return 180 + 2 * frame, 180, 16, 50

    reports = watch(moment(n, ir=scene(walker(n), (300, 160, 50, 140))) for n in range(130))
    numbers = [{e.track for e in reports[n] if overlap(e.box, walker(n)) > 0.5} for n in (30, 129)]
    assert numbers[0] == numbers[1] != set()


def test_somebody_who_stands_still_partly_behind_another_stays_tracked():
    watcher = Watcher(PatchDetector())
    pixels = scene((300, 100, 30, 90), (334, 110, 6, 150), (290, 200, 50, 60))
    reports = [watcher.update(moment(n, ir=pixels)) for n in range(0, 600, 3)]
    assert all({each.track for each in found} == {1, 2} for found in reports[5:])


@pytest.mark.parametrize("later", [moment(0, ir=scene()), moment(40, ir=scene(size=(320, 240)))])
def test_tracks_end_when_time_jumps_back_or_the_size_changes(later):
    reports = watch([*(moment(n, ir=scene((90, 90, 30, 80))) for n in range(40)), later])
    assert reports[-2]
    assert not reports[-1]


def test_a_still_is_searched_again_with_small_sightings_enlarged():
    plain, faint = (300, 200, 12, 30), (340, 210, 8, 16)
    found = PatchDetector().find(moment(0, camera=scene(), ir=scene(plain, faint)))
    assert sorted(each.box for each in found) == [pytest.approx(b, abs=1) for b in (plain, faint)]
    assert {each.sensors for each in found} == {("ir",)}


def test_in_hindsight_a_hidden_track_lies_between_its_sightings():
    def frame(x, hidden):
        objects = [] if x is None else [Detection("person", 0.9, [], (x, 0, 5, 5), track=1)]
        return TrackedFrame(objects, hidden, x)

    given = [frame(0, ()), frame(1, {1}), frame(None, {1}), frame(30, ()), frame(31, {1})]
    filled = list(with_gaps_filled(given))
    assert [each.extra for each in filled] == [0, 1, None, 30, 31]
    assert [each.objects[0].box[0] for each in filled] == [0, 10, 20, 30, 31]
