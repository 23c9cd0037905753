"""Reads the colour bars of the kernel's vivid driver."""

import contextlib
import itertools

import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.devices import inventory
from fusenode.capture.devices.camera import Camera
from fusenode.capture.devices.pixel_formats import DEEP_GREY_FORMATS, LAYOUTS
from tests.machines.linux import guest

# White, yellow, cyan, green, magenta, red, blue and black, as BGR.
BARS = 255 * np.array([[n % 2 == 0, n < 4, n % 4 < 2] for n in range(8)])
FULL_BARS, NO_TEXT = 1, 2
SIZE = 320, 180


@pytest.fixture(scope="module", params=[False, True], ids=["single-planar", "multi-planar"])
def device(request):
    with guest.camera(multi_planar=request.param) as device:
        guest.set_control(device, test_pattern=FULL_BARS, osd_text_mode=NO_TEXT)
        yield device


def capture(device, count=1, **options):
    camera = Camera("a/image", device, **{"size": SIZE, **options})
    with contextlib.closing(camera.read(Clock())) as images:
        return [image.data for image in itertools.islice(images, count)], camera.status()


def bars_in(picture):
    return picture[90, 20::40].astype(int)


def test_every_format_that_it_offers_shows_the_bars(device):
    (found,) = inventory.find_cameras()
    assert found.problem is None
    formats = sorted({mode.format for mode in found.modes} & LAYOUTS.keys())
    print(len(formats), "formats:", *formats)
    assert {"YVYU", "RGBP", "Y10 ", "Y12 "} < set(formats)
    errors = {}
    for format in formats:
        (picture,), status = capture(device, format=format)
        assert (status["format"], picture.dtype) == (format, np.uint8)
        assert (picture.ndim == 2) == (format in ("GREY", *DEEP_GREY_FORMATS))
        expected = BARS if picture.ndim == 3 else BARS @ [0.0722, 0.7152, 0.2126]  # BT.709
        errors[format] = np.abs(bars_in(picture) - expected).max()
    # Five bits of a colour reach only 248.
    assert {f: error for f, error in errors.items() if error > (7 if "RGB" in f else 3)} == {}


@pytest.mark.parametrize("controls", [{"y_cbcr_encoding": 2}, {"quantization": 1}], ids=str)
def test_bt709_and_full_range_are_converted_as_stated(device, controls):
    guest.set_control(device, test_pattern=0, **controls)  # At 75%, no error is clipped away.
    try:
        (picture,), _ = capture(device, format="NV12")
    finally:
        guest.set_control(device, test_pattern=FULL_BARS, **dict.fromkeys(controls, 0))
    assert np.abs(bars_in(picture) - 0.75 * BARS).max() <= 4


@pytest.mark.parametrize(("format", "bits"), [(None, 16), ("Y12", 12), ("Y10", 10)])
def test_a_thermal_camera_keeps_its_bits(device, format, bits):
    (picture,), _ = capture(device, format=format, kind="thermal")
    assert (picture.dtype, int(picture.max()).bit_length()) == (np.uint16, bits)


def test_the_rate_is_30_hz_unless_another_is_given_and_there_is_no_exposure(device):
    assert capture(device, rate_hz=10)[1]["rate_hz"] == 10
    status = capture(device, exposure_ms=5)[1]
    assert (status["rate_hz"], status["exposure_ms"]) == (30, None)


def test_a_buffer_with_the_error_flag_is_dropped_and_a_second_reader_is_refused(device):
    camera = Camera("a/image", device, size=SIZE)
    with contextlib.closing(camera.read(Clock())) as images:
        next(images)
        guest.set_control(device, inject_v4l2_buf_flag_error=1)
        assert len(list(itertools.islice(images, 8))) == 8
        assert camera.status()["damaged_frames"] == 1
        with pytest.raises(InputError, match="is in use"):
            Camera("a/image", device)
