import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest

import fusenode
from fusenode.capture.scene import Scene
from testbed.file_pairs import read_pairs
from testbed.harness import (
    Node,
    Process,
    error_of,
    numbered_frames,
    texture,
    until,
    write_images,
    write_video,
)
from testbed.needs import REPOSITORY, program, shared_data

pytestmark = pytest.mark.slow

WAIT = ["--wait-for", "fused/image"]


def test_a_subscriber_gets_the_frames_that_python_fuses_from_real_footage():
    clip = shared_data("visible-ir/m3svd-stairs")
    visible, ir = clip / "visible.mp4", clip / "ir.mp4"
    with (
        Node("run", "--camera", visible, "--ir", ir, *WAIT) as node,
        node.subscribe("fused/image") as live,
    ):
        frames = list(live)
        assert f"{frames[-1].seq + 1} fused/image, 151 camera/image" in node.finish()
    numbers = [frame.meta["inputs"]["camera/image"] for frame in frames]
    assert numbers[-1] == 150  # A busy machine may skip some before it.
    steps_ns = np.diff([frame.stamp_ns for frame in frames])
    assert steps_ns == pytest.approx(np.diff(numbers) * 1e9 / 30, abs=2)
    pairs, fusion = list(read_pairs(str(visible), str(ir))), fusenode.ImageFusion()
    for seq, frame in enumerate(frames):  # the header says all that timing decided
        if frame.seq != seq:
            break
        used, age_s = frame.meta["inputs"], abs(frame.meta["skew_ns"] or 0) / 1e9
        ir_frame = None if frame.meta["stalled"] else pairs[used["ir/image"]].ir
        result = fusion.update(pairs[used["camera/image"]].visible, ir_frame, ir_age_s=age_s)
        np.testing.assert_array_equal(frame.data, result.image)


def test_slow_raw_ir_gives_the_cameras_rate_and_a_variance(tmp_path):
    camera = write_video(tmp_path / "camera.mkv", [texture(0, (161, 121))] * 60)
    counts = {f"{n}.png": texture(0, (80, 60)).astype(np.uint16) * 8 + 7000 + n for n in range(18)}
    ir = ["--ir", write_images(tmp_path / "ir", counts), "--ir-rate", 9]
    with (
        Node("run", "--camera", camera, *ir, *WAIT, "--output-size", "100x75") as node,
        node.subscribe("fused/image", "fused/variance", "ir/image") as live,
    ):
        messages = list(live)
        node.finish()
    fused, variance, raw = (
        [message for message in messages if message.topic == topic]
        for topic in ("fused/image", "fused/variance", "ir/image")
    )
    assert [frame.stamp_ns for frame in variance] == [frame.stamp_ns for frame in fused]
    assert (len(fused), fused[0].data.shape, variance[0].data.shape) == (60, (75, 100), (75, 100))
    assert all(not frame.meta["stalled"] for frame in fused)
    np.testing.assert_array_equal([frame.data for frame in raw], list(counts.values()))


def test_one_file_feeds_camera_and_microphone_in_step_as_it_loops(tmp_path):
    frames, sound = numbered_frames(10), np.zeros((4000, 1), np.int16)
    sound[1600] = 9000  # at the moment of frame 4
    clip = write_video(tmp_path / "clap.mkv", frames, 20, sound=sound)
    with (
        Node("run", "--camera", clip, "--mic", clip, "--loop", "--duration", 1.5) as node,
        node.subscribe("camera/image", "mic/audio") as live,
    ):
        messages = list(live)
        node.finish()
    seen = [m.stamp_ns for m in messages if m.kind == "image" and m.data[0, 0] == 4]
    heard = [
        m.stamp_ns + int(m.data.argmax()) * 125_000
        for m in messages
        if m.kind == "audio" and m.data.any()
    ]
    assert seen == heard
    assert np.diff(seen).tolist() == [500_000_000] * 2


def test_an_unaligned_rig_aligns_itself(tmp_path):
    scene = Scene()
    narrow = cv2.resize(scene.ir(0)[60:420, 120:600], (320, 240), interpolation=cv2.INTER_AREA)
    write_images(tmp_path, {"visible.png": scene.truth(0).visible, "ir.png": narrow})
    stills = ["--camera", tmp_path / "visible.png", "--ir", tmp_path / "ir.png", "--loop"]
    with Node("run", *stills) as node, node.subscribe("fused/image", "ir/alignment") as live:
        found = until(live, lambda message: message.topic == "ir/alignment").data["calibration"]
        until(live, lambda message: message.meta.get("alignment_revision"))
    centre = fusenode.Calibration.from_dict(found).to_visible([[160, 120]])
    assert centre[0] == pytest.approx([360, 240], abs=5)


def test_a_file_that_breaks_midway_fails_the_run_but_not_the_other_sensor(tmp_path):
    camera = write_video(tmp_path / "camera.mkv", [texture(0)] * 30)
    ir = write_images(tmp_path / "ir", {"1.png": texture(1), "2.png": texture(1)})
    (ir / "3.png").write_text("damaged")
    with Node("run", "--camera", camera, "--ir", ir) as node, node.subscribe("fused/image") as live:
        assert len(list(live)) == 30
        assert "3.png is damaged" in node.finish(status=1)


def test_a_client_in_another_language_gets_every_frame(tmp_path):
    client = shutil.copytree(REPOSITORY / "examples/node-client", tmp_path / "client")
    subprocess.run([program("npm"), "install", "--silent", "--no-audit"], cwd=client, check=True)
    counts = [np.full((48, 64), 9000 + n, np.uint16) for n in range(20)]
    clip = write_video(tmp_path / "ir.mkv", counts)
    with Node("run", "--ir", clip, "--wait-for", "ir/image") as node:
        command = [program("node"), "subscribe.js", "ir/image", node.endpoint]
        with Process(command, cwd=client, stdout=subprocess.PIPE) as reader:
            lines = [json.loads(line) for line in reader.communicate(timeout=90)[0].splitlines()]
    assert [(line["seq"], line["mean"]) for line in lines] == [(n, 9000 + n) for n in range(20)]
    assert int(lines[3]["stamp_ns"]) - int(lines[0]["stamp_ns"]) == 100_000_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to run"),
        ("nope.toml", "there is no launch file nope.toml; give a path, or demo"),
        ("--camera missing.mp4", "missing.mp4 does not exist"),
        ("--camera notes.txt", "camera: cannot read"),
        ("--camera caf\udce9.mp4", "caf\\udce9.mp4 is not UTF-8; rename it"),
        ("--camera 97", "camera: there is no camera or file '97'"),
        ("--camera .", "holds no images"),
        ("--mic .", "hold no sound"),
        ("--camera sim --camera-exposure 5", "the simulator has no option 'exposure_ms'"),
        ("--camera sim --method best", "'best' is unknown"),
        ("--camera sim --calibration notes.txt", "notes.txt"),
        ("--camera sim --duration 0", "duration_s"),
        ("--mic sim --wait-for fused/image", "cannot wait for fused/image; choose from mic/audio"),
        ("--mic sim --endpoint 7600", "is not an endpoint"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("not media")
    (tmp_path / "caf\udce9.mp4").touch()  # named in Latin-1
    assert message in error_of("run", *arguments.split(), cwd=tmp_path)
