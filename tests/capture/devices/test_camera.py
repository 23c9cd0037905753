"""Against a model of the driver, which can send what a real one sends only when things go wrong."""

import itertools
import logging
import time

import av
import cv2
import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.devices import camera, videodev
from fusenode.capture.devices.camera import Camera
from fusenode.capture.devices.videodev import BUF_FLAG_ERROR, CID_EXPOSURE_AUTO
from testbed.harness import Node, take
from testbed.needs import REPOSITORY
from tests.capture.devices.kernel import (
    AGE_NS,
    APERTURE_PRIORITY,
    LEPTON,
    MANUAL,
    MULTI_PLANAR,
    WEBCAM,
    Kernel,
    Model,
)

SIZE = 64, 48
BLACK_YUYV = bytes([16, 128]) * 640 * 480
COLOURS = np.kron(
    np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), np.ones((16, 16, 1), np.uint8)
)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    return Kernel(tmp_path, monkeypatch)


def offering(*formats, size=SIZE):
    return Model("Camera", "1:2", {format: {size: [30]} for format in formats})


def first_image(**options):
    return next(Camera("a/image", "0", **options).read(Clock()))


def lepton_frame(count):
    counts = np.tile(np.arange(count, count + 160, dtype="<u2"), (122, 1))
    counts[120:] = 0  # telemetry
    return counts.tobytes()


def padded_planes(layout, padding, **conversion):
    """COLOURS as FFmpeg encodes them. Each plane's padding is in proportion to its rows' length."""
    frame = av.VideoFrame.from_ndarray(COLOURS, "bgr24").reformat(format=layout, **conversion)
    first_row_bytes = {"rgb24": 192, "bgr0": 256}.get(layout, 64 if frame.planes[1:] else 128)
    for plane in frame.planes:
        row_bytes = plane.width if len(frame.planes) == 3 else first_row_bytes
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, :row_bytes]
        yield np.pad(rows, ((0, 0), (0, padding * row_bytes // first_row_bytes)))


def assert_shows_colours(image, tolerance=3):
    difference = image.data[8::16, 8::16].astype(int) - COLOURS[8::16, 8::16]
    assert image.data.shape == COLOURS.shape
    assert np.abs(difference).max() <= tolerance


def test_what_was_granted_is_reported(kernel, caplog):
    caplog.set_level(logging.INFO)
    kernel.plug(0, WEBCAM).send(b"not a picture")
    webcam = Camera("camera/image", "c920", size=[1300, 700], rate_hz=60, exposure_ms=12.5)
    next(webcam.read(Clock()))
    granted = {"format": "MJPG", "size": (1280, 720), "rate_hz": 30, "exposure_ms": 12.5}
    assert webcam.status() == {**granted, "profile": None, "damaged_frames": 0}
    assert "asked for size (1300, 700), but got (1280, 720)" in caplog.text
    assert "asked for rate_hz 60, but got 30" in caplog.text
    assert "asked for exposure" not in caplog.text


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ({"YUYV": {(640, 480): [30, 10]}, "MJPG": {(640, 480): [30]}}, ("YUYV", (640, 480), 30)),
        ({"YUYV": {(640, 480): [10]}, "MJPG": {(640, 480): [60, 30]}}, ("MJPG", (640, 480), 30)),
        ({"H264": {(640, 480): [30]}, "NV12": {(320, 240): [9]}}, ("NV12", (320, 240), 9)),
        ({"NV12": {(16, 4096, 2, 16, 4096, 2): []}}, ("NV12", (640, 480), None)),
        ({"NV12": {}}, ("NV12", (640, 480), None)),
    ],
)
def test_by_default_it_takes_the_readable_mode_nearest_to_640x480_at_30_hz(kernel, modes, expected):
    kernel.plug(0, Model("Camera", "1:2", modes))
    status = Camera("camera/image", "0").status()
    assert (status["format"], status["size"], status["rate_hz"]) == expected


def test_frames_carry_the_drivers_stamp_and_an_unplugged_camera_raises(kernel):
    kernel.plug(0, WEBCAM).send(BLACK_YUYV)
    frames = Camera("camera/image", "0").read(Clock())
    stamp_ns = next(frames).stamp_ns
    assert time.monotonic_ns() - stamp_ns >= AGE_NS
    with pytest.raises(InputError, match="is not there; plug it in"):
        next(frames)


def test_flagged_and_short_frames_are_never_published_as_temperatures(kernel):
    driver = kernel.plug(0, LEPTON)
    driver.send(lepton_frame(29315))
    driver.send(lepton_frame(40000), flags=BUF_FLAG_ERROR)
    driver.send(lepton_frame(40000)[:-1])
    driver.send(b"")
    driver.send(lepton_frame(30315))
    lepton = Camera("heat/image", "0", kind="thermal")
    images = list(itertools.islice(lepton.read(Clock()), 2))
    assert [image.celsius()[0, 0] for image in images] == pytest.approx([20, 30], abs=0.01)
    assert (images[0].encoding, images[0].data.shape) == ("mono16", (120, 160))
    assert lepton.status()["damaged_frames"] == 3


def test_a_camera_that_sends_only_damaged_frames_says_so(kernel, monkeypatch):
    monkeypatch.setattr(camera, "_LONGEST_PAUSE_S", -1)
    monkeypatch.setattr("select.select", lambda ready, *_: (ready, [], []))
    kernel.plug(0, WEBCAM).send(BLACK_YUYV, flags=BUF_FLAG_ERROR)
    with pytest.raises(InputError, match="only damaged frames; check its cable"):
        first_image()


def test_a_cameras_jpeg_is_offered_as_it_came_and_a_broken_one_gives_no_picture(kernel):
    driver, jpeg = kernel.plug(0, WEBCAM), cv2.imencode(".jpg", np.full((8, 8, 3), 99, np.uint8))[1]
    for content in (jpeg, jpeg[:20], jpeg):
        driver.send(content)
    messages = Camera("camera/image", "0", format="mjpg").read(Clock())
    image, packet, *rest = itertools.islice(messages, 5)
    assert (image.data == 99).all()
    assert (packet.stamp_ns, packet.data.tobytes()) == (image.stamp_ns, jpeg.tobytes())
    assert [message.kind for message in rest] == ["packet", "image", "packet"]


@pytest.mark.parametrize("padding", [0, 32])
@pytest.mark.parametrize(
    ("fourcc", "layout"),
    [
        ("YUYV", "yuyv422"),
        ("UYVY", "uyvy422"),
        ("YVYU", "yvyu422"),
        ("NV12", "nv12"),
        ("NV21", "nv21"),
        ("NV16", "nv16"),
        ("YU12", "yuv420p"),
        ("422P", "yuv422p"),
        ("411P", "yuv411p"),
        ("RGB3", "rgb24"),
        ("XR24", "bgr0"),
        ("RGBP", "rgb565le"),
    ],
)
def test_each_format_gives_the_colours_that_ffmpeg_encoded(kernel, fourcc, layout, padding):
    driver, planes = kernel.plug(0, offering(fourcc)), list(padded_planes(layout, padding))
    driver.strides = [planes[0].shape[1]]
    driver.send(np.concatenate(planes, axis=None))
    assert_shows_colours(first_image(), tolerance=12 if fourcc == "RGBP" else 3)


@pytest.mark.parametrize(("fourcc", "layout"), [("YUYV", "yuyv422"), ("YM12", "yuv420p")])
def test_a_multi_planar_camera_is_read(kernel, fourcc, layout):
    driver = kernel.plug(0, offering(fourcc)._replace(capabilities=MULTI_PLANAR))
    planes = list(padded_planes(layout, 32))
    driver.strides = [plane.shape[1] for plane in planes]
    driver.send(*planes[:-1], np.zeros_like(planes[-1][1:]))
    driver.send(*planes)
    assert_shows_colours(first_image())


@pytest.mark.parametrize(
    ("stated", "conversion"),
    [
        ({"colorspace": videodev.COLORSPACE_REC709}, {"dst_colorspace": "ITU709"}),
        ({"ycbcr_enc": videodev.YCBCR_ENC_709}, {"dst_colorspace": "ITU709"}),
        ({"colorspace": videodev.COLORSPACE_JPEG}, {"dst_color_range": "JPEG"}),
        ({"quantization": videodev.QUANTIZATION_FULL_RANGE}, {"dst_color_range": "JPEG"}),
    ],
)
def test_the_range_and_the_matrix_are_those_that_the_driver_states(kernel, stated, conversion):
    driver = kernel.plug(0, offering("YUYV"))
    driver.stated = stated
    driver.send(*padded_planes("yuyv422", 0, **conversion))
    assert_shows_colours(first_image())


@pytest.mark.parametrize(
    ("formats", "kind", "expected"),
    [
        (("YUYV", "Y10 "), "thermal", np.uint16(400)),
        (("GREY", "Y12 ", "Y16 "), "thermal", np.uint16(400)),
        (("Y16 -BE",), "thermal", np.uint16(400).byteswap()),
        (("Y10 ",), "camera", np.uint8(100)),
        (("Y12 ",), "camera", np.uint8(25)),
        (("YUYV", "Z16 "), "depth", np.uint16(400)),
    ],
)
def test_deep_pixels_keep_their_bits_or_are_scaled_by_their_depth(kernel, formats, kind, expected):
    kernel.plug(0, offering(*formats)).send(np.full(SIZE, 400, "<u2"))
    sensor = Camera("a/image", "0", kind=kind)
    pixels = next(sensor.read(Clock())).data
    np.testing.assert_array_equal(pixels, np.full(SIZE[::-1], expected), strict=True)
    assert sensor.status()["format"] == formats[-1]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"format": "H264"}, r"H264 cannot be read.*offers \(H264, YUYV\)"),
        ({"kind": "depth"}, "no format that suits a sensor of the kind 'depth'"),
    ],
)
def test_a_format_that_cannot_be_used_is_named(kernel, options, reason):
    kernel.plug(0, offering("H264", "YUYV"))
    with pytest.raises(InputError, match=reason):
        Camera("a/image", "0", **options)


def test_a_stated_depth_replaces_the_inferred_one(kernel):
    kernel.plug(0, offering("Y16 ")).send(np.full(SIZE, 400, "<u2"))
    assert (first_image(bits=12).data == 25).all()


def test_separate_fields_are_not_taken_for_a_picture(kernel):
    kernel.plug(0, offering("YUYV")).stated = {"field": videodev.FIELD_SEQ_TB}
    with pytest.raises(InputError, match="interlaced fields"):
        Camera("a/image", "0")


def test_a_missing_exposure_control_is_not_reported_as_granted(kernel, caplog):
    kernel.plug(0, WEBCAM._replace(has_exposure=False)).send(BLACK_YUYV)
    webcam = Camera("camera/image", "0", exposure_ms=5)
    next(webcam.read(Clock()))
    assert webcam.status()["exposure_ms"] is None
    assert "asked for exposure_ms 5, but the camera has no such control" in caplog.text


@pytest.mark.parametrize(
    ("before", "exposure_ms", "during"),
    [(APERTURE_PRIORITY, 900, [MANUAL, 2047]), (MANUAL, None, [APERTURE_PRIORITY, 250])],
)
def test_the_exposure_is_set_for_the_run_and_then_restored(kernel, before, exposure_ms, during):
    driver = kernel.plug(0, WEBCAM)
    driver.controls[CID_EXPOSURE_AUTO] = before
    driver.send(BLACK_YUYV)
    frames = Camera("camera/image", "0", exposure_ms=exposure_ms).read(Clock())
    next(frames)
    assert list(driver.controls.values()) == during
    frames.close()
    assert list(driver.controls.values()) == [before, 250]


WEBCAM_IN_EVERY_PROCESS = """
import os, pathlib, time, pytest
from tests.capture.devices.kernel import WEBCAM, Driver, Kernel

class Steady(Driver):
    def answer(self, name, asked):
        if name == "DQBUF":
            time.sleep(0.03)
            self.send(os.urandom(640 * 480 * 2))
        super().answer(name, asked)
        if name == "S_CTRL":
            (root.parent / "controls").write_text(str(list(self.controls.values())))

root = pathlib.Path(__file__).with_name(str(os.getpid()))
kernel = Kernel(root, pytest.MonkeyPatch())
kernel.plug(0, WEBCAM)
kernel.drivers["video0"] = Steady(root / "video0", WEBCAM)
"""


@pytest.mark.slow
def test_a_node_that_is_stopped_restores_the_exposure(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WEBCAM_IN_EVERY_PROCESS)
    (tmp_path / "rig.toml").write_text("[camera]\nsource = 'C920'\nexposure_ms = 5")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{REPOSITORY}", prepend=":")
    with Node("run", tmp_path / "rig.toml") as node, node.subscribe("camera/image") as images:
        take(images, 1)
        assert (tmp_path / "controls").read_text() == str([MANUAL, 50])
        node.press_ctrl_c()
        node.finish()
    assert (tmp_path / "controls").read_text() == str([APERTURE_PRIORITY, 250])


def test_a_tc001_with_a_hikmicro_module_gets_no_temperature_scale(kernel, caplog):
    sizes = {size: [25] for size in ((256, 392), (256, 192), (512, 484))}
    kernel.plug(0, Model("TC001", "2bdf:0102", {"YUYV": sizes})).send(bytes(256 * 192 * 2))
    with pytest.raises(InputError, match=r"Hikmicro module.*leave the profile out"):
        first_image(kind="thermal", profile="tc001")
    image = first_image(kind="thermal")
    assert (image.data.shape, image.meta) == ((192, 256, 3), {})
    assert "gives no temperatures" in caplog.text


@pytest.mark.parametrize(("source", "problem"), [("webcam", "several"), ("7", "no camera")])
def test_a_wrong_name_lists_the_cameras(kernel, source, problem):
    kernel.plug(0, WEBCAM)
    kernel.plug(2, WEBCAM._replace(name="Other Webcam"))
    with pytest.raises(InputError, match=rf"{problem}.*video0 \(HD Webcam C920\), \S*video2"):
        Camera("camera/image", source)
