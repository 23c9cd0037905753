"""Converts decoded frames to the picture that a player would show."""

import re
import struct
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from fusenode.media import hdr

_MAX_STRETCH = 4  # No camera's pixels are further from square, so such a tag is damaged.
_DEEP_PLANAR = re.compile(r"(yuva?\d+|gbra?)p(9|1\d)le")
_MAX_TINT = 2  # how far a grey picture's chroma may be from neutral, in 8-bit steps


class FrameConverter:
    """Applies one stream's pixel shape, flips, rotation, colour tags and transfer curve.

    Args:
        kind: The kind of sensor. Grey of 9 to 15 bits becomes 8-bit for a "camera", and keeps its
            counts otherwise. "thermal" also keeps them if the grey is stored in a colour format.
            "depth" is never stretched, since its intrinsics would then be wrong.
        is_raw: The frames are for a thermal camera's profile. They are not stretched, and YUYV is
            left unconverted, since some cameras send raw counts in that format.
        pixel_aspect: The container's width of a pixel over its height. It overrides the codec's.
    """

    def __init__(
        self, kind: str = "camera", *, is_raw: bool = False, pixel_aspect: Fraction | None = None
    ) -> None:
        self._kind, self._is_raw, self._pixel_aspect = kind, is_raw, pixel_aspect
        self._reformatter = VideoReformatter()
        self._may_hold_counts = kind == "thermal"  # until the stream shows a colour
        self._is_mirrored, self._quarter_turns = False, 0

    def convert(self, frame: av.VideoFrame, codec: Any) -> NDArray[Any]:
        """Returns grey or BGR pixels of 8 or 16 bits. `codec` is the decoder that made `frame`."""
        pixels = self._grey_or_bgr(frame, codec.color_trc)
        if not self._is_raw and self._kind != "depth":
            pixels = _with_square_pixels(pixels, self._pixel_aspect or codec.sample_aspect_ratio)
        self._read_orientation(frame)
        if self._is_mirrored:
            pixels = pixels[::-1]
        return np.rot90(pixels, self._quarter_turns) if self._quarter_turns else pixels

    def _grey_or_bgr(self, frame: av.VideoFrame, transfer: int) -> NDArray[Any]:
        layout = frame.format
        if self._is_raw and layout.name == "yuyv422":
            return frame.to_ndarray()
        bits = layout.components[0].bits
        if layout.name.startswith("gray"):
            grey: NDArray[Any] = frame.to_ndarray()
            is_scaled = self._kind == "camera" and not self._is_raw and 8 < bits < 16
            return (grey >> (bits - 8)).astype(np.uint8) if is_scaled else grey
        if transfer in hdr.TRANSFERS:
            return hdr.tone_map(self._bgr16(frame), transfer)
        if self._may_hold_counts and _DEEP_PLANAR.fullmatch(layout.name):
            if (counts := _counts_of(frame)) is not None:
                return counts
            self._may_hold_counts = False
        # A camera may use only 10 or 12 of these 16 bits, so they are kept for `VisibleScale`.
        if (layout.is_rgb and bits == 16) or (layout.is_bayer and "16" in layout.name):
            return self._bgr16(frame)
        return self._reformatter.reformat(frame, format="bgr24").to_ndarray()

    def _bgr16(self, frame: av.VideoFrame) -> NDArray[Any]:
        return self._reformatter.reformat(frame, format="rgb48le").to_ndarray()[..., ::-1]

    def _read_orientation(self, frame: av.VideoFrame) -> None:
        """Reads the display matrix. H.264 and H.265 may state it only on key frames."""
        # `frame.side_data` makes a reference cycle, which would delay freeing the frame.
        matrix: Any = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is not None:
            a, b, _, c, d = struct.unpack_from("5i", matrix)
            self._is_mirrored, self._quarter_turns = a * d < b * c, round(frame.rotation / 90)
        elif frame.key_frame:
            self._is_mirrored, self._quarter_turns = False, 0


def _counts_of(frame: av.VideoFrame) -> NDArray[Any] | None:
    """Returns the grey in a planar frame of over 8 bits, or None if the frame has colour."""
    bits = frame.format.components[0].bits
    step = 1 << (bits - 8)
    planes: Any = frame.planes[:3]  # PyAV's types do not say that a plane is a buffer.
    grey, *others = (
        np.frombuffer(plane, "<u2").reshape(plane.height, -1)[:, : plane.width].astype(np.int32)
        for plane in planes
    )
    neutral = grey if frame.format.is_rgb else 128 * step
    if any(np.abs(plane - neutral).max() > _MAX_TINT * step for plane in others):
        return None
    if frame.color_range == ColorRange.MPEG and not frame.format.is_rgb:
        grey = np.rint((grey - 16 * step) * ((2**bits - 1) / (219 * step))).clip(0, 0xFFFF)
    return np.asarray(grey, np.uint16)


def _with_square_pixels(pixels: NDArray[Any], aspect: Fraction | None) -> NDArray[Any]:
    """Changes the width and keeps the height. An even width suits video encoders."""
    if not aspect or aspect == 1 or not 1 / _MAX_STRETCH <= aspect <= _MAX_STRETCH:
        return pixels
    import cv2  # It is slow to load, and most videos never need it.

    height, width = pixels.shape[:2]
    return cv2.resize(pixels, (2 * max(round(width * aspect / 2), 1), height))
