"""Network cameras and other live streams: RTSP, HTTP, and whatever else FFmpeg opens by URL."""

import math
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from fusenode.capture.network.connection import Connection
from fusenode.capture.network.feed import Arrival, Feed
from fusenode.capture.network.live import LivePictures, LiveSound
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock, Source
from fusenode.sync.camera_clock import CameraClock
from fusewire import Image, Message

_REPORT_WAIT_NS = 1_500_000_000
_MAX_BACKLOG_NS = 1_000_000_000
_CHECK_S = 1.0


class _Stream:
    """One URL, from its connection to its messages."""

    def __init__(
        self, topic: str, camera: CameraClock, source: str, kind: str, **options: Any
    ) -> None:
        self.timing = camera.add_stream()
        is_sound = kind == "microphone"
        self.connection = Connection(source, "audio" if is_sound else "video", topic)
        self.decoder = (LiveSound if is_sound else LivePictures)(
            topic, self.timing, kind=kind, **options
        )
        self.is_joined = False  # with another stream, so that a wrong stamp is worse than none
        self._shed = 0
        self._first_arrival_ns: int | None = None
        self._reports_promptly = True

    def status(self) -> dict[str, Any]:
        return {
            "error": self.connection.error,
            "reconnects": self.connection.reconnects,
            "timed_by": "arrival" if self.timing.report_ns is None else "camera",
            "lag_ms": round(self.timing.lag_ns / 1e6),
            "shed": self._shed,
        }

    def take(self, feed: Feed, arrival: Arrival | None, now_ns: int) -> Iterator[Message]:
        if arrival is None:
            self._first_arrival_ns = None
            self.timing.restart()
            self.decoder.interrupt()
        elif now_ns - arrival.arrival_ns > _MAX_BACKLOG_NS:  # decoding cannot keep up
            self._shed += 1
            self.decoder.interrupt()
        else:
            awaits_report = self._awaits_report(arrival)
            for message in self.decoder.take(feed, arrival):
                is_unsure = awaits_report or self.timing.is_ahead(arrival.arrival_ns)
                if not (self.is_joined and is_unsure and isinstance(message, Image)):
                    yield message

    def _awaits_report(self, arrival: Arrival) -> bool:
        """A new connection may have a new delay, which only its first sender report reveals."""
        if self._first_arrival_ns is None:
            self._first_arrival_ns = arrival.arrival_ns
        is_young = arrival.arrival_ns - self._first_arrival_ns < _REPORT_WAIT_NS
        if arrival.report_ns is not None:
            self._reports_promptly |= is_young
            return False
        self._reports_promptly &= is_young
        return self._reports_promptly


class NetworkCamera(Source):
    """`streams` maps each topic to its `source` and further options. All share the camera's clock.

    Each stream reconnects by itself, for ever, while the others carry on.
    """

    free_running = noiseless = True

    def __init__(self, streams: Mapping[str, Mapping[str, Any]]) -> None:
        self._turned_s = -math.inf
        camera = CameraClock()
        self._streams = {
            topic: _Stream(topic, camera, **options) for topic, options in streams.items()
        }
        with ThreadPoolExecutor() as pool:
            feeds = [pool.submit(s.connection.open_first) for s in self._streams.values()]
        self.outputs = {}
        fused_count = sum(options["kind"] in ("camera", "thermal") for options in streams.values())
        for (topic, stream), feed in zip(self._streams.items(), feeds, strict=True):
            try:
                stream.decoder.expect(feed.result())
            except InputError as error:
                raise type(error)(f"{topic}: {error}" if len(streams) > 1 else error) from None
            stream.is_joined = fused_count > 1
            self.outputs |= stream.decoder.outputs

    @property
    def patience_s(self) -> float:  # type: ignore[override]
        """While `read` keeps turning, a silence is the camera's, and no restart would end it."""
        is_turning = time.monotonic() - self._turned_s < Source.patience_s
        return math.inf if is_turning else Source.patience_s

    def status(self) -> dict[str, Any]:
        return {topic: stream.status() for topic, stream in self._streams.items()}

    def read(self, clock: Clock) -> Iterator[Message]:
        arrived: queue.SimpleQueue[tuple[_Stream, Feed, Arrival | None]] = queue.SimpleQueue()
        stop = threading.Event()

        def deliver(stream: _Stream, feed: Feed, arrival: Arrival | None) -> None:
            arrived.put((stream, feed, arrival))

        threads = [
            threading.Thread(None, s.connection.run, topic, (clock, partial(deliver, s), stop))
            for topic, s in self._streams.items()
        ]
        for thread in threads:
            thread.daemon = True
            thread.start()
        try:
            while all(thread.is_alive() for thread in threads):
                if any(stream.connection.is_hung for stream in self._streams.values()):
                    raise InputError("connecting hangs; check the network's name server")
                self._turned_s = time.monotonic()
                try:
                    stream, feed, arrival = arrived.get(timeout=_CHECK_S)
                except queue.Empty:
                    continue
                yield from stream.take(feed, arrival, clock.now_ns())
        finally:
            stop.set()
        raise RuntimeError("the thread of a connection has failed")
