"""Decodes and compresses ROS's picture messages.

Only Bayer, YUV and compressed pictures need OpenCV, and any version of it will do.
"""

import re
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusewire.bit_depth import BitDepth
from fusewire.coded_pictures import decode_picture
from fusewire.errors import WireError
from fusewire.messages import Image, Packet
from fusewire.ros import types
from fusewire.ros.serial import Fields

TYPES = (types.IMAGE, types.COMPRESSED_IMAGE, types.COMPRESSED_VIDEO)
JPEG_QUALITY = 90

# OpenCV names a mosaic by the second and third pixels of its second row; ROS, by the first four.
_BAYER = {"rggb": "BG", "bggr": "RG", "gbrg": "GR", "grbg": "GB"}
_PACKED_YUV = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}
_PLANAR_YUV = ("nv12", "nv21")
# The sample type, and the samples in a pixel.
_LAYOUTS: dict[str, tuple[str, int]] = {
    **{
        f"{name}{bits}": (f"u{bits // 8}", channels)
        for bits in (8, 16)
        for name, channels in {"mono": 1, "bgr": 3, "rgb": 3, "bgra": 4, "rgba": 4}.items()
    },
    **{f"{bits}uc{count}": (f"u{bits // 8}", count) for bits in (8, 16) for count in (1, 3, 4)},
    **{f"bayer_{mosaic}{bits}": (f"u{bits // 8}", 1) for bits in (8, 16) for mosaic in _BAYER},
    **dict.fromkeys(_PACKED_YUV, ("u1", 2)),
    **dict.fromkeys(_PLANAR_YUV, ("u1", 1)),
    "32fc1": ("f4", 1),
}
_VIDEO_FORMATS = {"h264": "h264", "h265": "h265", "hevc": "h265"}
# compressed_depth_image_transport puts this before its PNG: a format number, and then the
# parameters a and b. It stores a float depth as the 16-bit number a / depth + b.
_DEPTH_HEADER = struct.Struct("<4xff")


def decode(
    typename: str, fields: Fields, *, keep_yuv: bool = False, depth: BitDepth | None = None
) -> NDArray[Any]:
    """Returns the pixels of a ROS picture.

    Args:
        typename: `sensor_msgs/msg/Image` or `sensor_msgs/msg/CompressedImage`.
        fields: The message, as `deserialize` returns it.
        keep_yuv: Do not convert YUV 4:2:2, in which some thermal cameras send raw counts.
        depth: Converts 16-bit colour, of which a camera may use only 10 or 12 bits. Give the same
            one for all pictures of a topic, so that their brightness stays steady.

    Returns:
        Colour as 8-bit BGR of shape (height, width, 3), or one channel in its own type, of shape
            (height, width). Float `compressedDepth` is in metres, with NaN where it has no
            measurement.

    Raises:
        WireError: The encoding is not supported, the picture is damaged or has more than 120
            megapixels, or it needs OpenCV and that is not installed.
    """
    if typename != types.IMAGE:
        pixels = _decompress(fields["format"].lower(), fields["data"])
    else:
        encoding = fields["encoding"].strip().lower()
        pixels = _samples(encoding, fields)
        if not (keep_yuv and encoding in _PACKED_YUV):
            pixels = _grey_or_bgr(pixels, encoding)
    return pixels if pixels.ndim == 2 else (depth or BitDepth()).to_8_bits(pixels)


def video_packet(topic: str, fields: Fields, stamp_ns: int) -> Packet | None:
    """Returns a compressed message as a Packet if it is H.264 or H.265, and otherwise None.

    Args:
        topic: The packet's topic.
        fields: The message, as `deserialize` returns it.
        stamp_ns: The packet's stamp, in nanoseconds.
    """
    format = _VIDEO_FORMATS.get(fields.get("format", "").strip().lower())
    if format is None:
        return None
    data = np.frombuffer(fields["data"], np.uint8)
    return Packet(topic, data, stamp_ns, format, key=_starts_sequence(format, fields["data"]))


def compress(image: Image) -> tuple[str, memoryview]:
    """Returns a CompressedImage's `format` and `data`.

    Args:
        image: An 8-bit picture becomes JPEG, and a 16-bit picture becomes PNG.

    Raises:
        WireError: The picture holds floats, or OpenCV is not installed.
    """
    cv2 = _opencv("a compressed picture")
    if image.data.dtype == "float32":
        raise WireError("a 32FC1 picture cannot be compressed; subscribe to the plain topic")
    pixels = _grey_or_bgr(image.data, image.encoding)
    if pixels.dtype == "uint16":
        return "mono16; png compressed mono16", cv2.imencode(".png", pixels)[1].data.cast("B")
    coded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    return "jpeg", coded.data.cast("B")


def _samples(encoding: str, fields: Fields) -> NDArray[Any]:
    if encoding not in _LAYOUTS:
        raise WireError(
            f"the encoding {fields['encoding']!r:.40} is not supported; "
            "have the driver send mono8, mono16, bgr8, rgb8, Bayer or YUV"
        )
    code, channels = _LAYOUTS[encoding]
    dtype = np.dtype(code).newbyteorder(">" if fields["is_bigendian"] else "<")
    width, height, data = fields["width"], fields["height"], fields["data"]
    rows = height * 3 // 2 if encoding in _PLANAR_YUV else height
    pixel_bytes = channels * dtype.itemsize
    # Some drivers leave `step` at 0, or count it in pixels.
    step = max(fields["step"], width * pixel_bytes)
    needed = step * (rows - 1) + width * pixel_bytes
    if not width or not height or len(data) < needed:
        raise WireError(
            f"an image declares {width}x{height} {encoding} but holds {len(data)} bytes"
            f"{f', not {needed}' if width and height else ''}; check the program that wrote it"
        )
    shape, strides = (rows, width, channels), (step, pixel_bytes, dtype.itemsize)
    samples: NDArray[Any] = np.ndarray(shape, dtype, data, strides=strides)
    return np.ascontiguousarray(samples[..., 0] if channels == 1 else samples, code)


def _grey_or_bgr(samples: NDArray[Any], encoding: str) -> NDArray[Any]:
    if encoding.startswith("bayer_") and encoding[6:10] in _BAYER and samples.ndim == 2:
        samples = _convert(samples, f"Bayer{_BAYER[encoding[6:10]]}2BGR")
    elif encoding in _PACKED_YUV or encoding in _PLANAR_YUV:
        samples = _convert(samples, f"YUV2BGR_{_PACKED_YUV.get(encoding, encoding.upper())}")
    if samples.ndim == 2:
        return samples
    if samples.shape[2] == 3 and not encoding.startswith("rgb"):
        return samples
    # Five times as fast as copying a view that runs backwards through the channels.
    order = (2, 1, 0) if encoding.startswith("rgb") else (0, 1, 2)
    return np.stack([samples[..., channel] for channel in order], axis=-1)


def _decompress(format: str, data: memoryview) -> NDArray[Any]:
    """`format` is anything from "jpg" to "bayer_rggb8; png compressed"."""
    coded = np.frombuffer(data, np.uint8)
    if is_depth := "compresseddepth" in format:
        if "rvl" in format:
            raise WireError("RVL depth is not supported; set compressedDepth's format to png")
        coded = coded[_DEPTH_HEADER.size :]
    pixels = decode_picture(coded, _opencv("a compressed picture").IMREAD_UNCHANGED)
    if pixels is None:
        raise WireError(
            f"{len(data)} bytes of {format!r:.40} do not decode as a picture; "
            "have the camera send JPEG, PNG, H.264 or H.265"
        )
    if is_depth and format.startswith("32fc1"):
        return _metres_from_inverse_depth(pixels, *_DEPTH_HEADER.unpack_from(data))
    if "compressed rgb" in format:
        return _grey_or_bgr(pixels, "rgb")
    return _grey_or_bgr(pixels, format if format.startswith("bayer_") else "")


def _metres_from_inverse_depth(stored: NDArray[Any], a: float, b: float) -> NDArray[np.float32]:
    """A stored 0 means that there is no measurement, which ROS marks as NaN."""
    metres = np.full(stored.shape, np.nan, np.float32)
    np.divide(a, stored - np.float32(b), out=metres, where=stored != 0)
    return metres


def _starts_sequence(format: str, data: memoryview) -> bool:
    """Whether the packet has a sequence parameter set, as every key frame must."""
    unit = b"[\x07\x27\x47\x67]" if format == "h264" else b"\x42"
    return re.search(b"\0\0\1" + unit, data) is not None


def _convert(samples: NDArray[Any], conversion: str) -> NDArray[Any]:
    cv2 = _opencv("a Bayer or YUV picture")
    try:
        return np.asarray(cv2.cvtColor(samples, getattr(cv2, f"COLOR_{conversion}")))
    except cv2.error as error:
        raise WireError("a Bayer or YUV image has an odd size; check its driver") from error


def _opencv(purpose: str) -> Any:
    try:
        import cv2
    except ImportError as error:
        raise WireError(f"{purpose} needs OpenCV; run: sudo apt install python3-opencv") from error
    return cv2
