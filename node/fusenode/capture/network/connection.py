"""Keeps one network stream connected."""

import errno
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import av
from av.container import InputContainer

from fusenode.capture.network.packet_reader import QUICK_START, PacketReader, ReceivedPacket
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.core.urls import Url, without_secrets
from fusenode.media import containers
from fusenode.media.stream_errors import (
    RetrySchedule,
    ServerError,
    StreamDown,
    StreamNotFound,
    StreamRefused,
)

log = logging.getLogger(__name__)

SILENCE_S = 3.0
RETRY_S = 0.25
MISSING_GRACE_S = 10.0  # A relay server has no path until its camera starts to publish.
_LONG_TIMEOUT_S = 10.0
# Every eighth attempt has the long time-out. The others give up early, and so reconnect sooner.
_LONG_TIMEOUT_EVERY = 8
_HUNG_S = 45.0  # FFmpeg's time-outs do not cover DNS look-ups.
_FORMATS_WITH_HEADERS = ",".join(av.formats_available - containers.HEADERLESS_FORMATS)


class StreamConnection:
    """Connects to one track of a URL, and reconnects whenever it is lost.

    Args:
        url: The stream's address, with a login if it needs one.
        media: "video" or "audio".
        label: What the log calls this stream.

    Attributes:
        error: Why the stream is down, or None while it works.
        reconnects: How often it has come back.
    """

    def __init__(self, url: str, media: str, label: str) -> None:
        self.error: str | None = None
        self.reconnects = 0
        self._url, self._media, self._label = Url.parse(url), media, label
        self._name = without_secrets(url.strip())
        self._reader: PacketReader | None = None
        self._timeout_s = _LONG_TIMEOUT_S  # the time to allow for connecting
        self._failures = 0
        self._is_headerless = False
        self._retries = RetrySchedule(RETRY_S)
        self._active_s = math.inf  # It cannot hang before `run`, which may come minutes later.

    @property
    def is_hung(self) -> bool:
        """Whether `run` has been blocked for much longer than any time-out allows."""
        return time.monotonic() - self._active_s > _HUNG_S

    def open_first(self) -> PacketReader | None:
        """Makes the first connection. Returns None if the stream is down and may come back.

        Raises:
            InputError: The login, the path or the track is wrong, so the user must correct it.
        """
        deadline_s = time.monotonic() + MISSING_GRACE_S
        while True:
            try:
                self._reader = self._open()
                return self._reader
            except StreamDown as error:
                if isinstance(error, ServerError) and self._url.is_rtsp:
                    # The stream may lack our track. Opening all tracks gives a clear error then.
                    with suppress(StreamDown):
                        self._open(every_track=True).close()
                self._record_failure(error)
                return None
            except StreamNotFound:
                if time.monotonic() > deadline_s:
                    raise
                time.sleep(RETRY_S)

    def run(
        self,
        clock: Clock,
        deliver: Callable[[PacketReader, ReceivedPacket | None], None],
        stop: threading.Event,
    ) -> None:
        """Reads and reconnects until `stop` is set. Run it in a thread of its own.

        It never pauses reading, so that arrival times are right and no backlog builds up.

        Args:
            clock: Gives the arrival times.
            deliver: Called with each packet, and with None whenever a connection ends.
            stop: Ends the loop.
        """
        while not stop.is_set():
            started_s = self._active_s = time.monotonic()
            try:
                reader, self._reader = self._reader or self._open(), None
                with closing(reader):
                    self._read(reader, clock, deliver, stop)
            except InputError as error:
                self._record_failure(error)
                wait_s = self._retries.next_wait_s(error)
                # A planned wait must not count as hanging.
                self._active_s = max(started_s + wait_s, time.monotonic())
                stop.wait(self._active_s - time.monotonic())

    def _read(
        self,
        reader: PacketReader,
        clock: Clock,
        deliver: Callable[[PacketReader, ReceivedPacket | None], None],
        stop: threading.Event,
    ) -> None:
        try:
            for received in reader.read(clock):
                if stop.is_set():
                    return
                if self.error and received.packet.size:
                    log.info("%s is back", self._label)
                    self.error, self._failures = None, 0
                    self._retries = RetrySchedule(RETRY_S)
                    self.reconnects += 1
                self._active_s = time.monotonic()
                deliver(reader, received)
        finally:
            deliver(reader, None)
        raise StreamDown(f"{self._name} has closed the stream")

    def _open(self, *, every_track: bool = False) -> PacketReader:
        is_long = self._failures % _LONG_TIMEOUT_EVERY == _LONG_TIMEOUT_EVERY - 1
        timeout_s, started_s = _LONG_TIMEOUT_S if is_long else self._timeout_s, time.monotonic()
        try:
            container = self._connect(timeout_s, every_track)
        except av.FFmpegError as error:
            raise containers.stream_error(error, f"cannot read {self._name}") from None
        setup_s = time.monotonic() - started_s
        self._timeout_s = min(max(2 * setup_s, SILENCE_S), _LONG_TIMEOUT_S)
        try:
            if container.duration and not self._url.is_rtsp:
                raise StreamRefused(
                    f"{self._name} is a file, not a live stream; download it and name it"
                )
            return PacketReader(container, self._media, self._name, setup_s)
        except InputError:
            container.close()
            raise

    def _connect(self, timeout_s: float, every_track: bool) -> InputContainer:
        try:
            container: InputContainer = av.open(
                self._url.for_ffmpeg(),
                "r",
                container_options=self._options(every_track),
                timeout=(timeout_s, SILENCE_S),
                **containers.OPEN_ARGUMENTS,
            )
        except av.FFmpegError as error:
            # EINVAL means that the format is not on the whitelist, and so has no header.
            if error.errno != errno.EINVAL or self._url.is_rtsp or self._is_headerless:
                raise
            self._is_headerless = True
            return self._connect(timeout_s, every_track)
        return container

    def _options(self, every_track: bool) -> dict[str, str]:
        if self._is_headerless:
            # Without a decoder, the times that FFmpeg fills in between time stamps are wrong.
            return QUICK_START | containers.NO_DECODERS | {"fflags": "nofillin"}
        if not self._url.is_rtsp:
            return QUICK_START | {"format_whitelist": _FORMATS_WITH_HEADERS}
        # Over UDP a lost packet smears the picture until the next key frame.
        options = QUICK_START | {"rtsp_flags": "prefer_tcp", "probesize": "32"}
        if not every_track:  # With two tracks, FFmpeg shifts times when the camera's clock is set.
            options["allowed_media_types"] = self._media
        if self._media == "video":
            options["fflags"] = "noparse+nofillin"
        return options

    def _record_failure(self, error: InputError) -> None:
        self._failures += 1
        if self.error is None or (isinstance(error, StreamRefused) and str(error) != self.error):
            log.warning("%s is down, and will be waited for: %s", self._label, error)
        self.error = str(error)
