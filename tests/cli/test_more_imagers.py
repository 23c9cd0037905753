"""Three and four imagers through `fuse`, a real node and its recordings."""

import json

import cv2
import numpy as np
import psutil
import pytest

from fusenode import Calibration, ImageFusion, Imager
from fusenode.recording.reader import own_recording
from fusenode.workers.alignment import AlignmentWorker
from testbed.harness import Node, error_of, fusenode, texture, until, write_images, write_video

pytestmark = pytest.mark.slow

SHIFTED = Calibration(np.array([[1.5, 0, 20], [0, 1.5, 10], [0, 0, 1]]))
PICTURES = {
    "camera": texture(0),
    "ir": texture(1, (64, 48)).astype(np.uint16) * 8 + 7000,
    "nir": texture(2, (80, 60)),
    "far": texture(3, (40, 30)),
}


def expected_still():
    more = [
        Imager("nir", calibration=SHIFTED, masks=((0, 0, 30, 20),)),
        Imager("far", thermal=True, palette="black-hot"),
    ]
    return ImageFusion(more=more).update(*PICTURES.values()).image


def succeed(*arguments, **options):
    result = fusenode(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_fuse_gives_each_input_its_kind_and_settings(tmp_path):
    write_images(tmp_path, {f"{name}.png": picture for name, picture in PICTURES.items()})
    SHIFTED.save(tmp_path / "nir.json")
    inputs = ["camera.png", "ir.png", "nir.png", "thermal:far.png"]
    options = ["--calibration-of=3=nir.json", "--mask-of=3=0,0,30,20", "--palette-of=4=black-hot"]
    log = succeed("fuse", *inputs, "-o", "out.png", "--no-align", *options, cwd=tmp_path)
    assert "taking ir.png as thermal too" in log
    assert "taking nir.png as a camera" in log
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out.png"), -1), expected_still())
    assert "at most 4" in error_of("fuse", *inputs, "ir.png", "-o", "out.png", cwd=tmp_path)


def test_a_quoted_pattern_alone_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_images(tmp_path, {"ir.png": PICTURES["ir"]})
    succeed("fuse", "~/i*.png", "-o", tmp_path / "out" / "a.png")


def test_a_second_camera_is_not_read_as_heat(tmp_path):
    spot = texture(2) // 16
    spot[40:80, 60:72] += 200
    write_images(tmp_path, {"a.png": texture(0), "b.png": spot})
    succeed("fuse", "a.png", "camera:b.png", "-o", "out.png", "--no-align", cwd=tmp_path)
    as_camera, as_heat = (
        ImageFusion(ir_is_thermal=is_thermal).update(texture(0), spot).image
        for is_thermal in (False, True)
    )
    assert not np.array_equal(as_camera, as_heat)
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out.png"), -1), as_camera)


def test_a_recording_holds_every_input_and_its_calibration(tmp_path):
    for name, picture in PICTURES.items():
        write_video(tmp_path / f"{name}.mkv", [picture] * 3)
    SHIFTED.save(tmp_path / "nir.json")
    (tmp_path / "rig.toml").write_text("""
        camera.source = "camera.mkv"
        ir.source = "ir.mkv"
        sensors.nir = {kind = "camera", source = "nir.mkv"}
        sensors.far = {kind = "thermal", source = "far.mkv"}
        [fusion]
        inputs = ["camera", "ir", "nir", "far"]
        align = false
        sensors.nir = {calibration = "nir.json", masks = ["0,0,30,20"]}
        sensors.far.palette = "black-hot"
    """)
    succeed("run", "rig.toml", "--record", "a.mcap", cwd=tmp_path)
    (tmp_path / "nir.json").unlink()
    succeed("process", "a.mcap", "-o", "out", cwd=tmp_path)
    fused = list(own_recording(tmp_path / "out/a/outputs.mcap").messages(["fused/image"]))
    topics = [f"{name}/image" for name in PICTURES]
    assert [list(each.meta["inputs"]) for each in fused] == [topics] * 3
    np.testing.assert_array_equal(fused[0].data, expected_still())
    with (
        Node("replay", tmp_path / "a.mcap", "--loop") as node,
        node.subscribe("fused/image") as frames,
    ):
        until(frames, lambda frame: list(frame.meta["inputs"]) == topics)


def test_a_live_node_goes_on_while_one_of_three_rates_stalls(tmp_path):
    (launch := tmp_path / "rig.toml").write_text("""
        state = "state"
        camera = {source = "sim", size = "160x120", rate_hz = 15}
        ir = {source = "sim", size = "80x60", rate_hz = 4}
        sensors.nir = {kind = "camera", source = "sim", size = "120x90", rate_hz = 10}
        fusion = {inputs = ["camera", "ir", "nir"], align = false}
    """)
    with Node("run", launch) as node, node.subscribe("fused/image") as frames:
        source = psutil.Process(node.running_parts()["nir"]["pid"])
        until(frames, lambda frame: len(frame.meta["inputs"]) == 3)
        source.suspend()
        without = until(frames, lambda frame: frame.meta["stalled"] == ["nir/image"])
        assert list(without.meta["inputs"]) == ["camera/image", "ir/image"]
        node.parts_when(lambda parts: "nir/image" in parts["fusion"]["status"]["stalled"])
        source.kill()
        until(frames, lambda frame: frame.stamp_ns > without.stamp_ns and not frame.meta["stalled"])
        node.terminate()
        node.finish()
    (file,) = tmp_path.glob("state/*-fusion.json")
    assert set(json.loads(file.read_text())["state"]["noise"]) == {"visible", "ir", "nir sensor"}


@pytest.mark.parametrize("has_first", [False, True])
def test_each_alignment_survives_a_restart(has_first):
    others = [{"name": "ir", "kind": "thermal"}, {"name": "nir", "kind": "camera"}]
    worker = AlignmentWorker(["camera/image", "ir/image", "nir/image"], others)
    state = {"revision": 3, "calibration": SHIFTED.to_dict()}
    learned = {**(state if has_first else {}), "more": [state]}
    worker.resume(learned)
    assert (worker.learned(), worker.status()["revision"]) == (learned, 3 + 3 * has_first)
    assert list(worker.outputs) == ["ir/alignment", "nir/alignment"]
