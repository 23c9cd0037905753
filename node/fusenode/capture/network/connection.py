"""Keeps one network stream connected, in a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import av

from fusenode.capture.network.failures import (
    BadLogin,
    Down,
    Failed,
    Missing,
    Refused,
    login_waits_s,
)
from fusenode.capture.network.feed import QUICK_START, Arrival, Feed
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.core.urls import Url, without_secrets
from fusenode.media.decoding import OPEN_ARGUMENTS

log = logging.getLogger(__name__)

SILENCE_S = 3.0
RETRY_S = 0.25
MISSING_GRACE_S = 10.0  # a relay knows a path only once its camera has begun to publish there
_PATIENT_S = 10.0
_PATIENT_EVERY = 8  # attempts; the others give up early, to notice soon that a cut is over
_REFUSED_RETRY_S = 3.0
_HUNG_S = 45.0  # FFmpeg's time-outs do not cover a name server


def explained(error: av.FFmpegError, failure: str) -> InputError:
    """FFmpeg's own text would show the whole URL."""
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return BadLogin(f"{failure}: the login was refused; check the URL's user name and password")
    if isinstance(error, av.HTTPNotFoundError | av.HTTPBadRequestError):
        return Missing(f"{failure}: it has no stream at that path; check the URL's path")
    if isinstance(error, av.ProtocolNotFoundError):
        return Refused(f"{failure}: the protocol is unknown; start the URL with rtsp:// or http://")
    if isinstance(error, av.ExitError):
        return Down(f"{failure}: no answer in time")
    return (Down if isinstance(error, OSError) else Failed)(f"{failure}: {error.strerror}")


class Connection:
    """`media` is "video" or "audio". `label` tells the user which stream this is."""

    def __init__(self, url: str, media: str, label: str) -> None:
        self.error: str | None = None
        self.reconnects = 0
        self._url, self._media, self._label = Url.parse(url), media, label
        self._name = without_secrets(url.strip())
        self._feed: Feed | None = None
        self._usual_s = _PATIENT_S  # the time to allow for connecting
        self._failures = 0
        self._login_waits_s = login_waits_s()
        self._active_s = math.inf  # the rest of the node may take minutes to start

    @property
    def is_hung(self) -> bool:
        return time.monotonic() - self._active_s > _HUNG_S

    def open_first(self) -> Feed | None:
        """None if the stream is down. Raises what only the user can mend."""
        deadline_s = time.monotonic() + MISSING_GRACE_S
        while True:
            try:
                self._feed = self._open()
                return self._feed
            except Down as error:
                if isinstance(error, Failed) and self._url.is_rtsp:
                    with suppress(Down):  # to play no track at all is an error, but which one?
                        self._open(every_track=True).close()
                self._note(error)
                return None
            except Missing:
                if time.monotonic() > deadline_s:
                    raise
                time.sleep(RETRY_S)

    def run(
        self, clock: Clock, deliver: Callable[[Feed, Arrival | None], None], stop: threading.Event
    ) -> None:
        """Each connection's arrivals, and then None. Reads without pause, so nothing goes stale."""
        while not stop.is_set():
            started_s = self._active_s = time.monotonic()
            try:
                feed, self._feed = self._feed or self._open(), None
                with closing(feed):
                    self._read(feed, clock, deliver, stop)
            except InputError as error:
                self._note(error)
                # To wait is not to hang.
                self._active_s = max(started_s + self._wait_s(error), time.monotonic())
                stop.wait(self._active_s - time.monotonic())

    def _wait_s(self, error: InputError) -> float:
        if isinstance(error, BadLogin):
            return next(self._login_waits_s)
        return _REFUSED_RETRY_S if type(error) is Refused else RETRY_S

    def _read(
        self,
        feed: Feed,
        clock: Clock,
        deliver: Callable[[Feed, Arrival | None], None],
        stop: threading.Event,
    ) -> None:
        try:
            for arrival in feed.arrivals(clock):
                if stop.is_set():
                    return
                if self.error and arrival.packet.size:
                    log.info("%s is back", self._label)
                    self.error, self._failures = None, 0
                    self._login_waits_s = login_waits_s()
                    self.reconnects += 1
                self._active_s = time.monotonic()
                deliver(feed, arrival)
        finally:
            deliver(feed, None)
        raise Down(f"{self._name} has closed the stream")

    def _open(self, *, every_track: bool = False) -> Feed:
        options = dict(QUICK_START)
        if self._url.is_rtsp:
            # Over UDP a lost packet smears the picture until the next key frame.
            options.update(rtsp_flags="prefer_tcp", probesize="32")
            if not every_track:  # with two, FFmpeg moves their times when the camera's clock is set
                options.update(allowed_media_types=self._media)
            if self._media == "video":
                options.update(fflags="noparse+nofillin")
        patient = self._failures % _PATIENT_EVERY == _PATIENT_EVERY - 1
        started_s = time.monotonic()
        try:
            container = av.open(
                self._url.for_ffmpeg(),
                "r",
                container_options=options,
                timeout=(_PATIENT_S if patient else self._usual_s, SILENCE_S),
                **OPEN_ARGUMENTS,
            )
        except av.FFmpegError as error:
            raise explained(error, f"cannot read {self._name}") from None
        self._usual_s = min(max(2 * (time.monotonic() - started_s), SILENCE_S), _PATIENT_S)
        try:
            if container.duration and not self._url.is_rtsp:
                raise Refused(f"{self._name} is a file, not a live stream; download it and name it")
            return Feed(container, self._media, self._name)
        except InputError:
            container.close()
            raise

    def _note(self, error: InputError) -> None:
        self._failures += 1
        if self.error is None or (isinstance(error, Refused) and str(error) != self.error):
            log.warning("%s is down, and will be waited for: %s", self._label, error)
        self.error = str(error)
