"""The bridge under ROS's interpreter, against a real rclpy node."""

import base64
import importlib.util
import json
import os
import subprocess
import threading
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import fusewire
from fusewire.bags.mcap import read_messages
from fusewire.ros.serial import deserialize, stamp_of
from testbed.alarm_folders import alarm
from testbed.harness import (
    START_S,
    Node,
    Process,
    error_of,
    eventually,
    fusenode,
    texture,
    until,
    write_images,
)
from testbed.needs import REPOSITORY

pytestmark = pytest.mark.slow

IMAGE, INFO = "sensor_msgs/Image", "sensor_msgs/CameraInfo"


class Bridge(Process):
    def __init__(self, python, endpoint, *arguments):
        super().__init__(
            [python, "-m", "fusewire", "bridge", "ros2", "--endpoint", endpoint, *arguments],
            env=os.environ | {"PYTHONPATH": str(REPOSITORY / "transports")},
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self):
        self.terminate()
        log = self.communicate(timeout=20)[1]
        assert self.returncode == 0, log
        assert "Traceback" not in log
        return log


class Peer(Process):
    def __init__(self, python, listen=None, send=()):
        script = Path(__file__).with_name("ros_peer.py")
        super().__init__([python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        with self.stdin:
            json.dump({"listen": list((listen or {}).items()), "send": send}, self.stdin)
        self.heard = defaultdict(list)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        for line in self.stdout:
            if line.endswith("\n"):
                topic, message = json.loads(line)
                self.heard[topic].append(message)

    def first(self, topic, condition=bool):
        return eventually(lambda: next(filter(condition, self.heard[topic]), None), START_S)


def image_fields(pixels, encoding, **more):
    height, width = pixels.shape[:2]
    data = base64.b64encode(pixels.tobytes()).decode()
    shape = {"height": height, "width": width, "step": pixels[0].nbytes}
    return {**shape, "encoding": encoding, "data": data, **more}


def stamp_ns(message):
    stamp = message.get("clock") or message["header"]["stamp"]
    return stamp["sec"] * 10**9 + stamp["nanosec"]


def test_ros_cameras_are_fused_in_a_name_space_under_simulated_time(ros_python, tmp_path):
    colour = np.dstack([texture(0), texture(0) // 2, texture(0) // 4])
    heat = (texture(1).astype(np.uint16) * 20 + 20_000).astype(">u2")
    k = [100.0, 0.0, 79.5, 0.0, 100.0, 59.5, 0.0, 0.0, 1.0]
    send = [
        (
            "/robot/eye/image_raw",
            IMAGE,
            image_fields(colour, "rgb8", frame_id="eye_optical"),
            False,
        ),
        ("/robot/eye/camera_info", INFO, {"width": 160, "height": 120, "k": k}, False),
        ("/boson/raw", IMAGE, image_fields(heat, "mono16", is_bigendian=1), True),
        ("/clock", "rosgraph_msgs/Clock", {}, True),
    ]
    listen = {
        "/picture": IMAGE,
        "/robot/fused/camera_info": INFO,
        "/diagnostics": "diagnostic_msgs/DiagnosticArray",
    }
    ros_arguments = "-r __ns:=/robot -r heat:=/boson/raw -r fused/image:=/picture -p ir:=heat"
    arguments = f"--camera eye/image_raw --ros-args {ros_arguments} -p use_sim_time:=true".split()
    with (
        Node("run", REPOSITORY / "launch" / "ros2.toml") as node,
        Bridge(ros_python, node.endpoint, *arguments) as bridge,
        Peer(ros_python, listen, send) as peer,
    ):
        fused = peer.first("/picture", lambda message: message["encoding"] == "bgr8")
        assert (fused["width"], fused["height"]) == (160, 120)
        assert fused["header"]["frame_id"] == "eye_optical"
        assert (stamp_ns(fused) - 1000 * 10**9) in range(0, 200 * 10**9, 40_000_000)
        assert peer.first("/robot/fused/camera_info", lambda info: info["k"][0])["k"] == k
        report = peer.first(
            "/diagnostics", lambda report: stamp_ns(report) and report["status"][0]["level"] == 0
        )
        assert report["status"][0]["name"] == "fusenode: fusion"
        assert 1000 <= stamp_ns(report) / 1e9 < 1200
        for topic, pixels in (("camera/image", colour[..., ::-1]), ("ir/image", heat)):
            with node.subscribe(topic) as frames:
                np.testing.assert_array_equal(frames.receive(START_S).data, pixels)
        log = bridge.finish()
        assert "/robot/eye/image_raw (sensor_msgs/msg/Image, best-effort)" in log
        assert "/boson/raw (sensor_msgs/msg/Image, reliable)" in log
        node.press_ctrl_c()
        node.finish()


def test_every_frame_hypothesis_and_tick_of_a_replay_arrives(ros_python, tmp_path, endpoint):
    kinds = {
        "fused/image": fusewire.Image,
        "speech/hypothesis": fusewire.Hypothesis,
        "rules/alarm": fusewire.Hypothesis,
        "node/clock": fusewire.State,
    }
    listen = {
        "/fused/image": IMAGE,
        "/fused/camera_info": INFO,
        "/speech/hypothesis": "std_msgs/String",
        "/rules/alarm": "std_msgs/String",
        "/clock": "rosgraph_msgs/Clock",
    }
    said = {"id": 1, "revision": 0, "final": True, "start_ns": 0, "end_ns": 1, "confidence": 0.5}
    said["text"] = "grüß dich"
    raised = alarm("intruder", 1, revision=0, final=False)
    with (
        fusewire.Publisher(kinds, endpoint=endpoint) as publisher,
        Bridge(ros_python, endpoint) as bridge,
        Peer(ros_python, listen) as peer,
    ):

        def publish(time_ns):
            publisher.publish(fusewire.State("node/clock", {}, time_ns))
            publisher.publish(fusewire.Image("fused/image", texture(time_ns), time_ns))
            publisher.publish(fusewire.Hypothesis("speech/hypothesis", said, time_ns))
            publisher.publish(fusewire.Hypothesis("rules/alarm", raised, time_ns))

        def has_arrived(time_ns):
            stamped = ("/fused/image", "/fused/camera_info", "/clock")
            return all(time_ns in map(stamp_ns, peer.heard[topic]) for topic in stamped)

        eventually(lambda: publish(1) or all(peer.heard[topic] for topic in listen), START_S)
        times_ns = [1_600_000_000 * 10**9 + step for step in range(30)]
        for time_ns in times_ns:
            publish(time_ns)
            eventually(lambda: has_arrived(time_ns), START_S)  # noqa: B023
        for topic in ("/fused/image", "/fused/camera_info", "/clock"):
            assert list(map(stamp_ns, peer.heard[topic][-30:])) == times_ns
        last = peer.heard["/fused/image"][-1]
        assert base64.b64decode(last["data"]) == texture(times_ns[-1]).tobytes()
        info = peer.heard["/fused/camera_info"][-1]
        assert (info["header"], info["width"], info["k"]) == (last["header"], 160, [0] * 9)
        assert json.loads(peer.heard["/speech/hypothesis"][-1]["data"]) == said
        assert json.loads(peer.heard["/rules/alarm"][-1]["data"]) == raised
        bridge.finish()


def test_a_replay_drives_the_clock_and_keeps_its_stamps_and_lens(ros_python, tmp_path):
    lens = {"camera_matrix": [[90, 0, 80], [0, 90, 60], [0, 0, 1]], "distortion": [0] * 5}
    rig, recording = tmp_path / "rig.json", tmp_path / "a.mcap"
    rig.write_text(json.dumps({"ir_to_visible": np.eye(3).tolist(), "visible_lens": lens}))
    folder = write_images(tmp_path / "in", {f"{n}.png": texture(n) for n in range(30)})
    assert not fusenode("run", "--camera", folder, "--record", recording).returncode
    recorded = {
        stamp_of(deserialize(entry.typename, entry.data))
        for entry in read_messages(recording, ["/camera/image"])
    }
    listen = {"/clock": "rosgraph_msgs/Clock", "/camera/camera_info": INFO}
    with (
        Node("replay", recording, "--wait-for", "camera/image") as node,
        Bridge(ros_python, node.endpoint, "--calibration", rig) as bridge,
        Peer(ros_python, listen) as peer,
    ):
        node.finish()
        assert (
            stamp_ns(peer.first("/camera/camera_info", lambda info: info["k"][0] == 90)) in recorded
        )
        assert abs(stamp_ns(peer.first("/clock")) - min(recorded)) < 2 * 10**9
        bridge.finish()


def test_a_topic_of_the_wrong_type_lists_the_right_ones(ros_python, tmp_path, endpoint):
    send = [
        ("/chatter", "std_msgs/String", {"data": "hello"}, True),
        ("/eye", IMAGE, image_fields(texture(0), "mono8"), True),
    ]
    with Peer(ros_python, {"/eye": IMAGE}, send) as peer:
        peer.first("/eye")
        with Bridge(ros_python, endpoint, "--camera", "/chatter") as bridge:
            log = bridge.communicate(timeout=START_S)[1]
    assert bridge.returncode == 1
    assert log.endswith("/chatter carries std_msgs/msg/String; choose from /eye\n")


def test_mistaken_names_get_one_line(ros_python, tmp_path, endpoint):
    for arguments, cause in (
        (["--camera", "my camera"], "not a ROS topic name"),
        (["--camera", "/fused/image"], "both read and written"),
        (["--ros-args", "--nonsense"], "ROS does not start"),
    ):
        with Bridge(ros_python, endpoint, *arguments) as bridge:
            (line,) = bridge.communicate(timeout=START_S)[1].splitlines()
        assert cause in line


@pytest.mark.skipif(bool(importlib.util.find_spec("rclpy")), reason="this Python has rclpy")
def test_without_rclpy_it_says_how_to_run_under_ros():
    assert "python3 -m fusewire bridge ros2" in error_of("bridge", "ros2")


def test_further_sensors_come_in_under_their_own_names(ros_python, tmp_path, endpoint):
    pixels = {"nir": texture(0), "tof": texture(1).astype("<u2") * 8}
    send = [
        ("/left/raw", IMAGE, image_fields(pixels["nir"], "mono8"), True),
        ("/right/raw", IMAGE, image_fields(pixels["tof"], "16UC1"), True),
    ]
    arguments = ["--sensor", "nir", "camera", "/left/raw", "--sensor", "tof", "depth", "/right/raw"]
    with Bridge(ros_python, endpoint, *arguments) as bridge, Peer(ros_python, send=send):
        for name, sent in pixels.items():
            with fusewire.Subscriber(f"{name}/image", endpoint=endpoint) as frames:
                np.testing.assert_array_equal(until(frames, bool).data, sent)
        bridge.finish()


@pytest.mark.parametrize(
    ("name", "kind", "remedy"), [("nir", "ir", "choose from camera"), ("ir", "thermal", "is taken")]
)
def test_a_wrong_further_sensor_gets_one_line(name, kind, remedy):
    assert remedy in error_of("bridge", "ros2", "--sensor", name, kind, "/raw")


def test_depth_comes_in_with_its_intrinsics_and_a_pose_goes_out(ros_python, tmp_path, endpoint):
    depth = texture(0).astype("<u2") * 8
    k = [100.0, 0.0, 79.5, 0.0, 101.0, 59.5, 0.0, 0.0, 1.0]
    send = [
        ("/kinect/raw", IMAGE, image_fields(depth, "16UC1", frame_id="optical"), True),
        ("/kinect/camera_info", INFO, {"width": 160, "height": 120, "k": k}, True),
    ]
    pose = [[0, -1, 0, 0.1], [1, 0, 0, 0.2], [0, 0, 1, 0.9], [0, 0, 0, 1]]
    seen = {"id": 1, "revision": 0, "final": True, "start_ns": 0, "end_ns": 1, "confidence": 0.5}
    seen["objects"] = [{"label": "cat", "score": 0.5, "pose": pose}]
    with (
        fusewire.Publisher({"objects/hypothesis": fusewire.Hypothesis}, endpoint=endpoint) as out,
        fusewire.Subscriber("depth/image", endpoint=endpoint) as frames,
        Bridge(ros_python, endpoint, "--depth", "/kinect/raw") as bridge,
        Peer(ros_python, {"/objects/pose": "geometry_msgs/PoseStamped"}, send) as peer,
    ):
        frame = until(frames, lambda message: "intrinsics" in message.meta)
        assert frame.meta["intrinsics"] == [100, 101, 79.5, 59.5]
        np.testing.assert_array_equal(frame.data, depth)
        found = fusewire.Hypothesis("objects/hypothesis", seen, 1, meta={"frame_id": "optical"})
        heard = eventually(lambda: out.publish(found) or peer.heard["/objects/pose"], START_S)[0]
        assert heard["header"]["frame_id"] == "optical"
        assert heard["pose"]["position"] == {"x": 0.1, "y": 0.2, "z": 0.9}
        assert heard["pose"]["orientation"]["z"] == pytest.approx(0.5**0.5)
        bridge.finish()
