import os
import signal

import numpy as np
import pytest

import fusewire
from fusenode.recording.reader import own_recording
from fusenode.viewer.metrics import as_metrics
from fusewire.ros.reports import ERROR, diagnostics
from testbed.harness import Node, fusenode, numbered_frames, take, until, write_images, write_video
from tests.recording.recordings import record, rig

pytestmark = pytest.mark.slow

PARTS = """
import pathlib, time, cv2, numpy as np, fusenode
from fusewire import Audio, Image, Packet

class Sensors(fusenode.Source):
    '''They repeat themselves until a file appears. One frame is stamped an hour ahead.'''
    outputs = {"ir/image": Image, "packets/ir/image": Packet, "mic/audio": Audio}
    def read(self, clock):
        for n in range(10**6):
            time.sleep(0.05)
            works = pathlib.Path(__file__).with_name("mended").exists()
            random, now_ns = np.random.default_rng(n * works), clock.now_ns()
            coded = cv2.imencode(".jpg", random.integers(0, 255, (48, 64), np.uint8))[1].ravel()
            stamp_ns = now_ns + 3600 * 10**9 * (n == 9)
            yield Image("ir/image", cv2.imdecode(coded, 0), stamp_ns)
            yield Packet("packets/ir/image", coded, stamp_ns, "jpeg")
            sound = random.integers(0, 9, (400, 1), np.int16) * np.int16(works)
            yield Audio("mic/audio", sound, now_ns - 50_000_000, 8000)

class Full(fusenode.Worker):
    fault = "disk full"
"""


def test_faults_show_everywhere_until_they_end_and_a_recording_repeats_them(tmp_path):
    (tmp_path / "mine.py").write_text(PARTS)
    (tmp_path / "rig.toml").write_text(
        "camera = {source = 'sim', size = '64x48', rate_hz = 10}\nfusion.align = false\n"
        "sources.rig.use = 'mine:Sensors'\nworkers.full.use = 'mine:Full'\nrecord.path = 'a.mcap'"
    )
    with Node("run", tmp_path / "rig.toml") as node, node.subscribe("node/health") as reports:
        faults = {"ir/image": "frozen", "packets/ir/image": None, "mic/audio": "silent"}

        def has_faults(report):
            flows = report.data["parts"]["rig"]["topics"]
            return {topic: flow["fault"] for topic, flow in flows.items()} == faults

        report = until(reports, has_faults)
        with node.subscribe("fused/image") as frames:
            frame = until(frames, lambda frame: frame.meta["stalled"] == ["ir/image"])
            assert list(frame.meta["inputs"]) == ["camera/image"]
            (tmp_path / "mended").touch()
            until(frames, lambda frame: not frame.meta["stalled"])
        node.parts_when(lambda parts: parts["rig"]["state"] == "running")
        node.terminate()
        log = node.finish()
    parts = report.data["parts"]
    assert (parts["rig"]["state"], parts["rig"]["valid"]) == ("frozen", False)
    assert (parts["full"]["state"], parts["full"]["valid"]) == ("disk full", False)
    assert parts["rig"]["clock_jumps"] == 2  # of the picture, and of its packet
    assert b'fusenode_part_state{part="rig",state="frozen"} 1.0' in as_metrics(report.data)
    assert (ERROR, "frozen") in [(s["level"], s["message"]) for s in diagnostics(report)["status"]]
    for line in ("ir/image is frozen", "no longer frozen", "mic/audio is silent", "+3600.0 s"):
        assert log.count(line) >= 1, log
    pictures = own_recording(tmp_path / "a.mcap").messages(["ir/image"])
    assert "frozen" in {picture.meta.get("fault") for picture in pictures}
    result = fusenode("process", tmp_path / "a.mcap", "-o", tmp_path / "out", "--as-recorded")
    assert (result.returncode, "may differ" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize(
    ("kind", "blow"),
    [
        ("loop", signal.SIGKILL),
        ("loop", signal.SIGSTOP),
        ("video", signal.SIGKILL),
        ("images", signal.SIGKILL),
    ],
)
def test_a_file_source_is_restarted_in_step(tmp_path, kind, blow):
    count = 10 if kind == "loop" else 250
    pictures = numbered_frames(count) * (1 if kind == "loop" else 6)  # it outlasts any test
    if kind == "images":
        folder = write_images(tmp_path / "in", {f"{n}.png": p for n, p in enumerate(pictures)})
        options = [folder, "--camera-rate", 10]
    else:
        options = [write_video(tmp_path / "in.mkv", pictures, 10), *["--loop"] * (kind == "loop")]
    with Node("run", "--camera", *options) as node, node.subscribe("camera/image") as frames:
        pid = node.running_parts()["camera"]["pid"]
        before = until(frames, lambda frame: frame.seq > 12)
        os.kill(pid, blow)
        after = until(frames, lambda frame: frame.epoch != before.epoch)
    periods, rest_ns = divmod(after.stamp_ns - before.stamp_ns, 100_000_000)
    assert (periods > 0, rest_ns) == (True, 0)
    assert after.data[0, 0] == (int(before.data[0, 0]) + periods) % count


@pytest.mark.parametrize("loop", [[], ["--loop", "--end", 0.5]])
def test_a_replay_carries_on_from_where_it_was_killed(tmp_path, loop):
    path = record(tmp_path / "a.mcap", rig(1000))
    with (
        Node("replay", path, "--wait-for", "mic/audio", *loop) as node,
        node.subscribe("mic/audio") as sound,
    ):
        blocks = take(sound, 15)
        os.kill(node.running_parts()["replay"]["pid"], signal.SIGKILL)
        while blocks[-5].epoch == blocks[0].epoch:
            blocks += take(sound, 1)
    steps_ms = np.diff([block.stamp_ns for block in blocks]) / 1e6
    assert steps_ms.min() >= 50
    assert steps_ms.max() < 200


def test_the_operators_method_outlasts_fusion_but_not_the_node(tmp_path):
    (tmp_path / "rig.toml").write_text("state = '.'\n[camera]\nsource = 'sim'\nsize = '64x48'")
    settings = {"fusion/settings": fusewire.Event}

    def method_of(parts):
        return parts["fusion"]["status"].get("method")

    with Node("run", tmp_path / "rig.toml") as node:
        pid = node.running_parts()["fusion"]["pid"]
        with fusewire.Publisher(settings, endpoint=node.endpoint) as operator:

            def is_switched(parts):
                operator.publish(fusewire.Event("fusion/settings", {"method": "ml"}, 1))
                return method_of(parts) == "ml"

            node.parts_when(is_switched)
        with node.subscribe("fused/image") as frames:
            before = take(frames, 3)[-1]  # by now fusion has saved the choice
            os.kill(pid, signal.SIGKILL)
            until(frames, lambda frame: frame.epoch != before.epoch)
        node.parts_when(lambda parts: parts["fusion"]["valid"] and method_of(parts) == "ml")
        node.terminate()
        node.finish()
    (state,) = tmp_path.glob("*-fusion.json")
    assert "method" not in state.read_text()
