"""Pushes one topic's pictures to an RTSP server as H.264, for a video recorder."""

import contextlib
import logging
import time
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from fusenode.capture.network.connection import explained
from fusenode.capture.network.failures import BadLogin, Refused, login_waits_s
from fusenode.core.errors import InputError
from fusenode.core.urls import Url, is_url, without_secrets
from fusenode.imaging.eight_bit import EightBit
from fusenode.media.h264 import H264Track
from fusewire import Image, Subscriber

log = logging.getLogger(__name__)

RETRY_S = 0.5
_REFUSED_RETRY_S = 3.0
_TIMEOUT_S = 5  # MediaMTX takes seconds to refuse a login
_IDLE_S = 5.0  # then the stream is ended, so that the recorder does not show a frozen picture
_KEY_PERIOD_NS = 1_000_000_000
_JUMP_NS = 5_000_000_000


class _Session:
    """One connection. Its size is fixed, since the server has announced it to its readers."""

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
    """Reconnects for ever. Only a server that refuses the very first picture is an error."""

    def __init__(self, url: str, max_kbit_s: int) -> None:
        if not (is_url(url) and Url.parse(url).is_rtsp):
            raise InputError("that is no RTSP URL; write rtsp:// and then HOST:PORT/PATH")
        self._url, self._name = Url.parse(url), without_secrets(url.strip())
        self._max_kbit_s = max_kbit_s
        self._session: _Session | None = None
        self._retry_at_s, self._login_waits_s = 0.0, login_waits_s()
        self._has_tried = False
        self._problem: type[InputError] | None = None

    def send(self, pixels: NDArray[np.uint8], stamp_ns: int) -> None:
        if time.monotonic() < self._retry_at_s:
            return
        pixels = _with_even_sides(pixels)
        size = pixels.shape[1], pixels.shape[0]
        if self._session and self._session.size != size:
            self.close()
        is_new = self._session is None
        try:
            self._session = self._session or _Session(self._url, size, self._max_kbit_s)
            self._session.send(pixels, stamp_ns)
        except av.FFmpegError as error:
            self._fail(explained(error, f"cannot send to {self._name}"))
        else:
            if is_new:
                log.info("sending %dx%d to %s", *size, self._name)
                self._login_waits_s = login_waits_s()
            self._problem = None
        self._has_tried = True

    def close(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _fail(self, problem: InputError) -> None:
        self.close()
        refused = isinstance(problem, Refused)
        if refused and not self._has_tried:
            raise problem from None
        if type(problem) is not self._problem:
            log.warning("%s; trying again until it works", problem)
        self._problem = type(problem)
        wait_s = _REFUSED_RETRY_S if refused else RETRY_S
        if isinstance(problem, BadLogin):
            wait_s = next(self._login_waits_s)
        self._retry_at_s = time.monotonic() + wait_s


def serve(url: str, topic: str, endpoint: str, max_kbit_s: int) -> None:
    output, eight_bit = RtspOutput(url, max_kbit_s), EightBit()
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
    """As 4:2:0 chroma needs."""
    padding = [(0, side % 2) for side in pixels.shape[:2]] + [(0, 0)] * (pixels.ndim - 2)
    return np.pad(pixels, padding, "edge") if np.any(padding) else pixels
