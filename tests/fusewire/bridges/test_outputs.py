import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from fusenode.imaging.calibration import Calibration, Lens
from fusewire import Health, Hypothesis, Image, State, WireError
from fusewire.bridges.outputs import outputs_of
from fusewire.bridges.sensors import Sensors
from fusewire.ros import types
from fusewire.ros.serial import serialize

ROS = get_typestore(Stores.ROS2_HUMBLE)
ROS.register(get_types_from_msg(types.schema(types.DETECTIONS), types.DETECTIONS))
ENVELOPE = {"id": 1, "revision": 0, "final": True, "start_ns": 0, "end_ns": 1, "confidence": 1}
LENS = Lens(np.array([[500, 0, 330], [0, 510, 235], [0, 0, 1]]), [0.1, 0.01, 0, 0], size=(640, 480))


def outside(name, message, rig=None):
    sensors = rig or Sensors()
    sensors.observe(message)
    (output,) = (o for o in outputs_of(message.topic, message.kind, sensors) if o.name == name)
    return ROS.deserialize_cdr(serialize(output.typename, output.convert(message)), output.typename)


def detection_of(**item):
    seen = {**ENVELOPE, "objects": [{"label": "mug", "score": 0.75, **item}]}
    return outside("objects/detections", Hypothesis("objects/hypothesis", seen, 5)).detections[0]


def test_only_accepted_commands_reach_the_command_topic():
    _, output = outputs_of("speech/hypothesis", Hypothesis.kind, Sensors())
    said = {**ENVELOPE, "text": "bay three", "intent": "go", "slots": {"bay": 3}}
    for other in ({"final": False}, {"text": ""}):
        assert output.convert(Hypothesis("speech/hypothesis", said | other, 5)) is None
    sent = outside("speech/command", Hypothesis("speech/hypothesis", said, 5))
    assert json.loads(sent.data) == said


def test_a_box_is_given_by_its_centre():
    found = detection_of(box=[10, 20, 30, 40], track=0)
    centre, guess = found.bbox.center.position, found.results[0].hypothesis
    assert (centre.x, centre.y, found.bbox.size_x, found.bbox.size_y) == (25, 40, 30, 40)
    assert (guess.class_id, guess.score, found.id) == ("mug", 0.75, "0")
    assert (found.header.frame_id, found.header.stamp.nanosec) == ("camera", 5)


@given(st.tuples(*[st.floats(-4, 4)] * 3))
def test_a_pose_keeps_its_rotation(turn):
    pose, angle = np.eye(4), np.linalg.norm(turn)
    pose[:3] = np.c_[cv2.Rodrigues(np.array(turn))[0], [1, 2, 3]]
    found = detection_of(pose=pose.tolist()).results[0].pose.pose
    expected = [*np.multiply(turn, np.sinc(angle / 2 / np.pi) / 2), np.cos(angle / 2)]
    assert abs(np.dot([getattr(found.orientation, a) for a in "xyzw"], expected)) == pytest.approx(
        1
    )
    assert (found.position.x, found.position.y, found.position.z) == (1, 2, 3)


def test_camera_info_has_the_calibrations_lens_at_the_pictures_size(tmp_path):
    Calibration(np.eye(3), visible_lens=LENS).save(tmp_path / "rig.json")
    rig, pixels = Sensors(tmp_path / "rig.json"), np.zeros((240, 320), np.uint8)
    info = outside("fused/camera_info", Image("fused/image", pixels, 1), rig)
    np.testing.assert_allclose(info.k.reshape(3, 3), LENS.resized((320, 240)).camera_matrix)
    np.testing.assert_allclose(info.p.reshape(3, 4)[:, :3], info.k.reshape(3, 3))
    assert (info.distortion_model, info.d.tolist()) == ("plumb_bob", [0.1, 0.01, 0, 0, 0])
    assert not outside("ir/camera_info", Image("ir/image", pixels, 1), rig).k.any()


def test_lenses_and_frames_follow_the_names_in_the_description(tmp_path):
    Calibration(np.eye(3), visible_lens=LENS).save(tmp_path / "rig.json")
    sensors, pixels = Sensors(tmp_path / "rig.json"), np.zeros((480, 640), np.uint16)
    kinds = {"camera": "camera", "front": "camera", "heat": "thermal", "range": "depth"}
    streams = {name: {"kind": kind, "topic": f"{name}/image"} for name, kind in kinds.items()}
    sensors.follow({"streams": streams, "launch": {"fusion": {"inputs": ["front", "heat"]}}})

    def frame_and_focal_length(name, **meta):
        info = outside(f"{name}/camera_info", Image(f"{name}/image", pixels, 1, meta=meta), sensors)
        return info.header.frame_id, info.k[0]

    assert frame_and_focal_length("fused") == frame_and_focal_length("front") == ("front", 500)
    assert frame_and_focal_length("camera") == ("camera", 0)
    assert frame_and_focal_length("range", intrinsics=[300, 300, 320, 240]) == ("range", 300)
    lens = {"camera_matrix": [[90, 0, 80], [0, 90, 60], [0, 0, 1]], "distortion": []}
    sensors.observe(State("heat/alignment", {"calibration": {"ir_lens": lens}}, 1))
    assert frame_and_focal_length("heat") == ("heat", 90)


@pytest.mark.parametrize("content", ["", "[]", "{}", json.dumps({"ir_to_visible": [1]})])
def test_a_file_that_is_no_calibration_is_refused(tmp_path, content):
    (tmp_path / "rig.json").write_text(content)
    with pytest.raises(WireError, match="fusenode calibrate"):
        Sensors(tmp_path / "rig.json")


@pytest.mark.parametrize(
    ("changes", "level", "text"),
    [
        ({}, 0, "running"),
        ({"freq_ok": False}, 1, "stalled or skipping"),
        ({"valid": False}, 1, "rejecting its input"),
        ({"alive": False}, 2, "not answering"),
        ({"alive": False, "phase": "restarting", "error": "unplugged"}, 2, "restarting: unplugged"),
        ({"alive": False, "phase": "finished"}, 0, "finished"),
    ],
)
def test_health_becomes_diagnostic_levels(changes, level, text):
    part = {
        **dict.fromkeys(["alive", "freq_ok", "valid"], True),
        **dict.fromkeys(["skipped", "rejected", "restarts"], 0),
        **{"phase": "running", "error": None, "status": {}, "topics": {"a/b": {"rate_hz": 9.0}}},
    }
    report = Health("node/health", {"parts": {"ir": part | changes}}, 1)
    (status,) = outside("/diagnostics", report).status
    assert (status.name, status.level, status.message) == ("fusenode: ir", level, text)
    assert {pair.key: pair.value for pair in status.values}["a/b rate_hz"] == "9.0"
