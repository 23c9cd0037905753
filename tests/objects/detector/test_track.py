"""Which track gets which sighting. The sightings are given, so no detector runs."""

import math

from fusenode.objects.detector.evidence import Sighting
from fusenode.objects.detector.finder import Look
from fusenode.objects.detector.track import DetectedTrack
from fusenode.objects.tracking.tracker import Tracker
from tests.objects.detector.toys import moment, scene

LOOK = Look((0, 0, 640, 480), (640, 480), ["ir"])
PIXELS = scene()
BOX = (300, 200, 30, 80)


def sighting(box, probability=0.95, label="person"):
    return Sighting(label, box, {"ir": probability})


def look(tracks, frame):
    for track in tracks:
        track.has_changed = True
        track.note_neighbours(tracks)
        track.begin_look(moment(frame, ir=PIXELS), LOOK)


def track_of(box, sightings=4, label="person"):
    found = sighting(box, label=label)
    track = DetectedTrack(found, moment(0, ir=PIXELS), LOOK, 0.5)
    for _ in range(sightings - 1):
        look([track], 0)
        track.correct(found, 0)
    return track


def matches(tracks, found):
    tracker = Tracker()
    tracker.tracks = tracks
    look(tracks, 10)
    return tracker.matches(found)


def test_a_new_track_does_not_take_over_an_established_ones_object():
    found = sighting(moved := (315, 200, 30, 80))
    assert matches([track_of(BOX), track_of(moved, 1)], [found]) == [found, None]


def test_a_likely_sighting_is_preferred_to_a_doubtful_one_that_is_nearer():
    likely = sighting((318, 195, 34, 90))
    assert matches([track_of(BOX)], [sighting(BOX, 0.2), likely]) == [likely]


def test_somebody_behind_a_bus_comes_out_at_its_far_end_only_after_a_while():
    tracks = [hidden := track_of(BOX), track_of((100, 150, 260, 200), label="bus")]
    far_end = sighting((90, 200, 30, 80))
    look(tracks, 10)
    assert hidden.distance(far_end) == math.inf
    look(tracks, 50)
    assert hidden.distance(far_end) < math.inf


def test_a_rider_is_not_hidden_by_the_bicycle():
    look([rider := track_of(BOX), track_of((295, 240, 40, 70), label="bicycle")], 10)
    assert not rider.is_hidden


def test_a_hidden_track_is_withheld_once_a_look_misses_it_in_the_open():
    for left, is_reported in (290, True), (320, False):
        look([hidden := track_of(BOX), track_of((left, 180, 60, 160))], 10)
        assert hidden.correct(None, 10**9 // 3)
        assert bool(hidden.report(moment(10, ir=PIXELS))) == is_reported
