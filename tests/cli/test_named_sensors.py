"""Real nodes whose sensors and recognisers have names of their own."""

import json

import numpy as np
import pytest

from fusenode.recording.reader import own_recording
from fusenode.runtime.planning.launch_file import SHIPPED
from testbed.harness import Node, fusenode, texture, until, write_images, write_video

pytestmark = pytest.mark.slow

FRAMES = 6
RIG = f"""
[sensors]
day = {{kind = "camera", source = "day.mkv"}}
nir = {{kind = "camera", source = "nir.mkv"}}
heat = {{kind = "thermal", source = "heat.mkv"}}
range = {{kind = "depth", source = "range", intrinsics = [100, 100, 80, 60]}}
[recognizers]
near = {{model = "{SHIPPED}/demo/objects", inputs = "nir", max_angle_deg = 0}}
warm = {{model = "{SHIPPED}/demo/objects", inputs = "heat", max_angle_deg = 0}}
[fusion]
inputs = ["nir", "heat"]
align = false
"""
DEPTH_MM = texture(3).astype(np.uint16) * 9
COUNTS = texture(1).astype(np.uint16) * 20 + 27000


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    for name, picture in {"day": texture(2, (64, 48)), "nir": texture(1), "heat": COUNTS}.items():
        write_video(folder / f"{name}.mkv", [np.roll(picture, n, 1) for n in range(FRAMES)])
    write_images(folder / "range", {f"{n}.png": DEPTH_MM + n for n in range(FRAMES)})
    (folder / "rig.toml").write_text(RIG)
    result = fusenode("run", folder / "rig.toml", "--record", folder / "a.mcap")
    assert result.returncode == 0, result.stderr
    return folder / "a.mcap"


def test_every_sensor_and_recogniser_is_recorded(recorded):
    recording = own_recording(recorded)
    assert recording.node["sensors"] == ["nir/image", "heat/image"]
    assert recording.node["streams"].keys() == {"day", "nir", "heat", "range"}
    depth = next(recording.messages(["range/image"]))
    assert np.array_equal(depth.data, DEPTH_MM)
    assert depth.meta["intrinsics"] == [100, 100, 80, 60]
    assert np.array_equal(next(recording.messages(["heat/image"])).data, COUNTS)
    for name, topic in {"near": "nir/image", "warm": "heat/image"}.items():
        assert list(next(recording.messages([f"{name}/hypothesis"])).meta["inputs"]) == [topic]


def test_process_runs_the_recorded_recognisers_on_the_recorded_inputs(recorded, tmp_path):
    result = fusenode("process", recorded, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    lines = (tmp_path / "a" / "hypotheses.jsonl").read_text().splitlines()
    topics = sorted(json.loads(line)["topic"] for line in lines)
    assert topics == ["near/hypothesis"] * FRAMES + ["warm/hypothesis"] * FRAMES
    fused = list(own_recording(tmp_path / "a" / "outputs.mcap").messages(["fused/image"]))
    assert [list(each.meta["inputs"]) for each in fused] == [["nir/image", "heat/image"]] * FRAMES


def test_a_replay_can_fuse_and_align_other_sensors(recorded, tmp_path):
    (tmp_path / "other.toml").write_text("fusion.inputs = ['day', 'nir']")
    with (
        Node("replay", recorded, "--launch", tmp_path / "other.toml", "--loop") as node,
        node.subscribe("fused/image") as fused,
    ):
        image = until(fused, lambda image: len(image.meta["inputs"]) == 2)
        assert list(image.meta["inputs"]) == ["day/image", "nir/image"]
        assert image.data.shape[:2] == (48, 64)
        with node.subscribe("node/launch") as descriptions:
            parts = descriptions.receive(10).data["parts"]
    assert "nir/alignment" in {*parts["alignment"]["outputs"]} & {*parts["fusion"]["inputs"]}
