"""There is no Video4Linux device to test with, so a model of a driver stands in for one."""

import itertools
import logging
import time

import cv2
import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.devices.camera import Camera
from tests.capture.devices.kernel import LEPTON, WEBCAM, Kernel, fourcc


class Driver:
    """Grants at most 1280x720 and 30 Hz, and fails after three frames."""

    def __init__(self, device, backend):
        self.properties = {
            cv2.CAP_PROP_FOURCC: fourcc("YUYV"),
            cv2.CAP_PROP_FRAME_WIDTH: 160,
            cv2.CAP_PROP_FRAME_HEIGHT: 122,
            cv2.CAP_PROP_FPS: 30,
            cv2.CAP_PROP_CONVERT_RGB: 1,
        }
        self.frames_left = 3

    def isOpened(self):
        return True

    def set(self, key, value):
        limits = {cv2.CAP_PROP_FRAME_WIDTH: 1280, cv2.CAP_PROP_FRAME_HEIGHT: 720}
        self.properties[key] = min(value, (limits | {cv2.CAP_PROP_FPS: 30}).get(key, value))

    def get(self, key):
        if key == cv2.CAP_PROP_POS_MSEC:
            return time.monotonic() * 1000 - 200
        return float(self.properties.get(key, 0))

    def grab(self):
        self.frames_left -= 1
        return self.frames_left >= 0

    def retrieve(self):
        shape = [
            self.properties[key] for key in (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
        ]
        raw = not self.get(cv2.CAP_PROP_CONVERT_RGB) and self.get(cv2.CAP_PROP_FOURCC) == fourcc(
            "Y16 "
        )
        if self.get(cv2.CAP_PROP_FOURCC) == fourcc("MJPG") and not self.get(
            cv2.CAP_PROP_CONVERT_RGB
        ):
            jpeg = cv2.imencode(".jpg", np.full((*shape, 3), 99, np.uint8))[1].reshape(1, -1)
            return True, jpeg[:, :20] if self.frames_left == 1 else jpeg
        if self.get(cv2.CAP_PROP_FOURCC) == fourcc("Z16 "):
            assert not self.get(cv2.CAP_PROP_CONVERT_RGB)
            return True, np.full(shape, 1500, "<u2").view(np.uint8).reshape(1, -1)
        if not raw:
            return True, np.zeros((*shape, 3), np.uint8)
        counts = np.tile(np.arange(29315, 29315 + shape[1], dtype=np.uint16), (shape[0], 1))
        counts[120:] = 0  # telemetry
        return True, counts


@pytest.fixture(autouse=True)
def kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Driver)
    kernel = Kernel(tmp_path, monkeypatch)
    kernel.plug(0, WEBCAM)
    kernel.plug(2, LEPTON)
    kernel.plug(4, WEBCAM._replace(name="Other Webcam"))
    return kernel


def test_what_was_granted_is_reported(caplog):
    caplog.set_level(logging.INFO)
    webcam = Camera("camera/image", "c920", size=[1920, 1080], rate_hz=60, exposure_ms=12.5)
    granted = {"format": "MJPG", "size": (1280, 720), "rate_hz": 30, "exposure_ms": 12.5}
    assert webcam.status() == {**granted, "profile": None}
    assert "asked for size (1920, 1080), but got (1280, 720)" in caplog.text
    assert "asked for rate_hz 60, but got 30" in caplog.text
    assert "asked for exposure" not in caplog.text


def test_frames_carry_the_drivers_stamp_and_an_unplugged_camera_raises():
    frames = Camera("camera/image", "0").read(Clock())
    for image in itertools.islice(frames, 3):
        assert time.monotonic_ns() - image.stamp_ns >= 200_000_000
    with pytest.raises(InputError, match="sends no frames"):
        next(frames)


def test_a_cameras_jpeg_is_offered_as_it_came_and_a_broken_one_gives_no_picture():
    messages = Camera("camera/image", "0", format="mjpg").read(Clock())
    image, packet, *rest = itertools.islice(messages, 5)
    assert (image.data == 99).all()
    assert (packet.stamp_ns, packet.data[:2].tobytes()) == (image.stamp_ns, b"\xff\xd8")
    assert [message.kind for message in rest] == ["packet", "image", "packet"]


def test_a_lepton_is_recognised_and_read_raw():
    image = next(Camera("heat/image", "2", kind="thermal").read(Clock()))
    assert (image.encoding, image.data.shape) == ("mono16", (120, 160))
    assert image.celsius()[0, 0] == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize(("source", "problem"), [("webcam", "several"), ("7", "no camera")])
def test_a_wrong_name_lists_the_cameras(source, problem):
    with pytest.raises(InputError, match=rf"{problem}.*video0 \(HD Webcam C920\), \S*video2"):
        Camera("camera/image", source)


def test_a_depth_camera_is_asked_for_z16():
    image = next(Camera("range/image", "0", size=(64, 48), kind="depth").read(Clock()))
    np.testing.assert_array_equal(image.data, np.full((48, 64), 1500, np.uint16), strict=True)
