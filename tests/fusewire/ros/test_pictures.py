import struct

import cv2
import numpy as np
import pytest

from fusewire import Image, WireError
from fusewire.ros import pictures, types

RED, GREEN, BLUE = 200, 120, 40
BGR = np.full((8, 12, 3), (BLUE, GREEN, RED), np.uint8)
# BT.601, in studio range
Y = round(16 + 0.2568 * RED + 0.5041 * GREEN + 0.0979 * BLUE)
U = round(128 - 0.1482 * RED - 0.2910 * GREEN + 0.4392 * BLUE)
V = round(128 + 0.4392 * RED - 0.3678 * GREEN - 0.0714 * BLUE)


def decode(samples, encoding, padding=0, keep_yuv=False, **changes):
    rows = np.ascontiguousarray(samples).reshape(len(samples), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    fields = {
        **{"height": 8, "width": 12, "encoding": encoding, "step": rows.shape[1]},
        **{"is_bigendian": samples.dtype.byteorder == ">", "data": memoryview(rows.tobytes())},
    }
    return pictures.decode(types.IMAGE, fields | changes, keep_yuv=keep_yuv)


def mosaic(name):
    cell = [{"r": RED, "g": GREEN, "b": BLUE}[letter] for letter in name]
    return np.tile(np.reshape(cell, (2, 2)), (4, 6)).astype(np.uint8)


def planar(first, second):
    return np.vstack([np.full((8, 12), Y), np.tile([first, second], (4, 6))]).astype(np.uint8)


COLOURED = {
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": np.dstack([BGR, BGR[..., 0]]),
    "rgba8": np.dstack([BGR[..., ::-1], BGR[..., 0]]),
    "rgb16": (BGR[..., ::-1].astype(int) << 8).astype(">u2"),
    "bayer_grbg16": (mosaic("grbg").astype(int) << 8).astype(">u2"),
    **{f"bayer_{name}8": mosaic(name) for name in ("rggb", "bggr", "gbrg", "grbg")},
    **dict.fromkeys(["yuv422", "uyvy"], np.tile(np.uint8([U, Y, V, Y]), (8, 6))),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], np.tile(np.uint8([Y, U, Y, V]), (8, 6))),
    "nv12": planar(U, V),
    "nv21": planar(V, U),
}


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("encoding", COLOURED)
def test_every_colour_encoding_gives_the_same_colour(encoding, padding):
    pixels = decode(COLOURED[encoding], encoding, padding)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, BGR, atol=2)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("encoding", "code"), [("mono16", "u2"), ("16UC1", "u2"), ("32FC1", "f4")])
def test_grey_keeps_its_depth_in_either_byte_order(encoding, code, order):
    counts = np.arange(96).reshape(8, 12) * 600
    pixels = decode(counts.astype(order + code), encoding, padding=3)
    assert pixels.dtype == code
    np.testing.assert_array_equal(pixels, counts)


def test_a_missing_step_means_no_padding():
    np.testing.assert_array_equal(decode(BGR, "bgr8", step=0), BGR)


def test_yuyv_can_be_kept_for_a_thermal_profile():
    assert decode(COLOURED["yuyv"], "yuyv", keep_yuv=True).tobytes() == COLOURED["yuyv"].tobytes()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"height": 9}, "declares 12x9 bgr8 but holds 288 bytes, not 324"),
        ({"width": 2**31, "height": 2**31}, "holds 288 bytes"),
        ({"width": 0}, "declares 0x8"),
    ],
)
def test_an_image_that_is_not_what_it_declares_is_refused(changes, cause):
    with pytest.raises(WireError, match=cause):
        decode(BGR, "bgr8", **changes)


def test_an_unknown_encoding_is_named():
    with pytest.raises(WireError, match="'64FC1' is not supported"):
        decode(BGR, "64FC1")


@pytest.mark.parametrize(
    ("format", "stored"),
    [
        ("PNG", BGR),
        ("rgb8; png compressed bgr8", BGR),
        ("rgb8; png compressed rgb8", BGR[..., ::-1]),
        ("bayer_gbrg8; png compressed ", mosaic("gbrg")),
    ],
)
def test_compressed_formats_give_the_same_colour(format, stored):
    fields = {"format": format, "data": memoryview(cv2.imencode(".png", stored)[1].tobytes())}
    np.testing.assert_array_equal(pictures.decode(types.COMPRESSED_IMAGE, fields), BGR)


def decode_depth(format, stored, a=0, b=0):
    data = struct.pack("<iff", 0, a, b) + cv2.imencode(".png", stored)[1].tobytes()
    return pictures.decode(types.COMPRESSED_IMAGE, {"format": format, "data": memoryview(data)})


@pytest.mark.parametrize("format", ["32FC1; compressedDepth", "32FC1; compressedDepth png"])
def test_compressed_float_depth_is_stored_as_its_inverse(format):
    a, b = 100 * 101, 1 - 100 * 101 / 10  # ROS's default quantisation, and a range of 10 m
    stored = np.uint16([[a / 0.5 + b, a / 4 + b, 0]])
    metres = decode_depth(format, stored, a, b)
    assert metres.dtype == np.float32
    np.testing.assert_allclose(metres, [[0.5, 4, np.nan]], rtol=1e-3)


def test_compressed_depth_in_millimetres_is_stored_as_it_is():
    assert decode_depth("16UC1; compressedDepth", np.uint16([[500, 0]])).tolist() == [[500, 0]]


def test_compression_keeps_sixteen_bits_and_the_order_of_colours():
    counts = np.arange(96, dtype=np.uint16).reshape(8, 12) * 600
    for image, expected, error in (
        (Image("a", counts, 0), counts, 0),
        (Image("a", BGR[..., ::-1], 0, "rgb8"), BGR, 2),
    ):
        fields = dict(zip(("format", "data"), pictures.compress(image), strict=True))
        decoded = pictures.decode(types.COMPRESSED_IMAGE, fields)
        np.testing.assert_allclose(decoded, expected, atol=error)
