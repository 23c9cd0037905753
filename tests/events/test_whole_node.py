"""Rules in a live node, and on its recording."""

import json

import av
import numpy as np
import pytest

from fusenode.events.archive import Archive
from fusenode.recording.clips import ClipCutter
from fusewire import Hypothesis, Image, State, topics
from testbed.harness import START_S, Node, error_of, fusenode, texture, write_video
from testbed.receivers import WebServer
from tests.events.test_clips import alarm_at
from tests.events.watching import GATE, at
from tests.recording.recordings import read, record, rig

LAUNCH = f"""
camera.source = 'camera.mkv'
ir = {{source = 'ir.mkv', scale = 0.01, offset = -273.15}}
mic.source = 'camera.mkv'
fusion.align = false
{GATE}
rules.fire = {{above_celsius = 60, zone = 'gate', cooldown_s = 60}}
clips.folder = 'events'
"""


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Three seconds, with 80 °C in the gate from 1 s on, and what a node made of them.

    A busy node may skip any picture but the last, so that one alone must raise the alarm.
    """
    folder, random = tmp_path_factory.mktemp("night"), np.random.default_rng(0)
    counts = random.integers(29300, 29340, (30, 60, 80), np.uint16)
    counts[10:, 40:50, 20:30] = 35315
    write_video(folder / "ir.mkv", list(counts), 10)
    sound = random.integers(-9000, 9000, (24000, 1), np.int16)
    frames = [np.roll(texture(0), n, 1) for n in range(30)]
    write_video(folder / "camera.mkv", frames, 10, sound=sound)
    with WebServer() as server:
        secret = f"state = 'state'\nwebhook.url = '{server.url}/hunter2'"
        (folder / "watch.toml").write_text(LAUNCH + secret)
        result = fusenode("run", "watch.toml", "--record", "night.mcap", cwd=folder)
        assert result.returncode == 0, result.stderr
        yield folder, server, result.stderr


def alarms_in(folder):
    lines = map(json.loads, (folder / "night/hypotheses.jsonl").read_text().splitlines())
    return [line for line in lines if line.pop("topic") == topics.ALARM]


def loudness_and_length(path):
    with av.open(path) as video:
        sound = np.hstack([frame.to_ndarray() for frame in video.decode(audio=0)])
        return sound.std(), video.duration / 1e6


@pytest.mark.slow
def test_an_alarm_is_published_posted_recorded_and_filmed(night):
    folder, server, log = night
    recorded = [message.data for message in read(folder / "night.mcap", topics.ALARM)]
    assert [alarm["final"] for alarm in recorded] == [False, True]
    assert server.accepted == recorded
    archive = Archive(folder / "events")
    assert archive.read(recorded[0]["id"])["clip"]["complete"]
    assert loudness_and_length(archive.path(recorded[0]["id"], ".mp4"))[0] > 0.1
    assert b"hunter2" not in (folder / "night.mcap").read_bytes() + log.encode()


@pytest.mark.slow
def test_process_repeats_the_alarm(night, tmp_path):
    folder, server, _ = night
    result = fusenode("process", folder / "night.mcap", "-o", tmp_path, "--as-recorded")
    assert alarms_in(tmp_path) == server.accepted, result.stderr


@pytest.mark.slow
def test_new_rules_are_tried_on_a_recording_and_alert_nobody(night, tmp_path):
    folder, server, _ = night
    new = LAUNCH.replace("fire = {above_celsius = 60", "warm = {above_celsius = 79")
    more = f"rules.down = {{unwell = 'mic', for_s = 60}}\nwebhook.url = '{server.url}'"
    (launch := tmp_path / "new.toml").write_text(new + more)
    result = fusenode("process", folder / "night.mcap", "-o", tmp_path, "--launch", launch)
    start, end = alarms = alarms_in(tmp_path)
    assert (start["rule"], end["end_ns"] - end["start_ns"]) == ("warm", 19 * 10**8), result.stderr
    loudness, length_s = loudness_and_length(tmp_path / "night/fused.mp4")
    assert (loudness > 0.1, length_s) == (True, pytest.approx(3, abs=0.3))
    options = "--launch", launch, "--rate", "max", "--wait-for", topics.ALARM
    with Node("replay", folder / "night.mcap", *options) as node, node.subscribe(topics.ALARM) as s:
        replayed = [s.receive(START_S).data for _ in range(2)]
        node.finish()
    assert [(a["id"], a["end_ns"]) for a in replayed] == [(a["id"], a["end_ns"]) for a in alarms]
    assert (len(server.accepted), (tmp_path / "events").exists()) == (2, False)


@pytest.mark.slow
def test_export_gives_a_part_of_the_fused_picture_with_sound_and_overlays(tmp_path):
    rules = {"fire": {"state": "alarm", "zone": "gate", "alarms": ["any"]}}
    zones = {"gate": {"points": [[0.1, 0.5], [0.6, 0.5], [0.6, 0.9]], "celsius": None}}
    messages = [State(topics.RULES, {"rules": rules, "zones": zones}, at(0))]
    for message in rig(60, (160, 120)):
        if message.topic == topics.CAMERA:
            message.data = message.data[
                ..., [0, 0, 0]
            ].copy()  # grey, so that only overlays are red
        messages.append(message)
    recording, red = record(tmp_path / "night.mcap", messages, topics=[topics.RULES]), []
    for name, options in ("plain", []), ("drawn", ["--overlays", "--picture", "camera"]):
        path = tmp_path / f"{name}.mp4"
        span = "--start", 1.5, "--end", 2.5
        result = fusenode("export", recording, "-o", path, *span, *options)
        assert result.returncode == 0, result.stderr
        loudness, length_s = loudness_and_length(path)
        assert (loudness > 0.1, length_s) == (True, pytest.approx(1, abs=0.3))
        with av.open(path) as video:
            pixels = next(video.decode(video=0)).to_ndarray(format="rgb24").astype(int)
        red.append(np.count_nonzero(pixels[60:, :, 0] - pixels[60:, :, 1] > 40))
    assert (red[0], red[1] > 100) == (0, True)
    assert "--overwrite" in error_of("export", recording, "-o", path)


@pytest.mark.slow
def test_export_shortens_the_breaks_of_a_recording(tmp_path):
    messages = list(rig(40))
    for message in messages[60:]:
        message.stamp_ns += 3600 * 10**9
    path, video = record(tmp_path / "gap.mcap", messages), tmp_path / "gap.mp4"
    assert "choose from" in error_of("export", path, "-o", video, "--picture", "x")
    assert fusenode("export", path, "-o", video, "--picture", "ir").returncode == 0
    assert 2 < loudness_and_length(video)[1] < 4.3


@pytest.mark.slow
def test_fuse_keeps_the_sound(night, tmp_path):
    result = fusenode("fuse", "camera.mkv", "ir.mkv", "-o", tmp_path / "out.mp4", cwd=night[0])
    assert result.returncode == 0, result.stderr
    loudness, length_s = loudness_and_length(tmp_path / "out.mp4")
    assert (loudness > 0.1, length_s) == (True, pytest.approx(3, abs=0.3))


def test_a_recording_around_alarms_spans_the_whole_alarm():
    start = alarm_at(10)
    alarms = {11: start, 303: start | {"final": True, "end_ns": at(300)}}
    cutter, written = ClipCutter([topics.ALARM], 2, 5), []
    for second in range(400):
        written += cutter.add(Image(topics.CAMERA, np.zeros((1, 1), "u1"), at(second)), at(second))
        if alarm := alarms.get(second):
            written += cutter.add(Hypothesis(topics.ALARM, alarm, alarm["end_ns"]), at(second))
    pictures = [message.stamp_ns for message in written if isinstance(message, Image)]
    assert (pictures, written.count(None)) == ([at(second) for second in range(8, 306)], 1)
