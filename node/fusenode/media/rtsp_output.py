"""Sends one topic's pictures to an RTSP server as H.264, for a network video recorder."""

import contextlib
import logging
import time
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.core.urls import Url, is_url, without_secrets
from fusenode.imaging.eight_bit import EightBitConverter
from fusenode.media.containers import stream_error
from fusenode.media.h264 import H264Track
from fusenode.media.stream_errors import RetrySchedule, StreamRefused
from fusewire import Image, Subscriber

log = logging.getLogger(__name__)

RETRY_S = 0.5
_TIMEOUT_S = 5  # MediaMTX takes seconds to refuse a login
_IDLE_S = 5.0  # After this the stream is closed, so that no viewer shows a frozen picture.
_KEY_PERIOD_NS = 1_000_000_000
_JUMP_NS = 5_000_000_000  # A longer step between stamps, or one backwards, is sent as 1 ms.


class _RtspSession:
    """One connection. The picture size is fixed, since the server announces it to its readers."""

    def __init__(self, url: Url, size: tuple[int, int], max_kbit_s: int) -> None:
        self.size = size
        options = {"rtsp_transport": "tcp", "timeout": str(_TIMEOUT_S * 10**6)}
        self._container = av.open(url.for_ffmpeg(), "w", "rtsp", container_options=options)
        tuning = {"preset": "ultrafast", "tune": "zerolatency", "forced-idr": "1", "crf": "23"}
        tuning |= {"maxrate": f"{max_kbit_s}k", "bufsize": f"{max_kbit_s // 2}k"}
        self._track = H264Track(self._container, 30, tuning | {"threads": "1"})
        self._stamp_ns: int | None = None
        self._time_ns, self._key_ns = 0, -_KEY_PERIOD_NS

    def send(self, pixels: NDArray[Any], stamp_ns: int) -> None:
        if self._stamp_ns is not None:
            passed_ns = stamp_ns - self._stamp_ns
            self._time_ns += passed_ns if 10**6 < passed_ns < _JUMP_NS else 10**6
        self._stamp_ns = stamp_ns
        if is_key := self._time_ns - self._key_ns >= _KEY_PERIOD_NS:
            self._key_ns = self._time_ns
        self._track.add(self._time_ns / 1e9, pixels, is_key=is_key)

    def close(self) -> None:
        with contextlib.suppress(av.FFmpegError):
            self._container.close()


class RtspOutput:
    """Sends pictures to a server, and reconnects whenever the connection is lost.

    Args:
        url: The rtsp:// or rtsps:// address to publish to, with a login if the server needs one.
        max_kbit_s: The highest bit rate, in kilobits per second.

    Raises:
        InputError: `url` is not an RTSP URL.
    """

    def __init__(self, url: str, max_kbit_s: int) -> None:
        if not (is_url(url) and Url.parse(url).is_rtsp):
            raise InputError("that is no RTSP URL; write rtsp:// and then HOST:PORT/PATH")
        self._url, self._name = Url.parse(url), without_secrets(url.strip())
        self._max_kbit_s = max_kbit_s
        self._session: _RtspSession | None = None
        self._retry_at_s, self._retries = 0.0, RetrySchedule(RETRY_S)
        self._has_tried = False
        self._problem: type[InputError] | None = None

    def send(self, pixels: NDArray[np.uint8], stamp_ns: int) -> None:
        """Sends an 8-bit grey or BGR picture, or drops it while the server is down.

        Raises:
            InputError: The server refuses the very first picture. Later refusals are only logged.
        """
        if time.monotonic() < self._retry_at_s:
            return
        pixels = _with_even_sides(pixels)
        size = pixels.shape[1], pixels.shape[0]
        if self._session and self._session.size != size:
            self.close()
        is_new = self._session is None
        try:
            self._session = self._session or _RtspSession(self._url, size, self._max_kbit_s)
            self._session.send(pixels, stamp_ns)
        except av.FFmpegError as error:
            self._fail(stream_error(error, f"cannot send to {self._name}"))
        else:
            if is_new:
                log.info("sending %dx%d to %s", *size, self._name)
                self._retries = RetrySchedule(RETRY_S)
            self._problem = None
        self._has_tried = True

    def close(self) -> None:
        """Ends the stream. The next picture starts a new one."""
        if self._session:
            self._session.close()
            self._session = None

    def _fail(self, problem: InputError) -> None:
        self.close()
        if isinstance(problem, StreamRefused) and not self._has_tried:
            raise problem from None
        if type(problem) is not self._problem:
            log.warning("%s; trying again until it works", problem)
        self._problem = type(problem)
        self._retry_at_s = time.monotonic() + self._retries.next_wait_s(problem)


def serve(url: str, topic: str, endpoint: str, max_kbit_s: int) -> None:
    """Sends the pictures on `topic` of the node at `endpoint` to `url`, until interrupted.

    Raises:
        InputError: The topic holds no pictures, or `RtspOutput` has raised.
    """
    output, eight_bit = RtspOutput(url, max_kbit_s), EightBitConverter()
    subscriber = Subscriber(topic, endpoint=endpoint, borrow=True, across_runs=True, set_pace=False)
    with subscriber, contextlib.closing(output):
        while True:
            if not (messages := subscriber.receive_all(_IDLE_S)):
                output.close()
            for image in messages[-1:]:
                if not isinstance(image, Image) or image.data.dtype.kind == "f":
                    raise InputError(f"{topic} holds no pictures; choose one like fused/image")
                output.send(eight_bit.convert(image.data, image.encoding), image.stamp_ns)


def _with_even_sides(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Pads the picture, since 4:2:0 chroma needs an even width and height."""
    padding = [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)] * (pixels.ndim - 2)
    return np.pad(pixels, padding, "edge") if np.any(padding) else pixels
