"""Encodes pictures as H.264, with the colour tags that players need."""

from fractions import Fraction
from typing import Any

import av
import cv2
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

_TIME_BASE = Fraction(1, 90_000)
_SMPTE_170M = 6  # FFmpeg's number for the BT.601 matrix


class H264Track:
    """Adds a video track to a container. All pictures are scaled to the size of the first.

    Args:
        container: A file or a stream that is open for writing.
        rate_hz: The nominal frame rate. Each picture still has its own time.
        tuning: Options for x264, such as "preset" and "crf".
        size: The width and height, if another track may be written before the first picture.
    """

    def __init__(
        self,
        container: OutputContainer,
        rate_hz: float,
        tuning: dict[str, str],
        size: tuple[int, int] | None = None,
    ) -> None:
        self._container = container
        rate = Fraction(rate_hz).limit_denominator(1001)
        self._stream = container.add_stream("libx264", rate, tuning)
        self._codec = codec = self._stream.codec_context
        self._time_base = _TIME_BASE
        if container.format.name == "avi":  # AVI has no time stamps, only frame numbers.
            self._time_base, codec.max_b_frames = 1 / rate, 0
        codec.time_base = self._time_base
        codec.colorspace = _SMPTE_170M  # Otherwise players guess it from the picture size.
        codec.thread_type = "FRAME"
        self._reformatter, self._last_pts = VideoReformatter(), -1
        self._has_size = False
        if size:
            self._set_size(*size)

    def add(self, time_s: float, pixels: NDArray[Any], *, is_key: bool = False) -> None:
        """Encodes 8-bit grey or BGR pixels for display at `time_s`. `is_key` forces a key frame."""
        if not self._has_size:
            self._set_size(pixels.shape[1], pixels.shape[0])
        frame = self._frame_of(pixels)
        frame.pts = self._last_pts = max(round(time_s / self._time_base), self._last_pts + 1)
        frame.time_base = self._time_base
        if is_key:
            frame.pict_type = PictureType.I
        self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        """Writes the pictures that are still in the encoder. Call it once, at the end."""
        self._container.mux(self._stream.encode())

    def _set_size(self, width: int, height: int) -> None:
        self._codec.width, self._codec.height, self._has_size = width, height, True
        self._codec.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"

    def _frame_of(self, pixels: NDArray[Any]) -> av.VideoFrame:
        codec = self._codec
        if codec.pix_fmt == "yuv420p" and pixels.shape == (codec.height, codec.width, 3):
            return av.VideoFrame.from_numpy_buffer(_yuv420(pixels), "yuv420p")
        return self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, "bgr24" if pixels.ndim == 3 else "gray"),
            codec.width,
            codec.height,
            codec.pix_fmt,
            dst_colorspace=Colorspace.ITU601,
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.MPEG,
        )


def _yuv420(bgr: NDArray[Any]) -> NDArray[Any]:
    """Converts with OpenCV. FFmpeg's conversion is slower, and darkens by rounding down."""
    planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    block_means = cv2.blur(bgr, (2, 2), anchor=(0, 0))  # OpenCV takes chroma from one pixel in four
    planes[len(bgr) :] = cv2.cvtColor(block_means, cv2.COLOR_BGR2YUV_I420)[len(bgr) :]
    return planes
