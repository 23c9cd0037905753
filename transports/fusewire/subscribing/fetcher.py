"""Fetches a subscriber's missed messages from the node's control socket, without blocking."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import zmq

from fusewire import codec
from fusewire.directory import Directory
from fusewire.endpoint import Endpoint
from fusewire.gateway.history import has_history
from fusewire.local.receiver import Delivery
from fusewire.log_throttle import LogThrottle
from fusewire.messages import Hypothesis
from fusewire.reactor import Reactor, Socket, waiting_messages
from fusewire.subscribing.recovery import Recovery

log = logging.getLogger("fusewire")

RETRY_S, MAX_TRIES = 3.0, 4
_IN_TRANSIT_S = 0.5  # the directory may arrive before a message on another connection


@dataclass
class _Fetch:
    due_s: float
    tries: int = 0
    request: dict[str, Any] | None = None
    socket: "Socket | None" = None


class Fetcher:
    """Passes messages on to `deliver`, after it has filled any gap before them.

    Every call must hold the subscriber's lock. Any thread may call `add`, and only the reactor's
    thread may call the other methods.
    """

    def __init__(
        self,
        topics: Collection[str],
        directory: Directory,
        reactor: Reactor,
        deliver: Callable[[Delivery], None],
    ) -> None:
        self.is_direct = False
        self._directory, self._reactor, self._deliver = directory, reactor, deliver
        latest = directory.latest or {}
        self._recoveries = {t: Recovery(directory.key.name, latest.get(t)) for t in topics}
        self._fetches: dict[str, _Fetch] = {}
        self._failures = LogThrottle()

    def is_behind(self, topic: str) -> bool:
        return self._recoveries[topic].is_behind

    def add(self, delivery: Delivery) -> None:
        topic = delivery.message.topic
        if not self._recovers(topic, delivery.message.kind):
            self._deliver(delivery)
            return
        self._deliver_all(self._recoveries[topic].add(delivery))
        if self.is_behind(topic) and topic not in self._fetches:
            self._fetches[topic] = _Fetch(due_s=0)
            self._reactor.wake()

    def follow(self, directory: Directory, topics: Iterable[str]) -> None:
        """Checks `topics` for missed messages, using a directory from their own socket."""
        self._directory = directory
        for topic in topics:
            listing, latest = directory.topics.get(topic), (directory.latest or {}).get(topic)
            if directory.finished:  # the node has exited
                self._deliver_all(self._recoveries[topic].give_up())
            elif latest and (not self.is_direct or (listing and listing.kind == Hypothesis.kind)):
                self._recoveries[topic].expect(latest)
                if self.is_behind(topic):
                    self._fetches.setdefault(topic, _Fetch(time.monotonic() + _IN_TRANSIT_S))

    def serve(self) -> None:
        """Reads answers, and sends the requests that are due."""
        for topic, fetch in list(self._fetches.items()):
            for frames in waiting_messages(fetch.socket, 1) if fetch.socket else ():
                self._take_answer(topic, fetch, frames)
            if self.is_behind(topic) and time.monotonic() >= fetch.due_s:
                if fetch.tries < MAX_TRIES:
                    self._send_request(topic, fetch)
                else:
                    self._give_up(topic, f"{self._control.address} does not answer")
            if not self.is_behind(topic):
                self._close_request(self._fetches.pop(topic))

    def close(self) -> None:
        while self._fetches:
            self._close_request(self._fetches.popitem()[1])

    @property
    def _control(self) -> Endpoint:
        return Endpoint.parse(self._directory.control)

    def _recovers(self, topic: str, kind: str) -> bool:
        if self._directory.latest is None:  # this node keeps no history
            return False
        # The node keeps finals always, but the other kinds only while it forwards them.
        return kind == Hypothesis.kind if self.is_direct else has_history(topic, kind)

    def _send_request(self, topic: str, fetch: _Fetch) -> None:
        self._close_request(fetch)  # so that a late answer is never taken for this request's
        fetch.request = self._recoveries[topic].request
        fetch.socket = self._control.connect(zmq.REQ)
        fetch.tries, fetch.due_s = fetch.tries + 1, time.monotonic() + RETRY_S
        self._reactor.watch(fetch.socket, lambda: None)  # `serve` is called after every event
        about = {"op": "missed", "rig": self._control.rig, "topic": topic}
        fetch.socket.send(codec.pack(about | fetch.request))

    def _take_answer(self, topic: str, fetch: _Fetch, frames: list[memoryview]) -> None:
        assert fetch.request
        fetch.tries, fetch.due_s = 0, 0
        try:
            answer, fetched = codec.unpack_map(frames[0]), codec.messages_from_frames(frames[1:])
            run, more = str(answer["run"]), bool(answer["more"])
        except (KeyError, ValueError) as error:
            self._give_up(topic, f"the node's answer is invalid ({error!r})")
        else:
            self._deliver_all(self._recoveries[topic].fill(fetch.request, run, fetched, more=more))

    def _give_up(self, topic: str, reason: str) -> None:
        if self._failures.should_log():
            log.warning("cannot fetch what was missed of %s: %s", topic, reason)
        self._deliver_all(self._recoveries[topic].give_up())

    def _deliver_all(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            self._deliver(delivery)

    def _close_request(self, fetch: _Fetch) -> None:
        if fetch.socket:
            self._reactor.unwatch(fetch.socket)
            fetch.socket.close()
            fetch.socket = None
