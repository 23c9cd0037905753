"""Republishes another host's topics here, with their stamps converted to this host's clock."""

import logging
import threading
import time
from collections.abc import Collection
from functools import partial
from typing import Any

from fusenode.core.parts import Clock
from fusenode.hosts import coding
from fusenode.hosts.clock_probe import ClockProbe
from fusenode.hosts.compressions import RAW, coded_topic
from fusenode.hosts.relay import Relay, Route
from fusenode.sync.host_clock import HostClock
from fusewire import Hypothesis, Image, Message, Subscriber, topics
from fusewire.endpoint import Endpoint
from fusewire.messages import KINDS

log = logging.getLogger(__name__)

_STAMP_KEYS = ("start_ns", "end_ns")
_WARN_AFTER_NS = 5_000_000_000
_CLOCK_POLL_S = 0.02


class Link(Relay):
    """Pictures are sent with `compression`, except for the topics in `lossless`."""

    def __init__(self, host: str, peer: str, compression: str, lossless: Collection[str]) -> None:
        self._host, self._compression, self._lossless = host, compression, lossless
        self._peer = Subscriber(topics.DIRECTORY, endpoint=peer)
        self._clock_probe: ClockProbe | None = None
        self._was_up: bool | None = None

    def status(self) -> dict[str, Any]:
        if not (clock := self._their_clock()):
            return {"link": "down"}
        return {
            "link": "up" if self._was_up else "down",
            "offset_ms": round(-clock.offset_ns / 1e6, 2),
            "drift_ppm": round(-clock.drift * 1e6, 1),
            "round_trip_ms": round(clock.round_trip_ns / 1e6, 2),
        }

    def routes(self, clock: Clock) -> dict[str, Route]:
        directory = self._peer.directory
        if directory and not self._clock_probe:
            self._clock_probe = ClockProbe(Endpoint.parse(directory.control), clock)
            threading.Thread(target=self._clock_probe.run, name="clock probe", daemon=True).start()
        self._log_changes(has_waited=clock.now_ns() > clock.start_ns + _WARN_AFTER_NS)
        if not (directory and self._their_clock()):
            return {}
        routes = {}
        for origin, listing in directory.topics.items():
            topic = f"{self._host}/{origin}" if origin == topics.HEALTH else origin
            is_internal = "/node/" in f"/{origin}" and origin != topics.HEALTH
            if listing.kind in KINDS and not listing.relayed and not is_internal:
                if listing.kind == Image.kind and self._compression != RAW:
                    compression = "lossless" if origin in self._lossless else self._compression
                    origin = coded_topic(origin, compression)
                convert = partial(self._to_local, topic=topic, kind=listing.kind)
                routes[topic] = Route(KINDS[listing.kind], self._peer.endpoint, origin, convert)
        return routes

    def _their_clock(self, *, wait: bool = False) -> HostClock | None:
        """Returns None until the clock is measured, which is repeated when their node restarts."""
        while True:
            directory, probe = self._peer.directory, self._clock_probe
            clock = probe.clock_of(directory.key.name) if directory and probe else None
            if clock or not wait:
                return clock
            time.sleep(_CLOCK_POLL_S)

    def _log_changes(self, *, has_waited: bool) -> None:
        is_up = bool(self._clock_probe and self._clock_probe.is_answered and self._their_clock())
        if is_up != self._was_up and (is_up or has_waited or self._was_up):
            self._was_up = is_up
            if is_up:
                log.info("connected")
            else:
                log.warning("%s", Endpoint.parse(self._peer.endpoint).no_answer())

    def _to_local(self, message: Message, topic: str, kind: str) -> Message | None:
        if not (clock := self._their_clock(wait=kind != Image.kind)):
            return None
        if kind == Image.kind and self._compression != RAW:
            message = coding.decode(message, topic)
        message.topic, message.stamp_ns = topic, clock.ours(message.stamp_ns)
        if isinstance(message, Hypothesis):
            message.data = _with_local_stamps(message.data, clock)
        return message


def _with_local_stamps(value: Any, clock: HostClock) -> Any:
    if isinstance(value, list):
        return [_with_local_stamps(item, clock) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: clock.ours(item)
        if key in _STAMP_KEYS and type(item) is int
        else _with_local_stamps(item, clock)
        for key, item in value.items()
    }
