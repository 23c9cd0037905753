"""Decodes a picture with OpenCV, but only if the size in its header is within the limit.

OpenCV cannot report a size without decoding, and its own limit is fixed when it is imported. It
chooses a decoder by content, not by file name, so this module knows all of OpenCV's formats.
"""

import re
import struct
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from fusewire.limits import check_picture_size

Size = tuple[int, ...]  # the width and the height

_JPEG_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")  # those that have a length
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_JPEG_SEGMENTS = 10_000
_TIFF_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "B", 8: "H", 9: "I", 16: "Q", 17: "Q"}
_TIFF_SIZE_TAGS = (256, 257), (322, 323)  # of the picture, and of one tile
_MAX_TIFF_TAGS = 4096  # as in libtiff
_MAX_TEXT_HEADER_BYTES = 65_536


def decode_picture(coded: NDArray[Any], flags: int) -> NDArray[Any] | None:
    """Like `cv2.imdecode`. Returns None for a damaged picture, and raises OverLimit."""
    import cv2

    try:
        return cv2.imdecode(coded, flags) if check_header(coded) else None
    except cv2.error:
        return None


def check_header(coded: Any) -> bool:
    """Returns whether the bytes have a readable header. Raises OverLimit for a huge picture."""
    data = memoryview(coded)
    for signature, read_size in _FORMATS:
        if signature.match(data):
            try:
                width, height = read_size(data)
            except (struct.error, LookupError, OverflowError, ValueError):
                return False
            check_picture_size(abs(width), abs(height))
            return True
    return False


def _jpeg(data: memoryview) -> Size:
    """Steps over whole segments, since one may hold a thumbnail, and over stray bytes."""
    offset = 2
    for _ in range(_MAX_JPEG_SEGMENTS):
        if not (marker := _JPEG_MARKER.search(data, offset)):
            break
        if marker[1][0] in _JPEG_FRAME_MARKERS:
            return struct.unpack_from(">3xHH", data, marker.end())[::-1]
        offset = marker.end() + struct.unpack_from(">H", data, marker.end())[0]
    raise ValueError("no frame header")


def _tiff(data: memoryview) -> Size:
    """Returns the first page's size, or its tiles' size if larger, as a tile is decoded whole."""
    order = "<" if bytes(data[:2]) == b"II" else ">"
    is_big = b"+" in bytes(data[2:4])
    start, count, entry = ("8xQ", "Q", "HHQ8s") if is_big else ("4xI", "H", "HHI4s")
    (offset,) = struct.unpack_from(order + start, data)
    (entries,) = struct.unpack_from(order + count, data, offset)
    offset += struct.calcsize(order + count)
    table = data[offset : offset + min(entries, _MAX_TIFF_TAGS) * struct.calcsize(order + entry)]
    values: dict[int, int] = {}
    for tag, kind, _, value in struct.iter_unpack(order + entry, table):
        if any(tag in pair for pair in _TIFF_SIZE_TAGS):
            values.setdefault(tag, struct.unpack_from(order + _TIFF_INTEGERS[kind], value)[0])
    width, height = (values[tag] for tag in _TIFF_SIZE_TAGS[0])
    tile = values.get(_TIFF_SIZE_TAGS[1][0], width), values.get(_TIFF_SIZE_TAGS[1][1], height)
    return _largest([(width, height), tile])


def _webp(data: memoryview) -> Size:
    if bytes(data[12:16]) == b"VP8X":
        return tuple(int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
    if bytes(data[12:16]) == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))


def _bmp(data: memoryview) -> Size:
    has_oldest_header = struct.unpack_from("<I", data, 14) == (12,)
    return struct.unpack_from("<HH" if has_oldest_header else "<ii", data, 18)


def _pnm(data: memoryview) -> Size:
    return _numbers_in_text(data, rb"^P.\s+(\d+)\s+(\d+)\s")


def _pam(data: memoryview) -> Size:
    return _numbers_in_text(data, rb"WIDTH\s+(\d+)") + _numbers_in_text(data, rb"HEIGHT\s+(\d+)")


def _radiance(data: memoryview) -> Size:
    return _numbers_in_text(data, rb"\n-Y\s*(\d+)\s*\+X\s*(\d+)")[::-1]


def _jpeg_2000(data: memoryview) -> Size:
    return _largest_after(data, rb"\xff\x4f\xff\x51\0.\0\0")


def _avif(data: memoryview) -> Size:
    return _largest_after(data, rb"\0\0\0\x14ispe\0\0\0\0")


def _numbers_in_text(data: memoryview, pattern: bytes) -> Size:
    header = re.sub(rb"#[^\r\n]*", b"", data[:_MAX_TEXT_HEADER_BYTES])
    if not (found := re.search(pattern, header)):
        raise ValueError("no size")
    return tuple(map(int, found.groups()))


def _largest_after(data: memoryview, marker: bytes) -> Size:
    """Returns the largest size that follows `marker`. Thumbnails state their sizes too."""
    sizes = re.findall(marker + rb"(.{8})", data, re.DOTALL)
    return _largest([struct.unpack(">II", size) for size in sizes])


def _largest(sizes: list[Size]) -> Size:
    return max(sizes, key=lambda size: size[0] * size[1])


_READERS: dict[bytes, Callable[[memoryview], Size]] = {
    rb"\xff\xd8\xff": _jpeg,
    rb"\x89PNG.{8}IHDR": lambda data: struct.unpack_from(">II", data, 16),
    rb"II[*+]\0|MM\0[*+]": _tiff,
    rb"RIFF.{4}WEBPVP8[ LX]": _webp,
    rb"BM": _bmp,
    rb"P[1-6Ff]\s": _pnm,
    rb"P7\s": _pam,
    rb"GIF8[79]a": lambda data: struct.unpack_from("<HH", data, 6),
    rb"\x59\xa6\x6a\x95": lambda data: struct.unpack_from(">II", data, 4),  # Sun raster
    rb"#\?(RADIANCE|RGBE)": _radiance,
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": _jpeg_2000,
    rb".{4}ftyp": _avif,
}
_FORMATS = [(re.compile(signature, re.DOTALL), read) for signature, read in _READERS.items()]
