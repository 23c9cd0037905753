import json
import subprocess
import time

import numpy as np
import pytest

from fusenode import Clock, ImageFusion
from fusenode.capture.files.media import VideoFile
from fusenode.recording.reader import own_recording
from fusenode.recording.replay import excerpt, span_ns
from fusewire import Health
from testbed.harness import Node, error_of, fusenode, take, until
from testbed.needs import REPOSITORY, shared_data
from tests.recording.recordings import PERIOD_NS, START_NS, read, record, rig

pytestmark = pytest.mark.slow

WAIT = ["--wait-for", "fused/image"]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recorded") / "rig.mcap", rig(60))


def numbers(frames):
    return [round((frame.stamp_ns - START_NS) / PERIOD_NS, 2) for frame in frames]


def test_at_full_speed_a_slow_subscriber_gets_every_frame(recording):
    with Node("replay", recording, "--rate", "max", *WAIT) as node:
        with node.subscribe("fused/image") as live:
            frames = [time.sleep(0.03) or frame for frame in live]
        node.finish()
    assert numbers(frames) == list(range(60))
    assert all(not frame.meta["stalled"] for frame in frames)


def test_an_excerpt_loops_at_its_rate_with_rising_stamps(recording):
    options = ["--start", 1, "--end", 1.5, "--loop", "--rate", 0.5, "--wait-for", "ir/image"]
    with Node("replay", recording, *options) as node, node.subscribe("ir/image") as live:
        frames, started_s = take(live, 1), time.monotonic()
        frames += take(live, 19)
        assert time.monotonic() - started_s > 1.7
    originals = [message.data for message in rig(30) if message.topic == "ir/image"][20:]
    np.testing.assert_array_equal([frame.data for frame in frames], originals * 2)
    assert numbers(frames)[:10] == list(range(20, 30))
    assert np.diff(numbers(frames)).min() >= 1
    assert frames[0].celsius().min() > -10


def test_keys_step_and_resume(recording):
    with (
        Node("replay", recording, "--paused", "--rate", 4, *WAIT, stdin=subprocess.PIPE) as node,
        node.subscribe("fused/image") as live,
        node.subscribe("node/clock") as clock,
    ):
        assert clock.receive(90).data["paused"]
        for number in range(3):
            with pytest.raises(TimeoutError):
                live.receive(0.4)
            print("s", file=node.stdin, flush=True)
            frame = live.receive(10)
            assert (numbers([frame]), frame.meta["skew_ns"]) == ([number], 0)
        until(clock, lambda tick: tick.stamp_ns == frame.stamp_ns)
        print(" ", file=node.stdin, flush=True)
        assert numbers(live)[-1] == 59


@pytest.mark.parametrize("health_first", [False, True])
@pytest.mark.parametrize("node_ahead_ns", [10**15, -(10**15)])
def test_sensors_may_have_another_clock_than_the_node(tmp_path, health_first, node_ahead_ns):
    messages = []
    for seq, message in enumerate(rig(20)):
        health = Health("node/health", {}, START_NS + node_ahead_ns + seq * 10**6, seq=seq)
        messages += [health, message] if health_first else [message, health]
    recording = own_recording(record(tmp_path / "a.mcap", messages))
    for start_s, first in (0, 0), (0.5, 10):
        frames = excerpt(recording, ["ir/image"], span_ns(recording, start_s, None))
        assert numbers(frames) == list(range(first, 20))
    assert recording.end_ns - recording.start_ns == 19 * PERIOD_NS


def test_process_skips_nothing_and_gives_the_same_bytes_twice(recording, tmp_path):
    for folder in ("a", "b"):
        result = fusenode("process", recording, "-o", tmp_path / folder, "--method", "ml")
        assert result.stdout == f"{tmp_path / folder / 'rig'}\n"
    first, second = ({f.name: f.read_bytes() for f in tmp_path.glob(f"{n}/rig/*")} for n in "ab")
    assert first == second
    assert sorted(first) == ["fused.mp4", "hypotheses.jsonl", "job.json", "outputs.mcap"]
    fusion, inputs = ImageFusion("ml"), list(rig(60))
    pairs = zip(inputs[1::3], inputs[::3], strict=True)
    np.testing.assert_array_equal(
        [frame.data for frame in read(tmp_path / "a/rig/outputs.mcap", "fused/image")],
        [fusion.update(visible.data, ir.data).image for visible, ir in pairs],
    )
    video = VideoFile("a", str(tmp_path / "a/rig/fused.mp4")).read(Clock(START_NS))
    assert numbers(video) == list(range(60))
    assert "give --overwrite" in error_of("process", recording, "-o", tmp_path / "a")


def test_process_runs_a_launch_files_workers_and_outlasts_a_bad_file(recording, tmp_path):
    (tmp_path / "bad.mcap").write_text("not a recording")
    launch = REPOSITORY / "examples/own_parts.toml"
    result = fusenode(
        "process", tmp_path / "bad.mcap", recording, "-o", tmp_path, "--launch", launch
    )
    assert result.returncode == 1
    assert "bad.mcap: it is not an MCAP file" in result.stderr
    lines = [*map(json.loads, (tmp_path / "rig/hypotheses.jsonl").read_text().splitlines())]
    assert [(line["topic"], line["id"]) for line in lines] == [
        ("hot/hypothesis", n) for n in range(60)
    ]


def test_somebody_elses_bag_is_replayed_and_processed(tmp_path):
    bag = shared_data("recordings/ros1/tiny_svo.bag")
    with Node("replay", bag, "--rate", "max", *WAIT) as node, node.subscribe("fused/image") as live:
        stamps_ns = [frame.stamp_ns for frame in live]
    assert fusenode("process", bag, "-o", tmp_path).returncode == 0
    assert [frame.stamp_ns for frame in read(tmp_path / "tiny_svo/outputs.mcap")] == stamps_ns
    assert len(stamps_ns) == 10
    assert "say which is which" in error_of("replay", bag.with_name("tiny.bag"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("replay missing.mcap", "missing.mcap does not exist"),
        ("replay {} --rate fast", "'fast' is no rate"),
        ("replay {} --start 9", "3.0 s long"),
        ("replay {} --start 2 --end 1", "--end is not after --start"),
        ("process {} -o out --as-recorded", "holds no decisions of fusion"),
    ],
)
def test_a_mistake_gets_one_line(recording, tmp_path, arguments, message):
    assert message in error_of(*arguments.format(recording).split(), cwd=tmp_path)
