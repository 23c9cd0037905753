import os
import re
import resource
import signal
import time

import numpy as np
import pytest

from fusenode import Calibration
from fusenode.workers.fusion import FusionWorker
from fusewire import topics
from testbed.harness import Node, error_of, eventually, fusenode, take, texture, until, write_images
from testbed.needs import program
from tests.activity.scenes import model as activity_model
from tests.activity.scenes import write_clip
from tests.objects.things import clutter, placed, thing
from tests.recording.recordings import read, rig

pytestmark = pytest.mark.slow

SIMULATED = ["--camera", "sim", "--camera-size", "160x120", "--mic", "sim"]
SIMULATED += ["--ir", "sim", "--ir-size", "80x60", "--ir-rate", 9]


def frames_of(messages):
    return [(frame.stamp_ns, frame.meta, frame.data.tobytes()) for frame in messages]


def repeated(recording, folder):
    result = fusenode("process", recording, "-o", folder, "--as-recorded")
    assert (result.returncode, result.stderr) == (0, "")
    return frames_of(read(folder / recording.stem / "outputs.mcap", "fused/image"))


def test_a_live_run_is_repeated_bit_for_bit_skips_and_all(tmp_path):
    Calibration(np.array([[1.9, 0, 3], [0, 1.9, 2], [0, 0, 1]])).save(tmp_path / "rig.json")
    write_images(tmp_path, {"prior.png": texture(0)})
    files = ["--calibration", tmp_path / "rig.json", "--reference", tmp_path / "prior.png"]
    options = ["--record", tmp_path / "a.mcap", "--record-fused", "--duration", 4]
    with Node("run", *SIMULATED, *files, *options) as node:
        worker = node.running_parts()["fusion"]["pid"]
        os.kill(worker, signal.SIGSTOP)
        time.sleep(1)
        os.kill(worker, signal.SIGCONT)
        log = node.finish()
    assert "the free space lasts about" in log
    assert "lost 0 messages" in log
    for name in ("rig.json", "prior.png"):
        (tmp_path / name).unlink()
    live = read(tmp_path / "a.mcap", "fused/image")
    assert len(read(tmp_path / "a.mcap", "camera/image")) > len(live) > 40
    assert repeated(tmp_path / "a.mcap", tmp_path / "out") == frames_of(live)
    other = ["-o", tmp_path / "other", "--as-recorded", "--method", "average"]
    assert "fusion may differ" in fusenode("process", tmp_path / "a.mcap", *other).stderr


@pytest.mark.parametrize("codec", ["-f mjpeg", "-tune zerolatency -g 20 -f h264"])
def test_joining_a_running_node_keeps_its_cameras_packets(tmp_path, codec):
    camera = f"{program('ffmpeg')} -v error -re -f lavfi -i testsrc=s=640x480:r=25 {codec} -"
    (tmp_path / "rig.toml").write_text(
        f"camera.command = '{camera}'\nir = {{source = 'sim', size = '80x60', rate_hz = 9}}"
    )
    with Node("run", tmp_path / "rig.toml") as node, node.subscribe("fused/image") as frames:
        take(frames, 10)
        options = ["-o", tmp_path / "a.mcap", "--duration", 4]
        with Node("record", *options, endpoint=node.endpoint) as recorder:
            recorder.finish()
    assert (tmp_path / "a.mcap").stat().st_size < 5e6  # as pixels, 90 MB
    assert len(read(tmp_path / "a.mcap", "camera/image")) > 15


def test_recording_and_watching_a_running_node_change_none_of_its_results(tmp_path):
    """The repeat has no recorder or subscriber, and yet must give all the live results."""
    activity_model().save(tmp_path / "activity")
    (tmp_path / "things").mkdir()
    write_images(tmp_path / "things/b", {"0.png": thing(2)})
    write_images(tmp_path / "things/_background", {"0.png": clutter(5)})
    options = "-o", tmp_path / "b", "--backbone", "none"
    assert fusenode("train", "objects", tmp_path / "things", *options).returncode == 0
    scenes = {f"{n:02}.png": placed(clutter(), thing(2), 100 + n, 120) for n in range(20)}
    options = ["--camera", write_images(tmp_path / "scenes", scenes), "--camera-rate", 5, "--loop"]
    options += ["--mic", write_clip(tmp_path / "clip.mkv", "sweeping", 20, 3)]
    options += ["--model", tmp_path / "activity", "--model", tmp_path / "b"]
    with Node("run", *options, "--record", tmp_path / "a.mcap", "--record-fused") as node:
        with node.subscribe("activity/hypothesis") as activities:
            take(activities, 2)
        late = ["-o", tmp_path / "late.mcap", "--duration", 2, "--topic", "fused/variance"]
        with Node("record", *late, endpoint=node.endpoint) as recorder:
            recorder.finish()
        with node.subscribe("activity/hypothesis") as activities:
            take(activities, 2)
        node.press_ctrl_c()
        node.finish()
    assert read(tmp_path / "late.mcap", "fused/variance")
    whole = read(tmp_path / "a.mcap")
    for name in ("fusion", "objects", "activity"):
        fresh = [trace.data["fresh"] for trace in whole if trace.topic == topics.trace_of(name)]
        assert fresh == [True] + [False] * (len(fresh) - 1)
    assert repeated(tmp_path / "a.mcap", tmp_path) == frames_of(
        read(tmp_path / "a.mcap", "fused/image")
    )
    for topic in (topics.OBJECTS, topics.ACTIVITY):
        live = [each.data for each in whole if each.topic == topic]
        assert [each.data for each in read(tmp_path / "a/outputs.mcap", topic)] == live != []
    assert {each["id"] for each in live} == {each["id"] for each in live if each["final"]}
    result = fusenode("process", tmp_path / "late.mcap", "-o", tmp_path, "--as-recorded")
    assert "fusion may differ from the live run: the recording starts after" in result.stderr


def test_a_subscriber_of_the_variance_changes_no_fused_picture():
    def fused(is_watched):
        worker = FusionWorker([topics.CAMERA, topics.IR], None)
        for frame in (message for message in rig(30) if message.kind == "image"):
            worker.subscribed = [topics.VARIANCE] if is_watched(frame.seq) else []
            worker.update(frame, frame.stamp_ns)
            yield from frames_of(m for m in worker.poll(frame.stamp_ns) if m.topic == topics.FUSED)

    assert list(fused(lambda seq: 10 < seq < 20)) == list(fused(lambda seq: False)) != []


def test_after_kill_9_all_but_the_last_second_replays(tmp_path):
    with (
        Node("run", "--mic", "sim", "--record", tmp_path / "a.mcap") as node,
        node.subscribe("mic/audio") as blocks,
    ):
        recorder = node.running_parts()["recorder"]["pid"]
        last = until(blocks, lambda block: block.seq > 120)
        os.kill(recorder, signal.SIGKILL)
    with Node("replay", tmp_path / "a.mcap", "--rate", "max", "--wait-for", "mic/audio") as node:
        with node.subscribe("mic/audio") as blocks:
            replayed = list(blocks)
        node.finish()
    assert np.all(np.diff([block.stamp_ns for block in replayed]) == 20_000_000)
    assert last.stamp_ns - replayed[-1].stamp_ns < 1e9


def test_a_disk_that_refuses_pauses_the_recording_and_health_says_so(tmp_path):
    with (
        Node("run", *SIMULATED, "--record", tmp_path / "a.mcap") as node,
        node.subscribe("fused/image") as frames,
    ):
        recorder = node.running_parts()["recorder"]["pid"]
        eventually(lambda: sum(file.stat().st_size for file in tmp_path.iterdir()) > 1e6)
        resource.prlimit(recorder, resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        parts = node.parts_when(lambda parts: parts["recorder"]["state"] == "disk error")
        assert not parts["recorder"]["valid"]
        paused_ns = time.time_ns()
        until(frames, lambda frame: frame.stamp_ns > paused_ns)
        resource.prlimit(recorder, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        node.running_parts()
        node.press_ctrl_c()
        log = node.finish()
    assert re.search("pauses.*File too large.*the recording resumes", log, re.DOTALL)
    frames = read(tmp_path / "a.mcap", "camera/image")
    assert frames[0].stamp_ns < paused_ns < frames[-1].stamp_ns
    assert any(frame.missed for frame in frames)
    assert fusenode("process", tmp_path / "a.mcap", "-o", tmp_path / "out").returncode == 0


def test_ctrl_c_closes_the_file_and_secrets_stay_out_of_it(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import fusenode\nclass Upload(fusenode.Worker):\n    def __init__(self, **_): pass"
    )
    (tmp_path / "rig.toml").write_text(
        "mic.source = 'sim'\nrecord.path = 'night {time}.mcap'\n[workers.up]\nuse = 'mine:Upload'\n"
        "accessKey = 'hunter1'\nheaders = ['Authorization: Bearer hunter2']"
    )
    with Node("run", tmp_path / "rig.toml") as node:
        node.running_parts()
        node.press_ctrl_c()
        node.finish()
    (path,) = tmp_path.glob("night 20*.mcap")
    assert path.read_bytes().endswith(b"\x89MCAP0\r\n")
    assert b"mine:Upload" in path.read_bytes()
    assert b"hunter" not in path.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --mic sim --record old.mcap", "old.mcap exists"),
        ("run --mic old.mcap#/a --record old.mcap --overwrite", "is also a source"),
        ("record -o old.mcap", "old.mcap exists"),
        ("record -o new.mp4", "end it with .mcap"),
        ("record -o new.mcap --drop-oldest", "drop_oldest needs"),
        ("record -o new.mcap --compression zip", "'zip' is unknown"),
        ("record -o new.mcap", "no node answers"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, message):
    (tmp_path / "old.mcap").write_text("precious")
    assert message in error_of(*arguments.split(), cwd=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
