import struct
from contextlib import suppress
from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusewire import limits
from fusewire.coded_pictures import check_header, decode_picture
from fusewire.limits import OverLimit
from fusewire.ros import pictures, types
from tests import oversized

SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".bmp", ".ppm", ".pam", ".pfm", ".ras", ".hdr", ".jp2"]
FORMATS = st.sampled_from(
    [(suffix, ()) for suffix in [*SUFFIXES, ".gif", ".avif"] if cv2.haveImageWriter(suffix)]
    + [(".jpg", (cv2.IMWRITE_JPEG_PROGRESSIVE, 1)), (".webp", (cv2.IMWRITE_WEBP_QUALITY, 80))]
)


def encoded(format, width, height):
    return cv2.imencode(format[0], np.zeros((height, width, 3), np.uint8), format[1])[1].ravel()


@given(FORMATS, st.integers(32, 300), st.integers(32, 70))
def test_the_size_in_every_format_is_read_exactly(format, width, height):
    coded = encoded(format, width, height)
    with mock.patch.object(limits, "MAX_PIXELS", width * height):
        assert decode_picture(coded, cv2.IMREAD_COLOR).shape == (height, width, 3)
    with (
        mock.patch.object(limits, "MAX_PIXELS", width * height - 1),
        pytest.raises(OverLimit, match=f" {width}x{height} "),
    ):
        check_header(coded)


@given(FORMATS, st.integers(0, 400), st.integers(0, 399), st.integers(0, 255))
def test_a_damaged_header_raises_nothing_but_a_refusal(format, length, position, value):
    coded = encoded(format, 32, 32)[:length].copy()
    coded[position : position + 1] = value
    with suppress(OverLimit):
        assert check_header(coded) in (True, False)


def tiff(order, tags, *, big=False):
    mark = b"II" if order == "<" else b"MM"
    if big:
        start = struct.pack(order + "HHHQQ", 43, 8, 0, 16, len(tags))
        return mark + start + b"".join(struct.pack(order + "HHQQ", t, 16, 1, v) for t, v in tags)
    start = struct.pack(order + "HIH", 42, 8, len(tags))
    return mark + start + b"".join(struct.pack(order + "HHIH2x", t, 3, 1, v) for t, v in tags)


SIDE, THUMBNAIL = oversized.SIDE, oversized.good(".jpg")
APP1 = b"\xff\xd8\xff\xe1" + struct.pack(">H", len(THUMBNAIL) + 2) + THUMBNAIL
DISGUISES = {
    "after a thumbnail and stray bytes": APP1 + b"ab\xff\x00\xff\xff" + oversized.jpeg()[2:],
    "big-endian TIFF": tiff(">", [(256, SIDE), (257, SIDE)]),
    "BigTIFF": tiff("<", [(256, SIDE), (257, SIDE)], big=True),
    "TIFF tiles": tiff("<", [(256, 8), (257, 8), (322, SIDE), (323, SIDE)]),
    "top-down BMP": b"BM" + struct.pack("<12xIii", 40, SIDE, -SIDE),
    "extended WebP": b"RIFF....WEBPVP8X" + bytes(8) + (SIDE - 1).to_bytes(3, "little") * 2,
    "PGM with comments": b"P5\n# 8 8\n%d # 8\n%d\n255\n" % (SIDE, SIDE),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_rarer_headers_do_not_hide_the_size(name):
    with pytest.raises(OverLimit, match=oversized.REFUSAL):
        check_header(DISGUISES[name])


@pytest.mark.parametrize("size", [(8064, 6048), (8160, 6144), (12000, 9000)])
def test_photographs_of_48_50_and_108_megapixels_are_admitted(size):
    assert check_header(oversized.jpeg(*size))


@pytest.mark.parametrize(
    ("format", "data"),
    [("jpeg", oversized.jpeg()), ("16UC1; compressedDepth png", bytes(12) + oversized.png())],
    ids=["picture", "depth"],
)
def test_ros_messages_are_checked(format, data):
    with pytest.raises(OverLimit, match=oversized.REFUSAL):
        pictures.decode(types.COMPRESSED_IMAGE, {"format": format, "data": memoryview(data)})
