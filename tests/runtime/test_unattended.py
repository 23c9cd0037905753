"""What a node does when nobody is there to help it."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import time

import psutil
import pytest

from fusenode.recording.foreign import open_recording
from testbed.cable import wrong_clock
from testbed.harness import FUSENODE, START_S, Node, eventually, fusenode, is_gone, take, until
from testbed.needs import REPOSITORY, program
from testbed.network_cameras import MockRtspCamera, url_of

pytestmark = pytest.mark.slow

PARTS = """
import pathlib, time, numpy as np, fusenode
from fusewire import Audio, Event

def is_there(name):
    return (pathlib.Path(__file__).parent / name).exists()

class Ticks(fusenode.Source):
    outputs, patience_s = {"tick/audio": Audio}, 4
    def __init__(self):
        if is_there("unplugged"):
            raise fusenode.InputError("it is unplugged")
    def read(self, clock):
        while not is_there("unplugged"):
            time.sleep(1000 if is_there("source-hangs") else 0.02)
            ramp = np.arange(160, dtype=np.int16)[:, None]  # zeros would soon count as a fault
            yield Audio("tick/audio", ramp, clock.now_ns(), 8000)
        raise OSError("it was pulled out")

class Rare(fusenode.Source):
    outputs, patience_s = {"rare/event": Event}, 4
    def read(self, clock):
        time.sleep(1000)

class Count(fusenode.Worker):
    inputs, outputs, patience_s, count = ["tick/audio"], {"count/event": Event}, 4, 0
    def update(self, message, now_ns):
        time.sleep(1000 if is_there("worker-hangs") else 0.1 if is_there("worker-lags") else 0)
        self.count += 1
        yield Event("count/event", {"count": self.count, "gap": message.missed}, message.stamp_ns)
    def learned(self):
        return {"count": self.count}
    def resume(self, learned):
        self.count = learned["count"]
"""
LAUNCH = """
state = "state"
sources = {ticks.use = "parts:Ticks", rare.use = "parts:Rare"}
workers.count.use = "parts:Count"
"""


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "parts.py").write_text(PARTS)
    (tmp_path / "rig.toml").write_text(LAUNCH)
    return tmp_path / "rig.toml"


def log_of_run_until(launch, topic, condition):
    with Node("run", launch) as node, node.subscribe(topic) as messages:
        first = until(messages, condition)
        until(messages, lambda each: each.stamp_ns > first.stamp_ns + 2 * 10**9)  # it has saved
        node.terminate()
        return node.finish()


def test_each_kind_of_fault_ends_with_the_part_back_and_the_others_untouched(launch):
    with Node("run", launch) as node, node.subscribe("count/event") as counts:

        def suffers(name, cause, error):
            before = node.running_parts()
            if isinstance(cause, str):
                (launch.parent / cause).touch()
            else:
                os.kill(before[name]["pid"], cause)
            node.parts_when(lambda parts: error in (parts[name]["last_error"] or ""))
            (launch.parent / str(cause)).unlink(missing_ok=True)
            after, mended_ns = node.running_parts(), time.time_ns()
            assert [n for n in after if after[n]["pid"] != before[n]["pid"]] == [name]
            count = until(counts, lambda count: count.stamp_ns > mended_ns)
            return count.data["count"] - count.seq  # at most 1, unless the worker has resumed

        suffers("ticks", "source-hangs", "it has sent nothing for 4 s")
        suffers("ticks", "unplugged", "it is unplugged")
        until(counts, lambda count: count.data["count"] > 200)
        assert suffers("count", "worker-hangs", "parts.py:") > 1
        assert suffers("count", signal.SIGSTOP, "it has not answered") > 1


def test_a_worker_that_cannot_keep_up_sheds_its_backlog_and_is_told(launch):
    (launch.parent / "worker-lags").touch()
    with Node("run", launch) as node, node.subscribe("count/event") as counts:
        until(counts, lambda count: count.data["gap"])
        parts = node.parts_when(lambda parts: parts["ticks"]["topics"]["tick/audio"]["skipped"])
        assert parts["count"]["restarts"] == 0


def test_a_frozen_part_does_not_outlive_a_killed_supervisor(launch):
    with Node("run", launch) as node:
        node.running_parts()
        for part in (parts := node.descendants()):
            part.suspend()
        node.kill()
        assert eventually(lambda: all(map(is_gone, parts)), START_S)


def test_a_damaged_state_file_costs_only_what_was_in_it(launch):
    log_of_run_until(launch, "count/event", bool)
    (file,) = launch.parent.glob("state/*-count.json")
    assert json.loads(file.read_text())["state"]["count"] > 0
    for damage in ('{"version": 1, "sta', '{"version": 1, "state": {"other": 1}}'):
        file.write_text(damage)
        assert log_of_run_until(launch, "count/event", bool).count("starts afresh") == 1


def test_alignment_and_noise_outlast_the_node_and_a_recording_still_repeats(tmp_path):
    launch = tmp_path / "rig.toml"
    launch.write_text(
        "state = 'state'\ncamera = {source = 'sim', size = '160x120'}\n"
        "ir = {source = 'sim', size = '80x60'}"
    )
    log_of_run_until(launch, "fused/image", lambda frame: len(frame.meta["inputs"]) == 2)
    (file,) = tmp_path.glob("state/*-fusion.json")
    stored = json.loads(file.read_text())
    assert set(stored["state"]["noise"]) == {"visible", "ir"}
    calibration = {"version": 1, "ir_to_visible": [[2, 0, 9], [0, 2, 0], [0, 0, 1]]}
    stored["state"]["alignment"] = alignment = {"revision": 7, "calibration": calibration}
    file.write_text(json.dumps(stored))
    file.with_name(file.name.replace("fusion", "alignment")).write_text(
        json.dumps({"version": 1, "state": alignment})
    )
    options = ["--wait-for", "fused/image", "--record", tmp_path / "a.mcap"]
    with Node("run", launch, *options) as node, node.subscribe("fused/image") as frames:
        revisions = [frame.meta["alignment_revision"] for frame in take(frames, 10)]
        node.terminate()
        node.finish()
    assert revisions[0] == min(revisions) == 7
    result = fusenode("process", tmp_path / "a.mcap", "--as-recorded", "-o", tmp_path / "out")
    assert result.returncode == 0
    assert "differ" not in result.stderr


def test_a_sensor_that_is_not_required_may_come_late(tmp_path):
    frames = "test -e plugged-in && while head -c 3072 /dev/zero; do sleep 0.03; done"
    (tmp_path / "rig.toml").write_text(
        "camera = {source = 'sim', size = '64x48'}\nfusion.align = false\n"
        f"ir = {{command = ['./core', '-c', '{frames}'], size = '64x48', format = 'gray', "
        "required = false}"
    )
    with Node("run", tmp_path / "rig.toml") as node, node.subscribe("fused/image") as fused:
        assert take(fused, 3)[-1].meta["stalled"] == ["ir/image"]
        assert "./core" in node.parts_when(lambda parts: parts["ir"]["error"])["ir"]["error"]
        (tmp_path / "plugged-in").touch()
        (tmp_path / "core").symlink_to(shutil.which("sh"))
        until(fused, lambda frame: not frame.meta["stalled"])


def test_a_killed_recorder_carries_on_in_a_new_file(launch):
    options = ["--record", launch.parent / "a.mcap"]
    with Node("run", launch, *options) as node:
        eventually((launch.parent / "a.mcap").exists, START_S)
        os.kill(node.running_parts()["recorder"]["pid"], signal.SIGKILL)
        (sequel,) = eventually(lambda: list(launch.parent.glob("a-from-*.mcap")), START_S)
        with node.subscribe("tick/audio") as ticks:  # the file may begin with another topic
            take(ticks, 5)
        node.terminate()
        node.finish()
    assert "tick/audio" in open_recording(sequel, {}).outputs


def test_a_step_of_the_wall_clock_changes_no_stamp(tmp_path):
    environment = os.environ | wrong_clock(tmp_path) | {"CLOCK_STEP": str(tmp_path / "step")}
    sensors = ["--camera", "sim", "--camera-size", "64x48", "--ir", "sim", "--ir-size", "64x48"]
    with (
        Node("run", *sensors, "--no-align", env=environment) as node,
        node.subscribe("fused/image") as fused,
    ):
        frames = take(fused, 5)
        for step_s in (3600, -3600):
            (tmp_path / "step").write_text(str(step_s))
            frames += take(fused, 15)
            frames.append(until(fused, lambda f: f.meta["skew_ns"] == 0 and not f.meta["stalled"]))
    assert all(0 < b.stamp_ns - a.stamp_ns < 600 * 10**9 for a, b in itertools.pairwise(frames))


def test_recognisers_run_below_capture_and_fusion(tmp_path):
    options = ["--camera", "sim", "--camera-size", "64x48", "--objects-from", "camera"]
    with Node("run", *options, cwd=tmp_path) as node:
        nice = {
            name: psutil.Process(part["pid"]).nice() for name, part in node.running_parts().items()
        }
    assert nice["objects"] > nice["fusion"] == nice["camera"]


def test_systemd_hears_of_readiness_and_gets_its_watchdog_fed(launch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(launch.parent / "notify"))
        systemd.settimeout(START_S)
        notices = iter(lambda: systemd.recv(4096).decode(), None)
        with Node("run", launch, env=os.environ | {"NOTIFY_SOCKET": address}) as node:
            assert "READY=1" in notices
            assert "WATCHDOG=1\nSTATUS=all parts are running" in notices
            node.terminate()
            assert "STOPPING=1" in notices


def test_a_service_outwaits_a_refused_login_and_a_full_disk(launch):
    with MockRtspCamera(login="me:new") as camera:
        url = url_of(camera.port, "visible", "me:old")
        record = "record = {path = '{time}.mcap', keep_free_mb = 1e9}"
        launch.write_text(f"{LAUNCH}mic.source = '{url}'\n{record}")
        with Node("run", launch, env=os.environ | {"NOTIFY_SOCKET": str(launch.parent)}) as node:
            parts = node.parts_when(lambda p: "recorder" in p and p["recorder"]["restarts"] > 0)
            assert "free some space" in parts["recorder"]["error"]
            assert "login was refused" in parts["mic"]["error"]
            node.parts_when(lambda parts: parts["count"]["state"] == "running")
            time.sleep(1)
            assert camera.bad_logins <= 2


def test_systemd_accepts_the_unit(tmp_path):
    unit = (REPOSITORY / "launch/fusenode.service").read_text()
    (path := tmp_path / "fusenode.service").write_text(
        unit.replace("/opt/fusenode/bin/fusenode", FUSENODE)
    )
    result = subprocess.run(
        [program("systemd-analyze"), "verify", path], capture_output=True, text=True
    )
    assert (result.returncode, "fusenode" in result.stderr) == (0, False)
