"""Streams a Video4Linux camera's frames, and tells the complete ones from the damaged ones.

No library fits. OpenCV hides a buffer's error flag and length, so the stale rows of an incomplete
USB frame look like a picture, and it reads few formats. FFmpeg's input, and so PyAV's, sets no
controls, lacks Y10, Y12 and Z16, and takes no format with several buffers for one frame. linuxpy
is under the GPL, which would then apply to every program that uses fusenode.
"""

import contextlib
import ctypes
import mmap
import select
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusenode.capture.devices import videodev
from fusenode.capture.devices.pixel_formats import FrameFormat, YuvCoding
from fusenode.core.errors import InputError

_BUFFERS = 4
_BT601, _BT709, _BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)
_LUMA_WEIGHTS = {
    videodev.YCBCR_ENC_709: _BT709,
    videodev.YCBCR_ENC_XV709: _BT709,
    videodev.YCBCR_ENC_BT2020: _BT2020,
}
_DEFAULT_ENCODINGS = {
    videodev.COLORSPACE_REC709: videodev.YCBCR_ENC_709,
    videodev.COLORSPACE_BT2020: videodev.YCBCR_ENC_BT2020,
}


class Frame(NamedTuple):
    """A frame's bytes without padding, or None if it is damaged, and the driver's time stamp."""

    data: NDArray[np.uint8] | None
    stamp_ns: int


class FrameStream:
    """Sets a camera's format and rate, and reads its memory-mapped buffers.

    The driver may choose other settings, which `format` and `rate_hz` hold. Every method raises
    OSError if the driver refuses, as it does once the camera is unplugged.

    Args:
        descriptor: The open device, which must not block.
        buffer_type: Whether the device is single-planar or multi-planar, as V4L2 numbers that.
        fourcc: The pixel format to request.
        size: The width and height to request.
        rate_hz: The frame rate to request.
    """

    def __init__(
        self, descriptor: int, buffer_type: int, fourcc: str, size: tuple[int, int], rate_hz: float
    ) -> None:
        self._descriptor, self._type = descriptor, buffer_type
        self._is_multi_planar = buffer_type == videodev.BUF_TYPE_VIDEO_CAPTURE_MPLANE
        self.format = self._set_format(fourcc, size)
        self.rate_hz = self._set_rate(rate_hz)  # Setting the format resets the rate.
        self._planes = (videodev.Plane * len(self.format.strides))()

    def frames(self, timeout_s: float) -> Iterator[Frame]:
        """Starts the camera, and yields its frames until none comes for `timeout_s`."""
        count = videodev.REQBUFS(
            self._descriptor, count=_BUFFERS, type=self._type, memory=videodev.MEMORY_MMAP
        ).count
        memories = [self._map(index) for index in range(count)]
        for index in range(count):
            self._send(videodev.QBUF, index)
        videodev.STREAMON(self._descriptor, type=self._type)
        while select.select([self._descriptor], [], [], timeout_s)[0]:
            try:
                buffer = self._send(videodev.DQBUF)
            except BlockingIOError:
                continue
            frame = self._copy(buffer, memories[buffer.index])
            self._send(videodev.QBUF, buffer.index)
            yield frame

    def _set_format(self, fourcc: str, size: tuple[int, int]) -> FrameFormat:
        wanted = videodev.Format(type=self._type)
        pix = videodev.pix_of(wanted)
        pix.width, pix.height, pix.pixelformat = *size, videodev.fourcc_code(fourcc)
        pix.field = videodev.FIELD_NONE
        pix = videodev.pix_of(videodev.S_FMT(self._descriptor, type=self._type, fmt=wanted.fmt))
        if pix.field in (videodev.FIELD_SEQ_TB, videodev.FIELD_SEQ_BT, videodev.FIELD_ALTERNATE):
            raise InputError(
                "the camera sends its interlaced fields apart; read it through a command that "
                "joins them"
            )
        planes = pix.plane_fmt[: pix.num_planes] if self._is_multi_planar else [pix]
        return FrameFormat(
            videodev.fourcc_text(pix.pixelformat),
            (pix.width, pix.height),
            [plane.bytesperline for plane in planes],
            _yuv_coding(pix),
        )

    def _set_rate(self, rate_hz: float) -> float | None:
        """Returns the rate in use. Some drivers cannot set it, and some do not know it."""
        wanted = videodev.Fract(1000, round(1000 * rate_hz))
        with contextlib.suppress(OSError):
            videodev.S_PARM(self._descriptor, type=self._type, timeperframe=wanted)
        try:
            period = videodev.G_PARM(self._descriptor, type=self._type).timeperframe
        except OSError:
            return None
        return round(period.denominator / period.numerator, 3) if period.numerator else None

    def _send(self, request: videodev.Request, index: int = 0) -> Any:
        """Sends a request about one buffer. A multi-planar driver also fills `_planes`."""
        fields: dict[str, Any] = {}
        if self._is_multi_planar:
            location = videodev.Location(planes=ctypes.addressof(self._planes))
            fields = {"m": location, "length": len(self._planes)}
        return request(
            self._descriptor, index=index, type=self._type, memory=videodev.MEMORY_MMAP, **fields
        )

    def _planes_of(self, buffer: Any) -> Sequence[Any]:
        """A single-planar buffer describes its one plane itself, with the same field names."""
        return list(self._planes) if self._is_multi_planar else [buffer]

    def _map(self, index: int) -> list[NDArray[np.uint8]]:
        memories = (
            mmap.mmap(self._descriptor, plane.length, prot=mmap.PROT_READ, offset=plane.m.offset)
            for plane in self._planes_of(self._send(videodev.QUERYBUF, index))
        )
        return [np.frombuffer(memory, np.uint8) for memory in memories]

    def _copy(self, buffer: Any, memories: Sequence[NDArray[np.uint8]]) -> Frame:
        stamp_ns = buffer.timestamp.tv_sec * 10**9 + buffer.timestamp.tv_usec * 1000
        if buffer.flags & videodev.BUF_FLAG_ERROR:
            return Frame(None, stamp_ns)
        filled = [
            memory[getattr(plane, "data_offset", 0) : plane.bytesused]
            for memory, plane in zip(memories, self._planes_of(buffer), strict=True)
        ]
        return Frame(self.format.without_padding(filled), stamp_ns)


def _yuv_coding(pix: Any) -> YuvCoding:
    """A driver may leave the encoding and the range at 0. The colour space then implies them."""
    encoding = pix.ycbcr_enc or _DEFAULT_ENCODINGS.get(pix.colorspace, videodev.YCBCR_ENC_601)
    is_full_range = (
        pix.quantization == videodev.QUANTIZATION_FULL_RANGE
        if pix.quantization
        else pix.colorspace == videodev.COLORSPACE_JPEG
    )
    return YuvCoding(*_LUMA_WEIGHTS.get(encoding, _BT601), is_full_range)
