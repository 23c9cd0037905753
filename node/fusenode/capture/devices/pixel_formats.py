"""Converts the bytes of Video4Linux's pixel formats to grey, BGR or 16-bit pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError

Bytes = NDArray[np.uint8]


class YuvCoding(NamedTuple):
    """The shares of red and blue in luma, and whether black is 0 rather than 16."""

    red_weight: float = 0.299
    blue_weight: float = 0.114
    is_full_range: bool = False

    def to_bgr(self) -> NDArray[np.float64]:
        """Returns the 3x4 matrix that maps (Y, U, V, 1) to (B, G, R)."""
        red, blue = self.red_weight, self.blue_weight
        from_bgr = np.array([[blue, 1 - red - blue, red]] * 3)
        from_bgr[1] = ([1, 0, 0] - from_bgr[0]) / (2 - 2 * blue)
        from_bgr[2] = ([0, 0, 1] - from_bgr[0]) / (2 - 2 * red)
        black, spans = (0, [255, 255, 255]) if self.is_full_range else (16, [219, 224, 224])
        matrix = np.linalg.inv(from_bgr) * 255 / spans
        return np.column_stack([matrix, -matrix @ [black, 128, 128]])


_OPENCV_CODING = YuvCoding()


@dataclass(frozen=True)
class Layout:
    """How a pixel format stores a picture.

    Attributes:
        pixel_bytes: The bytes for one pixel in the first plane.
        to_bgr: OpenCV's conversion, if it has one.
        yuv_order: For YUV, the order of the samples. A space separates two planes.
        subsampling: For YUV, how many columns and how many rows share one U and one V.
        bits: How many bits of a grey sample are used.
        byte_order: "<" or ">", for 16-bit samples.
    """

    pixel_bytes: int
    to_bgr: int | None = None
    yuv_order: str = ""
    subsampling: tuple[int, int] = (2, 1)
    bits: int = 8
    byte_order: str = "<"

    @property
    def plane_divisors(self) -> list[tuple[int, int]]:
        """For each plane, what the first plane's row length and row count are divided by."""
        columns, rows = self.subsampling
        return [(1, 1), *((columns // len(plane), rows) for plane in self.yuv_order.split()[1:])]


JPEG_FORMATS = ("MJPG", "JPEG")
# Within each table, the formats that are better or cheaper to convert come first.
PICTURE_FORMATS = {
    "YUYV": Layout(2, cv2.COLOR_YUV2BGR_YUYV, "YUYV"),
    "UYVY": Layout(2, cv2.COLOR_YUV2BGR_UYVY, "UYVY"),
    "YVYU": Layout(2, cv2.COLOR_YUV2BGR_YVYU, "YVYU"),
    **dict.fromkeys(("NV12", "NM12"), Layout(1, cv2.COLOR_YUV2BGR_NV12, "Y UV", (2, 2))),
    **dict.fromkeys(("NV21", "NM21"), Layout(1, cv2.COLOR_YUV2BGR_NV21, "Y VU", (2, 2))),
    **dict.fromkeys(("YU12", "YM12"), Layout(1, cv2.COLOR_YUV2BGR_I420, "Y U V", (2, 2))),
    **dict.fromkeys(("YV12", "YM21"), Layout(1, cv2.COLOR_YUV2BGR_YV12, "Y V U", (2, 2))),
    "BGR3": Layout(3),
    "RGB3": Layout(3, cv2.COLOR_RGB2BGR),
    **dict.fromkeys(("XR24", "AR24", "BGR4"), Layout(4, cv2.COLOR_BGRA2BGR)),
    **dict.fromkeys(("XB24", "AB24"), Layout(4, cv2.COLOR_RGBA2BGR)),
    "VYUY": Layout(2, None, "VYUY"),
    **dict.fromkeys(("NV16", "NM16"), Layout(1, None, "Y UV")),
    **dict.fromkeys(("NV61", "NM61"), Layout(1, None, "Y VU")),
    **dict.fromkeys(("422P", "YM16"), Layout(1, None, "Y U V")),
    "411P": Layout(1, None, "Y U V", (4, 1)),
    "RGBP": Layout(2, cv2.COLOR_BGR5652BGR),
    "RGBO": Layout(2, cv2.COLOR_BGR5552BGR),
    "GREY": Layout(1),
}
DEEP_GREY_FORMATS = {
    "Y16 ": Layout(2, bits=16),
    "Y16 -BE": Layout(2, bits=16, byte_order=">"),
    "Y14 ": Layout(2, bits=14),
    "Y12 ": Layout(2, bits=12),
    "Y10 ": Layout(2, bits=10),
}
BAYER_FORMATS = {
    "BA81": Layout(1, cv2.COLOR_BayerBGGR2BGR),
    "GBRG": Layout(1, cv2.COLOR_BayerGBRG2BGR),
    "GRBG": Layout(1, cv2.COLOR_BayerGRBG2BGR),
    "RGGB": Layout(1, cv2.COLOR_BayerRGGB2BGR),
}
DEPTH_FORMATS = {"Z16 ": Layout(2, bits=16)}
LAYOUTS = PICTURE_FORMATS | DEEP_GREY_FORMATS | BAYER_FORMATS | DEPTH_FORMATS


class FrameFormat:
    """The format that a driver has granted.

    Args:
        fourcc: The pixel format's name.
        size: The width and height.
        strides: The bytes from one row to the next, for each of the buffers that make one frame.
        coding: What the values of a YUV format mean.

    Raises:
        InputError: The pixel format is unknown.
    """

    def __init__(
        self, fourcc: str, size: tuple[int, int], strides: Sequence[int], coding: YuvCoding
    ) -> None:
        self.fourcc, self.size, self.strides, self._coding = fourcc, size, strides, coding
        self.is_jpeg = fourcc in JPEG_FORMATS
        if not self.is_jpeg and fourcc not in LAYOUTS:
            raise InputError(f"the format {fourcc} cannot be read; read it through a command")
        self.layout = LAYOUTS.get(fourcc, Layout(1))

    def without_padding(self, buffers: Sequence[Bytes]) -> Bytes | None:
        """Returns a copy of a frame's bytes with no gaps between rows, or None if it is short."""
        if self.is_jpeg:
            return buffers[0].copy() if buffers[0].size else None
        width, height = self.size
        planes, rest = [], buffers[0]
        for index, (narrower, shorter) in enumerate(self.layout.plane_divisors):
            if len(buffers) > 1:
                rest, stride = buffers[index], self.strides[index]
            else:  # The planes follow each other, and their padding is in proportion.
                stride = self.strides[0] // narrower
            rows, row_bytes = height // shorter, width * self.layout.pixel_bytes // narrower
            stride = max(stride, row_bytes)  # Some drivers state none.
            if rest.size < (rows - 1) * stride + row_bytes:
                return None
            planes.append(np.ndarray((rows, row_bytes), np.uint8, rest, strides=(stride, 1)))
            rest = rest[rows * stride :]
        return np.concatenate(planes, axis=None)

    def samples(self, data: Bytes) -> NDArray[Any]:
        """Returns the result of `without_padding` as rows of unconverted samples."""
        width, layout = self.size[0], self.layout
        if layout.bits > 8:
            return data.view(f"{layout.byte_order}u2").astype("=u2", copy=False).reshape(-1, width)
        channels = (layout.pixel_bytes,) if layout.pixel_bytes > 1 else ()
        return data.reshape(-1, width, *channels)

    def picture(self, data: Bytes) -> NDArray[Any]:
        """Returns the result of `without_padding` as BGR, or as grey with all its bits."""
        layout = self.layout
        if layout.yuv_order and (layout.to_bgr is None or self._coding != _OPENCV_CODING):
            return cv2.transform(self._yuv_pixels(data), self._coding.to_bgr())
        samples = self.samples(data)
        return samples if layout.to_bgr is None else cv2.cvtColor(samples, layout.to_bgr)

    def _yuv_pixels(self, data: Bytes) -> NDArray[Any]:
        """Returns the picture with a Y, a U and a V for every pixel."""
        (width, height), layout = self.size, self.layout
        channels = {}
        for order, divisors in zip(layout.yuv_order.split(), layout.plane_divisors, strict=True):
            rows, row_bytes = height // divisors[1], width * layout.pixel_bytes // divisors[0]
            plane, data = data[: rows * row_bytes].reshape(rows, -1), data[rows * row_bytes :]
            for name in set(order):
                samples = plane[:, order.index(name) :: len(order) // order.count(name)]
                channels[name] = cv2.resize(samples, self.size, interpolation=cv2.INTER_NEAREST)
        return cv2.merge([channels[name] for name in "YUV"])
