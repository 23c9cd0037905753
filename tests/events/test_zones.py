import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.events.zones.outline import contains, pixels_within
from fusenode.imaging.calibration import Calibration
from fusenode.recording.reader import own_recording
from fusenode.runtime.planning.checking import check
from fusenode.runtime.planning.launch_file import SHIPPED
from fusenode.runtime.planning.playback import plan_playback
from fusewire import Event, Image, State, topics
from tests.events.watching import GATE, OUTSIDE, Watch, at, planned
from tests.recording.recordings import record, rig

RIG = "camera.source = 'sim'\nir.source = 'sim'\n"
RIGHT_HALF = [[0.5, 0.0], [1.0, 0.0], [1.0, 1.0], [0.5, 1.0]]


def columns(time_s):
    """Each pixel's temperature is its column."""
    counts = np.tile(np.arange(80) * 100 + 27315, (60, 1)).astype(np.uint16)
    return Image("ir/image", counts, at(time_s), meta={"kelvin_per_count": 0.01})


def edit(zone, points):
    return Event(topics.ZONE_EDIT, {"zone": zone, "points": points, "request": "7"}, at(0))


def edited(watch):
    return {name: zone["points"] for name, zone in watch.status["zones"].items() if zone["edited"]}


@given(st.integers(0, 1000), st.integers(3, 9))
def test_outlines_agree_with_opencv(seed, corners):
    random = np.random.default_rng(seed)
    polygon = random.random((corners, 2)).astype(np.float32)
    marked = pixels_within(polygon * (40, 30) - 0.5, (40, 30))
    for x, y in random.integers(0, (40, 30), (30, 2)):
        point = (x + 0.5) / 40, (y + 0.5) / 30
        if abs(distance := cv2.pointPolygonTest(polygon, point, True)) > 1e-4:
            assert contains(polygon.tolist(), point) == marked[y, x] == (distance > 0)


def test_temperatures_follow_the_alignment_and_leave_out_masks_and_dead_pixels(tmp_path):
    watch = Watch(tmp_path, RIG + GATE + "fusion.masks = [[47, 0, 1, 60]]")
    picture = columns(1)
    picture.data[:, 8] = 0
    watch.give(picture)
    assert watch.status["zones"]["gate"]["celsius"] == {"min": 9, "mean": 27.5, "max": 46}
    shifted = Calibration([[8, 0, 3.5 - 80], [0, 8, 3.5], [0, 0, 1]], (640, 480), (80, 60))
    watch.give(State("ir/alignment", {"calibration": shifted.to_dict()}, at(1)), columns(2))
    celsius = watch.status["zones"]["gate"]["celsius"]
    assert (celsius["min"], celsius["max"]) == (18, 57)
    watch.wait_until(9)
    assert watch.status["zones"]["gate"]["celsius"] is None


def test_a_node_with_only_a_viewer_takes_a_first_zone_in_the_background(tmp_path):
    watch = Watch(tmp_path, RIG + "viewer = {}")
    watch.give(edit("yard", RIGHT_HALF), columns(1), columns(2))
    assert (watch.worker.background, watch.status["zones"]["yard"]["celsius"]["min"]) == (True, 40)
    assert not Watch(tmp_path, RIG + GATE + "viewer = {}").worker.background


def test_a_replay_with_a_viewer_takes_zones_if_the_live_node_did(tmp_path):
    status = State(topics.RULES, {"rules": {}, "zones": {}}, at(0))
    path = record(tmp_path / "night.mcap", [status, *rig(2)], topics=[topics.RULES])
    for keys, has_rules in ({}, False), ({"viewer": {}}, True):
        options = keys | {"fusion": {"method": None}}
        workers = plan_playback(own_recording(path), None, options, tmp_path).workers
        assert ("rules" in [worker.name for worker in workers]) == has_rules


def test_a_box_in_the_thermal_picture_is_placed_by_the_calibration(tmp_path):
    Calibration([[1, 0, -320], [0, 1, 0], [0, 0, 1]], (640, 480), (640, 480)).save(tmp_path / "c")
    text = f"""fusion.calibration = 'c'
    recognizers.objects = {{model = '{SHIPPED / "demo/objects"}', inputs = 'ir'}}
    rules.r = {{object = 'person', zone = 'gate'}}"""
    watch = Watch(tmp_path, RIG + GATE + text)
    watch.see(0, 1, OUTSIDE)
    assert watch.state == "alarm"


def test_an_edit_outlasts_a_restart_until_the_launch_file_changes(tmp_path, caplog):
    text = GATE + "rules.r = {object = 'person', zone = 'gate'}"
    watch = Watch(tmp_path, text)
    watch.give(edit("gate", RIGHT_HALF), edit("<b>Hoftür", RIGHT_HALF))
    watch.see(0, 1, OUTSIDE)
    assert (watch.state, watch.status["edit"]) == ("alarm", {"request": "7", "error": None})
    assert edited(Watch(tmp_path, text)) == {"gate": RIGHT_HALF, "<b>Hoftür": RIGHT_HALF}
    caplog.clear()
    check(planned(tmp_path, GATE))
    assert "'gate' was drawn on the page, and differs from the launch file" in caplog.text
    assert list(edited(Watch(tmp_path, text.replace("0.6", "0.7")))) == ["<b>Hoftür"]
    watch = Watch(tmp_path, text)
    watch.give(edit("<b>Hoftür", None))
    assert edited(watch) == edited(Watch(tmp_path, text)) == {}


@pytest.mark.parametrize(
    ("zone", "points"),
    [("gate", None), ("gate", [[0, 0]]), ("gate", "x"), ("", RIGHT_HALF), (7, RIGHT_HALF)],
)
def test_a_wrong_edit_is_answered_and_changes_nothing(tmp_path, zone, points):
    watch = Watch(tmp_path, GATE)
    watch.give(edit(zone, points))
    assert (bool(watch.status["edit"]["error"]), edited(watch)) == (True, {})
