"""A node's endpoint: forwards subscribed topics to any ZeroMQ client, and introduces peers."""

import dataclasses
import secrets
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import zmq

from fusewire import codec
from fusewire.directory import Directory
from fusewire.door import Door, LoopbackDoor, Network, NetworkDoor
from fusewire.endpoint import DEFAULT_ENDPOINT, Endpoint
from fusewire.errors import WireError
from fusewire.inlet import Delivery
from fusewire.inlets import Inlets
from fusewire.memory import Address, Segment
from fusewire.messages import Hypothesis, Message
from fusewire.outlet import Outlet
from fusewire.pool import ArrayPool
from fusewire.publisher import new_epoch
from fusewire.reactor import Reactor, Socket, waiting_messages
from fusewire.registry import Registry
from fusewire.topics import prefix_of

FINALS_KEPT = 256
_ANNOUNCE_PERIOD_S = 1.0
_SWEEP_PERIOD_S = 0.2
_SECRET_BYTES = 16
_SUBSCRIPTIONS_A_TURN = 1024


class Gateway:
    """Serves `endpoint`, and `network` if given, from a thread of its own. Port 0 picks a free one.

    `now_ns` is the clock of the node's stamps, which other hosts ask for.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        network: Network | None = None,
        now_ns: Callable[[], int] = time.time_ns,
    ) -> None:
        self.dropped = 0  # requests and messages that were malformed, oversized or refused
        self._now_ns = now_ns
        self._context: zmq.Context[Socket] = zmq.Context()
        try:
            self._loopback = LoopbackDoor(self._context, Endpoint.parse(endpoint))
            self._network = NetworkDoor(self._context, network) if network else None
        except WireError:
            self._context.destroy()
            raise
        self._doors: list[Door] = [self._loopback, *filter(None, [self._network])]
        self.endpoint = self._loopback.address
        self._secret = secrets.token_bytes(_SECRET_BYTES)
        self._key = Segment(_SECRET_BYTES)
        self._key.memory[:] = self._secret
        self.directory = Directory(self._loopback.control_address, self._key.address)
        self._registry = Registry()
        self._finals: defaultdict[str, deque[list[codec.Bytes]]]
        self._finals = defaultdict(lambda: deque(maxlen=FINALS_KEPT))
        self._pools: defaultdict[str, ArrayPool] = defaultdict(ArrayPool)
        self._epoch = new_epoch()
        self._sent: Counter[str] = Counter()
        self._announced_s = self._swept_s = 0.0
        self._listed_links: frozenset[str] = frozenset()
        self._relay = Outlet(self._secret)
        self._reactor = Reactor("fusewire gateway", self._tick)
        self._inlets = Inlets(self._reactor, threading.Condition(), self._forward, self._drop)
        for door in self._doors:
            self._reactor.watch(door.clients, partial(self._read_subscriptions, door.clients))
            self._reactor.watch(door.control, partial(self._read_requests, door.control))
        if self._network:
            self._reactor.watch(self._network.guard, self._network.check_keys)
        self._reactor.watch(self._relay.fd, lambda: None)
        self._reactor.start()

    @property
    def is_serving(self) -> bool:
        """False if its thread is stuck."""
        return time.monotonic() - self._announced_s < 5 * _ANNOUNCE_PERIOD_S

    def end_topics(self, topics: Mapping[str, type[Message]]) -> None:
        """Tells subscribers that nothing more will come. Close the topics' publisher first."""

        def end() -> None:
            self._registry.end({topic: kind.kind for topic, kind in topics.items()})
            self._refresh()

        self._reactor.call_soon(end)

    def close(self, *, finished: bool = False) -> None:
        """`finished` ends the subscribers' loops; otherwise they wait for the node to return."""
        self._reactor.stop()
        if finished:
            self.directory = dataclasses.replace(self.directory, finished=True)
            self._announce()
        self._inlets.close()
        self._relay.close()
        self._key.close()
        self._context.destroy()

    def __enter__(self) -> "Gateway":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _tick(self) -> None:
        self._inlets.tidy()
        self._relay.serve()
        now_s = time.monotonic()
        if now_s - self._swept_s > _SWEEP_PERIOD_S:
            self._swept_s = now_s
            self._registry.forget_departed()
            self._refresh()
            if self._network:
                self._network.enforce_revocations()
        elif self._inlets.linked != self._listed_links:
            self._refresh()
        if now_s - self._announced_s > _ANNOUNCE_PERIOD_S:
            self._announce()

    def _refresh(self) -> None:
        before = self.directory
        self._listed_links = self._inlets.linked
        listings = self._registry.listings(self._listed_links)
        self.directory = dataclasses.replace(before, topics=listings)
        self._inlets.follow(self.directory, self._registry.to_read(), self._secret)
        if self.directory != before:
            self._announce()

    def _announce(self) -> None:
        self._announced_s = time.monotonic()
        message = self._number(self.directory.to_message())
        self._loopback.clients.send_multipart(codec.to_frames(message))
        if self._network:
            message.data = (
                self.directory.for_network(self._network.control_address).to_message().data
            )
            self._network.clients.send_multipart(codec.to_frames(message))

    def _number(self, message: Message) -> Message:
        message.epoch, message.seq = self._epoch, self._sent[message.topic]
        self._sent[message.topic] += 1
        return message

    def _drop(self, _: WireError) -> None:
        self.dropped += 1

    def _forward(self, delivery: Delivery) -> None:
        message = delivery.message
        if delivery.in_slot:  # a stalled client must not pin the publisher's slots
            message.data = self._pools[message.topic].copy(message.data)
        frames = codec.to_frames(message)
        if isinstance(message, Hypothesis) and message.data["final"]:
            self._finals[message.topic].append(frames)
        for door in self._doors:
            door.clients.send_multipart(frames, copy=False)

    def _read_subscriptions(self, clients: Socket) -> None:
        for _ in range(_SUBSCRIPTIONS_A_TURN):
            if not clients.poll(0):
                break
            event = clients.recv()  # ZeroMQ takes each part by itself, so we must too
            if event[:1] in (b"\0", b"\1"):
                prefix = str(event[1:], "latin-1")
                self._registry.note_subscription(clients, prefix, is_held=bool(event[0]))
            else:
                self.dropped += 1  # the endpoint is read-only
        self._refresh()
        self._announce()  # a newcomer needs the directory now

    def _read_requests(self, control: Socket) -> None:
        for identity, *frames in waiting_messages(control):
            try:
                _, packed, *attached = frames
                reply, attached_reply = self._answer(codec.unpack_map(packed), attached)
            except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
                self.dropped += 1
                reason = str(error) if isinstance(error, WireError) else f"bad request: {error!r}"
                reply, attached_reply = {"error": reason[:500]}, []
            control.send_multipart([identity, b"", codec.pack(reply), *attached_reply])

    def _answer(
        self, request: dict[str, Any], attached: list[memoryview]
    ) -> tuple[dict[str, Any], list[codec.Bytes]]:
        prefix = prefix_of(request.get("rig", ""))
        match request["op"]:
            case "advertise":
                return {"subscribers": self._advertise(request, prefix)}, []
            case "publish":
                message = codec.from_frames(attached)
                message.topic = prefix + message.topic
                return {"subscribers": self._publish(message)}, []
            case "finals":
                finals = self._finals.get(prefix + request["topic"], ())
                return {}, [
                    part for _, *rest in finals for part in (request["topic"].encode(), *rest)
                ]
            case "time":
                run, asked_ns = self._key.address.name, int(request.get("asked_ns", 0))
                return {"now_ns": self._now_ns(), "run": run, "asked_ns": asked_ns}, []
        raise WireError("op must be 'advertise', 'publish', 'finals' or 'time'")

    def _advertise(self, request: dict[str, Any], prefix: str) -> dict[str, int]:
        kinds = {prefix + topic: kind for topic, kind in request["kinds"].items()}
        if "link" not in request:  # its messages will come as 'publish' requests
            self._register(kinds, self._relay.link, None)
            count = self._relay.reader_count
        elif secrets.compare_digest(request["secret"], self._secret):
            beacon, relayed = Address(*request["beacon"]), bool(request["relayed"])
            self._register(kinds, request["link"], beacon, relayed=relayed)
            count = self._registry.reader_count
        else:
            raise WireError("only the node's own user may publish directly")
        return {topic: count(prefix + topic) for topic in request["kinds"]}

    def _publish(self, message: Message) -> int:
        self._register({message.topic: message.kind}, self._relay.link, None)
        self._relay.send(message, self._epoch, self._number(message).seq)
        return self._relay.reader_count(message.topic)

    def _register(
        self, kinds: dict[str, str], link: str, beacon: Address | None, *, relayed: bool = False
    ) -> None:
        self._registry.forget_departed()
        self._registry.advertise(kinds, link, beacon, relayed=relayed)
        self._refresh()
