"""Reads network cameras and other live streams: RTSP, HTTP, and any other URL that FFmpeg opens."""

import logging
import math
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from fusenode.capture.network.connection import StreamConnection
from fusenode.capture.network.live_decoders import LivePictureDecoder, LiveSoundDecoder
from fusenode.capture.network.packet_reader import PacketReader, ReceivedPacket
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock, Source
from fusenode.sync.camera_clock import CameraClock
from fusewire import Image, Message

log = logging.getLogger(__name__)

_REPORT_WAIT_NS = 1_500_000_000
_LONG_REPORT_WAIT_NS = 12_000_000_000  # MediaMTX reports every 10 s.
# Connecting takes four round trips and the wait for a frame, so this is about 40 ms of delay.
_OTHER_DELAY_SETUP_S = 0.15
_MAX_BACKLOG_NS = 1_000_000_000
_CHECK_S = 1.0


class _CameraStream:
    """The connection, the clock and the decoder of one URL."""

    def __init__(
        self, topic: str, camera: CameraClock, source: str, kind: str, **options: Any
    ) -> None:
        self.timing = camera.add_stream()
        is_sound = kind == "microphone"
        self.connection = StreamConnection(source, "audio" if is_sound else "video", topic)
        self.decoder = (LiveSoundDecoder if is_sound else LivePictureDecoder)(
            topic, self.timing, kind=kind, **options
        )
        self.is_fused = False  # If so, a picture with an uncertain stamp is dropped.
        self._dropped = 0
        self._first_arrival_ns: int | None = None
        self._reports_promptly = True
        self._reported_setup_s: float | None = None  # of the latest connection that had a report

    def status(self) -> dict[str, Any]:
        return {
            "error": self.connection.error,
            "reconnects": self.connection.reconnects,
            "timed_by": "arrival" if self.timing.report_ns is None else "camera",
            "lag_ms": round(self.timing.lag_ns / 1e6),
            "shed": self._dropped,
        }

    def decode(
        self, reader: PacketReader, received: ReceivedPacket | None, now_ns: int
    ) -> Iterator[Message]:
        """Yields the messages for a packet. None means that the connection has ended."""
        if received is None:
            self._first_arrival_ns = None
            self.timing.restart()
            self.decoder.interrupt()
        elif now_ns - received.arrival_ns > _MAX_BACKLOG_NS:  # Decoding cannot keep up.
            self._dropped += 1
            self.decoder.interrupt()
        else:
            awaits_report = self._awaits_report(reader, received)
            for message in self.decoder.decode(reader, received):
                is_stamp_uncertain = awaits_report or self.timing.is_ahead(received.arrival_ns)
                if not (self.is_fused and is_stamp_uncertain and isinstance(message, Image)):
                    yield message

    def _awaits_report(self, reader: PacketReader, received: ReceivedPacket) -> bool:
        """Returns whether to wait for a new connection's first RTCP sender report.

        The connection's delay is unknown until then. If the camera's reports come late, the
        earlier delay is assumed, unless connecting took much more or less time than before.
        """
        has_other_delay = (
            self._reported_setup_s is not None
            and abs(reader.setup_s - self._reported_setup_s) > _OTHER_DELAY_SETUP_S
        )
        if self._first_arrival_ns is None:
            self._first_arrival_ns = received.arrival_ns
            if has_other_delay and self.is_fused:
                log.info("%s has another delay; its pictures wait for a time report", reader.name)
        age_ns = received.arrival_ns - self._first_arrival_ns
        is_new = age_ns < _REPORT_WAIT_NS
        if received.report_ns is not None:
            self._reports_promptly |= is_new
            self._reported_setup_s = reader.setup_s
            return False
        self._reports_promptly &= is_new
        return self._reports_promptly or (has_other_delay and age_ns < _LONG_REPORT_WAIT_NS)


_Delivery = tuple[_CameraStream, PacketReader, ReceivedPacket | None]


class NetworkCamera(Source):
    """Reads the streams of one camera, which share its clock.

    Each stream reconnects by itself, without limit, while the others continue.

    Args:
        streams: For each topic, its `source` (a URL) and its sensor's `kind`. Further options are
            `latency_ms`, `profile` or `intrinsics` for pictures, and `channels` for sound.

    Raises:
        InputError: A login or a path is wrong, or a stream lacks the track or the channels.
    """

    free_running = noiseless = True

    def __init__(self, streams: Mapping[str, Mapping[str, Any]]) -> None:
        self._last_loop_s = -math.inf
        camera = CameraClock()
        self._streams = {
            topic: _CameraStream(topic, camera, **options) for topic, options in streams.items()
        }
        with ThreadPoolExecutor() as pool:
            readers = [pool.submit(s.connection.open_first) for s in self._streams.values()]
        self.outputs = {}
        fused_count = sum(options["kind"] in ("camera", "thermal") for options in streams.values())
        for (topic, stream), reader in zip(self._streams.items(), readers, strict=True):
            try:
                stream.decoder.prepare(reader.result())
            except InputError as error:
                raise type(error)(f"{topic}: {error}" if len(streams) > 1 else error) from None
            stream.is_fused = fused_count > 1
            self.outputs |= stream.decoder.outputs

    @property
    def patience_s(self) -> float:  # type: ignore[override]
        """Unlimited while `read` is looping, since a restart cannot help a silent camera."""
        is_looping = time.monotonic() - self._last_loop_s < Source.patience_s
        return math.inf if is_looping else Source.patience_s

    def status(self) -> dict[str, Any]:
        """Returns each topic's error, reconnections, timing method, lag and dropped packets."""
        return {topic: stream.status() for topic, stream in self._streams.items()}

    def read(self, clock: Clock) -> Iterator[Message]:
        arrived: queue.SimpleQueue[_Delivery] = queue.SimpleQueue()
        stop = threading.Event()

        def deliver(*delivery: *_Delivery) -> None:
            arrived.put(delivery)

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
                self._last_loop_s = time.monotonic()
                try:
                    stream, reader, received = arrived.get(timeout=_CHECK_S)
                except queue.Empty:
                    continue
                yield from stream.decode(reader, received, clock.now_ns())
        finally:
            stop.set()
        raise RuntimeError("the thread of a connection has failed")
