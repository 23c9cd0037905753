"""A node's endpoint. It forwards topics to any ZeroMQ client, and publishes the directory."""

import dataclasses
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from fusewire import codec
from fusewire.directory import Directory
from fusewire.endpoint import DEFAULT_ENDPOINT, Endpoint
from fusewire.errors import WireError
from fusewire.gateway.history import TopicHistory, has_history
from fusewire.gateway.listeners import Listener, LoopbackListener, Network, NetworkListener
from fusewire.gateway.local_users import LocalUsers
from fusewire.gateway.registry import Registry
from fusewire.local.memory import Address, Segment
from fusewire.local.pool import ArrayPool
from fusewire.local.receiver import Delivery
from fusewire.local.receivers import Receivers
from fusewire.local.sender import Sender
from fusewire.messages import Hypothesis, Message, Position
from fusewire.publisher import new_epoch
from fusewire.reactor import Reactor, Socket, waiting_messages
from fusewire.topics import prefix_of

MAX_FINALS = 256
_ANNOUNCE_PERIOD_S = 1.0
_SWEEP_PERIOD_S = 0.2
_SECRET_BYTES = 16
_SUBSCRIPTION_BATCH = 1024


class Gateway:
    """Serves a node's endpoint from a background thread.

    Every node runs one. Make your own to connect publishers and subscribers without a node, for
    example in a test. Use it in a `with` statement, or call `close`.

    Args:
        endpoint: The loopback address to listen on. Port 0 chooses a free port.
        network: Where and how to serve other machines, if at all.
        now_ns: The clock of the node's stamps, in nanoseconds, which other hosts synchronise with.
        users: The local users to admit. The default is this process's user and root.

    Attributes:
        endpoint: The address on which it listens, with the chosen port.
        directory: The topics that are published now.
        dropped: How many requests and messages were malformed, too large or refused.

    Raises:
        WireError: An address is invalid or in use, or `network` needs keys that are missing.
    """

    def __init__(
        self,
        endpoint: str = DEFAULT_ENDPOINT,
        network: Network | None = None,
        now_ns: Callable[[], int] = time.time_ns,
        users: LocalUsers | None = None,
    ) -> None:
        self.dropped = 0
        self._now_ns = now_ns
        self._loopback = LoopbackListener(Endpoint.parse(endpoint), users or LocalUsers())
        try:
            self._network = NetworkListener(network) if network else None
        except WireError:
            self._loopback.close()
            raise
        self._listeners: list[Listener] = [self._loopback, *filter(None, [self._network])]
        self.endpoint = self._loopback.address
        self._secret = secrets.token_bytes(_SECRET_BYTES)
        self._key = Segment(_SECRET_BYTES)
        self._key.memory[:] = self._secret
        self.directory = Directory(self._loopback.control_address, self._key.address)
        self._registry = Registry()
        self._histories: defaultdict[str, TopicHistory] = defaultdict(TopicHistory)
        self._pools: defaultdict[str, ArrayPool] = defaultdict(ArrayPool)
        self._epoch = new_epoch()
        self._sent: Counter[str] = Counter()
        self._announced_s = self._swept_s = 0.0
        self._listed_links: frozenset[str] = frozenset()
        self._sender = Sender(self._secret)
        self._reactor = Reactor("fusewire gateway", self._tick)
        self._receivers = Receivers(self._reactor, threading.Condition(), self._forward, self._drop)
        for listener in self._listeners:
            self._reactor.watch(
                listener.clients, partial(self._read_subscriptions, listener.clients)
            )
            self._reactor.watch(listener.control, partial(self._read_requests, listener.control))
            listener.authenticator.serve_in(self._reactor)
        self._reactor.watch(self._sender.fd, lambda: None)
        self._reactor.start()

    @property
    def is_serving(self) -> bool:
        """False if the background thread has not run for 5 seconds."""
        return time.monotonic() - self._announced_s < 5 * _ANNOUNCE_PERIOD_S

    def end_topics(self, topics: Mapping[str, type[Message]]) -> None:
        """Tells subscribers that nothing more will come. Close the topics' publisher first.

        Args:
            topics: The message class of each topic that has ended.
        """

        def end() -> None:
            self._registry.end({topic: kind.kind for topic, kind in topics.items()})
            self._refresh()

        self._reactor.call_soon(end)

    def close(self, *, finished: bool = False) -> None:
        """Stops serving.

        Args:
            finished: End the subscribers' loops. Otherwise they wait for the node to restart.
        """
        self._reactor.stop()
        if finished:
            self.directory = dataclasses.replace(self.directory, finished=True)
            self._announce()
        self._receivers.close()
        self._sender.close()
        self._key.close()
        for listener in self._listeners:
            listener.close()

    def __enter__(self) -> "Gateway":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _tick(self) -> None:
        self._receivers.release_unused()
        self._sender.serve()
        now_s = time.monotonic()
        if now_s - self._swept_s > _SWEEP_PERIOD_S:
            self._swept_s = now_s
            self._registry.remove_exited_publishers()
            if self._network:
                self._registry.keep_history_for(self._network.clients, now_s)
                self._network.enforce_revocations()
            self._refresh()
        elif self._receivers.linked != self._listed_links:
            self._refresh()
        if now_s - self._announced_s > _ANNOUNCE_PERIOD_S:
            self._announce()

    def _refresh(self) -> None:
        before = self.directory
        self._listed_links = self._receivers.linked
        listings = self._registry.listings(self._listed_links)
        self.directory = dataclasses.replace(before, topics=listings)
        to_read = self._registry.to_read()
        self._receivers.follow(self.directory.links_of(to_read), self._secret)
        for topic in self._histories.keys() & listings.keys() - to_read:
            if listings[topic].kind != Hypothesis.kind:  # no subscriber can ask for it now
                self._histories[topic].clear()
        if self.directory != before:
            self._announce()

    def _announce(self) -> None:
        self._announced_s = time.monotonic()
        latest = {topic: kept.latest for topic, kept in self._histories.items() if kept.latest}
        directory = dataclasses.replace(self.directory, latest=latest)
        message = self._number(directory.to_message())
        self._loopback.clients.send_multipart(codec.to_frames(message))
        if self._network:
            message.data = directory.for_network(self._network.control_address).to_message().data
            self._network.clients.send_multipart(codec.to_frames(message))

    def _number(self, message: Message) -> Message:
        message.epoch, message.seq = self._epoch, self._sent[message.topic]
        self._sent[message.topic] += 1
        return message

    def _drop(self, _: WireError) -> None:
        self.dropped += 1

    def _forward(self, delivery: Delivery) -> None:
        message = delivery.message
        if delivery.in_slot:  # a stalled client must not hold the publisher's slots
            message.data = self._pools[message.topic].copy(message.data)
        frames = codec.to_frames(message)
        if has_history(message.topic, message.kind):
            self._histories[message.topic].add(message, frames[1:])
        for listener in self._listeners:
            listener.clients.send_multipart(frames, copy=False)

    def _read_subscriptions(self, clients: Socket) -> None:
        for _ in range(_SUBSCRIPTION_BATCH):
            if not clients.poll(0):
                break
            event = clients.recv()  # XPUB treats each frame as a separate subscription
            if event[:1] in (b"\0", b"\1"):
                prefix = str(event[1:], "latin-1")
                self._registry.set_subscription(clients, prefix, is_held=bool(event[0]))
            else:
                self.dropped += 1  # the endpoint is read-only
        self._refresh()
        self._announce()  # a new client needs the directory now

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
            case "finals" | "missed":
                return self._read_history(request, prefix + request["topic"])
            case "time":
                run, asked_ns = self._key.address.name, int(request.get("asked_ns", 0))
                return {"now_ns": self._now_ns(), "run": run, "asked_ns": asked_ns}, []
        raise WireError("op must be 'advertise', 'publish', 'finals', 'missed' or 'time'")

    def _read_history(
        self, request: dict[str, Any], topic: str
    ) -> tuple[dict[str, Any], list[codec.Bytes]]:
        history, run = self._histories.get(topic, TopicHistory()), self._key.address.name
        reply: dict[str, Any] = {}
        if request["op"] == "finals":
            found = history.last_finals(MAX_FINALS)
        else:
            # All of this run's messages are newer than any that a subscriber had from another.
            after = request.get("after") if request.get("run") == run else None
            before = request.get("before")
            found, more = history.between(after and Position(*after), before and Position(*before))
            reply = {"run": run, "more": more}
        return reply, [part for frames in found for part in (request["topic"].encode(), *frames)]

    def _advertise(self, request: dict[str, Any], prefix: str) -> dict[str, int]:
        kinds = {prefix + topic: kind for topic, kind in request["kinds"].items()}
        if "link" not in request:  # its messages will come as 'publish' requests
            self._register(kinds, self._sender.link, None)
            count = self._sender.reader_count
        elif secrets.compare_digest(request["secret"], self._secret):
            liveness, relayed = Address(*request["beacon"]), bool(request["relayed"])
            self._register(kinds, request["link"], liveness, relayed=relayed)
            count = self._registry.reader_count
        else:
            raise WireError("only the node's own user may publish directly")
        return {topic: count(prefix + topic) for topic in request["kinds"]}

    def _publish(self, message: Message) -> int:
        self._register({message.topic: message.kind}, self._sender.link, None)
        self._sender.send(message, self._epoch, self._number(message).seq)
        return self._sender.reader_count(message.topic)

    def _register(
        self, kinds: dict[str, str], link: str, liveness: Address | None, *, relayed: bool = False
    ) -> None:
        self._registry.remove_exited_publishers()
        self._registry.advertise(kinds, link, liveness, relayed=relayed)
        self._refresh()
