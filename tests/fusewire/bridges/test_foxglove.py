"""The bridge against a WebSocket client that speaks Foxglove's protocol."""

import json
import socket
import struct
import subprocess
from collections import defaultdict, deque
from contextlib import contextmanager

import cv2
import numpy as np
import psutil
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import fusewire
from testbed.alarm_folders import alarm
from testbed.harness import (
    FUSENODE,
    START_S,
    Node,
    Process,
    error_of,
    eventually,
    python_command,
    texture,
)
from tests.users import STRANGER, sockets_of_stranger

pytestmark = pytest.mark.slow


@contextmanager
def bridge(endpoint, *arguments):
    command = [FUSENODE, "bridge", "foxglove", "--endpoint", endpoint, "--port", "0", *arguments]
    with Process(command, stdout=subprocess.PIPE, text=True) as process:
        process.url = process.stdout.readline().strip()
        yield process
        process.terminate()
        assert process.wait(20) == 0


def open_socket(url, origin=None, max_queue=None):
    limits = {"max_size": None, "max_queue": max_queue}
    return connect(url, subprotocols=["foxglove.sdk.v1"], origin=origin, proxy=None, **limits)


class Client:
    """Decodes with the schemas that the server sends, as Foxglove does."""

    def __init__(self, websocket):
        self._websocket, self.channels = websocket, {}
        self._frames = defaultdict(deque)
        self._types = get_typestore(Stores.EMPTY)

    def subscribe(self, topic):
        while topic not in self.channels:
            self._receive()
        channel = self.channels[topic]
        assert (channel["encoding"], channel["schemaEncoding"]) == ("cdr", "ros2msg")
        self._types.register(get_types_from_msg(channel["schema"], channel["schemaName"]))
        wish = {"id": channel["id"], "channelId": channel["id"]}
        self._websocket.send(json.dumps({"op": "subscribe", "subscriptions": [wish]}))

    def wait_until_subscribed(self, endpoint):
        """The bridge handles requests in order, and reads pictures only for a subscriber."""
        with fusewire.Publisher({"probe/image": fusewire.Image}, endpoint=endpoint) as probe:
            self.subscribe("/probe/image")
            eventually(lambda: probe.subscriber_count("probe/image"), START_S)

    def next_on(self, topic):
        channel = self.channels[topic]
        while not (waiting := self._frames[channel["id"]]):
            self._receive()
        return self._types.deserialize_cdr(waiting.popleft()[13:], channel["schemaName"])

    def _receive(self):
        frame = self._websocket.recv(START_S)
        if isinstance(frame, bytes):
            opcode, subscription_id = struct.unpack_from("<BI", frame)
            assert opcode == 1
            self._frames[subscription_id].append(frame)
        elif (note := json.loads(frame))["op"] == "advertise":
            self.channels |= {channel["topic"]: channel for channel in note["channels"]}


def test_a_client_gets_the_pictures_that_it_asks_for(endpoint):
    picture = np.dstack([texture(0, (1920, 1080))] * 3)
    kinds = {"fused/image": fusewire.Image, "fused/variance": fusewire.Image}
    with fusewire.Publisher(kinds, endpoint=endpoint) as publisher, bridge(endpoint) as server:
        with open_socket(server.url, "https://app.foxglove.dev") as websocket:
            client = Client(websocket)
            for topic in ("/fused/image/compressed", "/fused/image"):
                client.subscribe(topic)
            eventually(lambda: publisher.subscriber_count("fused/image"))
            client.wait_until_subscribed(endpoint)
            meta = {"frame_id": "eye"}
            publisher.publish(fusewire.Image("fused/image", picture, 7 * 10**9 + 5, meta=meta))
            raw = client.next_on("/fused/image")
            assert (raw.header.stamp.sec, raw.header.stamp.nanosec, raw.header.frame_id) == (
                7,
                5,
                "eye",
            )
            np.testing.assert_array_equal(raw.data.reshape(picture.shape), picture)
            jpeg = client.next_on("/fused/image/compressed")
            assert cv2.PSNR(cv2.imdecode(jpeg.data, cv2.IMREAD_COLOR), picture) > 40
            assert not publisher.subscriber_count("fused/variance")
        eventually(lambda: not publisher.subscriber_count("fused/image"))


def test_a_client_gets_sound_that_foxglove_can_play(endpoint):
    block = fusewire.Audio("mic/audio", np.array([[0.5, -2.0]], np.float32), 1, 16_000)
    with (
        fusewire.Publisher({"mic/audio": fusewire.Audio}, endpoint=endpoint) as publisher,
        bridge(endpoint) as server,
        open_socket(server.url) as websocket,
    ):
        client = Client(websocket)
        client.subscribe("/mic/audio")
        eventually(lambda: publisher.subscriber_count("mic/audio"))
        client.wait_until_subscribed(endpoint)
        publisher.publish(block)
        heard = client.next_on("/mic/audio")
    assert (heard.format, heard.sample_rate, heard.number_of_channels) == ("pcm-s16", 16_000, 2)
    assert heard.data.view("<i2").tolist() == [16_384, -32_768]


def test_a_client_gets_both_revisions_of_an_alarm(endpoint):
    end = alarm("Hoftür", 10**9)
    sent = [end | {"revision": 0, "final": False}, end]
    with (
        fusewire.Publisher({"rules/alarm": fusewire.Hypothesis}, endpoint=endpoint) as publisher,
        bridge(endpoint) as server,
        open_socket(server.url) as websocket,
    ):
        client = Client(websocket)
        client.subscribe("/rules/alarm")
        client.wait_until_subscribed(endpoint)
        eventually(lambda: publisher.subscriber_count("rules/alarm") == 2)  # and the gateway
        for each in sent:
            publisher.publish(fusewire.Hypothesis("rules/alarm", each, each["end_ns"]))
        assert [json.loads(client.next_on("/rules/alarm").data) for _ in sent] == sent


def test_camera_info_has_the_lens_that_the_node_was_launched_with(tmp_path):
    lens = {"camera_matrix": [[90, 0, 80], [0, 90, 60], [0, 0, 1]], "distortion": [0] * 5}
    rig = tmp_path / "rig.json"
    rig.write_text(json.dumps({"ir_to_visible": np.eye(3).tolist(), "visible_lens": lens}))
    with (
        Node("run", "--camera", "sim", "--calibration", rig) as node,
        bridge(node.endpoint) as server,
        open_socket(server.url) as websocket,
    ):
        node.running_parts()
        client = Client(websocket)
        client.subscribe("/fused/camera_info")
        eventually(lambda: client.next_on("/fused/camera_info").k[0] == 90)
        node.press_ctrl_c()
        node.finish()


def test_named_sensors_and_recognisers_follow_the_description(endpoint):
    kinds = {"node/launch": fusewire.State, "tools/hypothesis": fusewire.Hypothesis}
    kinds |= {"nir/image": fusewire.Image, "range/image": fusewire.Image}
    description = {
        "streams": {
            "nir": {"kind": "camera", "topic": "nir/image"},
            "range": {"kind": "depth", "topic": "range/image"},
        },
        "recognizers": {
            "tools": {"kind": "objects", "topic": "tools/hypothesis", "inputs": ["nir/image"]}
        },
    }
    seen = {"id": 1, "revision": 0, "final": True, "start_ns": 0, "end_ns": 1, "confidence": 1}
    seen["objects"] = [{"label": "saw", "score": 0.5}]
    with (
        fusewire.Publisher(kinds, endpoint=endpoint) as publisher,
        bridge(endpoint) as server,
        open_socket(server.url) as websocket,
    ):
        client = Client(websocket)
        eventually(lambda: publisher.subscriber_count("node/launch"), START_S)
        publisher.publish(fusewire.State("node/launch", description, 1))
        client.subscribe("/tools/detections")
        client.subscribe("/range/image")
        client.wait_until_subscribed(endpoint)
        eventually(lambda: publisher.subscriber_count("range/image"))
        eventually(lambda: publisher.subscriber_count("tools/hypothesis") == 2)  # and the gateway
        publisher.publish(fusewire.Hypothesis("tools/hypothesis", seen, 1))
        found = client.next_on("/tools/detections")
        assert found.header.frame_id == "nir"
        assert found.detections[0].results[0].hypothesis.class_id == "saw"

        assert not [topic for topic in client.channels if topic.endswith("camera_info")]
        meta = {"intrinsics": [90, 90, 2, 2]}
        publisher.publish(fusewire.Image("range/image", np.ones((4, 4), "u2"), 1, meta=meta))
        client.subscribe("/range/camera_info")
        assert "/nir/camera_info" not in client.channels


def test_other_web_pages_are_refused_unless_allowed(endpoint):
    with bridge(endpoint, "--allow-origin", "http://Localhost:8080/") as server:
        for origin in ("https://example.com", "null", "https://app.foxglove.dev.example.com"):
            with pytest.raises(InvalidStatus, match="403"):
                open_socket(server.url, origin)
        for origin in (None, "file://", "http://localhost:8080"):
            with open_socket(server.url, origin) as websocket:
                assert json.loads(websocket.recv(20))["op"] == "serverInfo"
        sockets = psutil.Process(server.pid).net_connections()
        listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
        assert [f"ws://{ip}:{port}" for ip, port in listening] == [server.url]


def test_a_taken_port_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in error_of("bridge", "foxglove", "--port", taken.getsockname()[1])


def test_without_its_extra_it_gives_the_install_command():
    script = """
        import sys
        sys.modules["websockets"] = None
        from fusewire.__main__ import main
        main()
    """
    command = python_command(script, "bridge", "foxglove")
    assert "pip install" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_network_is_served_only_when_the_user_insists():
    assert "give --insecure" in error_of("bridge", "foxglove", "--host", "0.0.0.0")


def test_another_user_is_refused_unless_allowed(endpoint):
    def open_as_stranger(url):
        with sockets_of_stranger():
            end = socket.socket()
        end.connect(("127.0.0.1", int(url.rpartition(":")[2])))
        return connect(url, sock=end, subprotocols=["foxglove.websocket.v1"], proxy=None)

    with bridge(endpoint) as server, pytest.raises(InvalidStatus, match="403"):
        open_as_stranger(server.url)
    with bridge(endpoint, "--allow-user", STRANGER) as server, open_as_stranger(server.url) as end:
        assert json.loads(end.recv(20))["op"] == "serverInfo"


def test_a_stalled_client_loses_pictures_but_no_event(endpoint):
    kinds = {"fused/image": fusewire.Image, "a/event": fusewire.Event}
    picture = np.zeros((1000, 1000), np.uint8)
    with (
        fusewire.Publisher(kinds, endpoint=endpoint) as publisher,
        bridge(endpoint) as server,
        open_socket(server.url, max_queue=1) as websocket,
    ):
        client = Client(websocket)
        client.subscribe("/a/event")
        client.subscribe("/fused/image")
        client.wait_until_subscribed(endpoint)
        eventually(lambda: all(map(publisher.subscriber_count, kinds)))
        for number in range(200):
            publisher.publish(fusewire.Image("fused/image", picture, number))
            publisher.publish(fusewire.Event("a/event", {"number": number}, number))
        events = [json.loads(client.next_on("/a/event").data) for _ in range(200)]
        websocket.socket.shutdown(socket.SHUT_RDWR)
    assert [event["number"] for event in events] == list(range(200))
