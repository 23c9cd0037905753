"""Receiving messages, blocking or with asyncio."""

import logging
import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from fusewire import codec
from fusewire.directory import DIRECT_MARK, UNDECIDED_MARK, Directory, connect
from fusewire.endpoint import DEFAULT_ENDPOINT, REDIAL_AFTER_S, Endpoint
from fusewire.errors import StreamEnded, WireError
from fusewire.inbox import Inbox
from fusewire.inlet import Delivery
from fusewire.inlets import Inlets
from fusewire.messages import Message, Record
from fusewire.pool import ArrayPool
from fusewire.reactor import Reactor, waiting_messages
from fusewire.tally import Tally
from fusewire.topics import DIRECTORY, check_name

log = logging.getLogger("fusewire")

SLOT_SHARE = 3  # slots of one topic that the caller may hold; beyond that it gets copies
_PATIENCE_S = 10.0


class Subscriber:
    """The messages of some topics. It may start before the node, and outlives a restart of it.

    Arrays are writable, and valid for as long as the caller holds them or a view of them.
    With `borrow=True` images are read-only views of shared memory instead, which saves a copy
    when a topic has other subscribers. Iteration ends when the node's input ends, unless
    `across_runs` asks to wait for the next node. With `keep_all`, pictures queue up as sound does,
    instead of giving way to the newest. A replay at full speed waits for those who `set_pace`.
    Unless `quiet`, it logs why if nothing has come after ten seconds.
    """

    def __init__(
        self,
        *topics: str,
        endpoint: str = DEFAULT_ENDPOINT,
        borrow: bool = False,
        across_runs: bool = False,
        keep_all: bool = False,
        set_pace: bool = True,
        quiet: bool = False,
    ) -> None:
        if not topics:
            raise WireError("name at least one topic, such as 'fused/image'")
        for topic in topics:
            check_name(topic)
        self.topics = frozenset(topics)
        self.endpoint = endpoint
        self.directory: Directory | None = None
        self._dropped = Tally()
        self._borrow = borrow
        self._across_runs = across_runs
        self._keep_all = keep_all
        self._inbox = Inbox(keep_all=keep_all)
        self._pools: defaultdict[str, ArrayPool] = defaultdict(ArrayPool)
        self._lent: defaultdict[str, list[weakref.ref[Any]]] = defaultdict(list)
        self._changed = threading.Condition()
        self._wakers: list[Callable[[], object]] = []
        self._linked: frozenset[str] = frozenset()
        self._secret: bytes | None = None
        self._closed = False
        self._complain_at_s: float | None = None if quiet else time.monotonic() + _PATIENCE_S
        self._node, self._id = Endpoint.parse(endpoint), os.urandom(6).hex()
        self._gateway, self._heard_s = connect(self._node), time.monotonic()
        for topic in self._subscriptions(decided=False):
            self._gateway.subscribe(topic)
        self._reactor = Reactor("fusewire subscriber", self._tick)
        self._inlets: Inlets | None = None  # only beside a node, which runs on Linux
        self._set_pace = set_pace
        self._reactor.watch(self._gateway, self._read_gateway)
        self._reactor.start()

    @property
    def missed(self) -> dict[str, int]:
        """How many messages of each topic were skipped or lost so far."""
        return {topic: self._inbox.missed[topic] for topic in self.topics}

    @property
    def dropped(self) -> int:
        """How many messages were malformed, oversized or of an unknown version."""
        return self._dropped.count

    @property
    def direct(self) -> bool:
        """Whether messages come straight from their publishers, and not through the endpoint."""
        return self._secret is not None

    @property
    def ended(self) -> frozenset[str]:
        """The topics on which this run of the node will publish nothing more."""
        directory = self.directory
        if directory is None:
            return frozenset()
        if directory.finished:
            return self.topics
        return self.topics & {topic for topic, listing in directory.topics.items() if listing.ended}

    def wait_ready(self, timeout_s: float = 10.0, *, only: Iterable[str] | None = None) -> None:
        """Returns once every topic has a publisher that knows of this subscriber."""
        wanted = self.topics if only is None else frozenset(only)
        with self._changed:
            if not self._changed.wait_for(lambda: wanted.isdisjoint(self._unlinked()), timeout_s):
                raise self._why_silent()

    def receive(self, timeout_s: float | None = None) -> Message:
        """The next message. Raises TimeoutError, or StreamEnded."""
        with self._changed:
            delivery = self._wait(timeout_s)
        if delivery is None:
            raise self._why_silent()
        return self._hand_over(delivery)

    def receive_all(self, timeout_s: float | None = None) -> list[Message]:
        """Every message that is waiting, once there is one; none if the time runs out."""
        with self._changed:
            deliveries = [self._wait(timeout_s)]
            while self._inbox:
                deliveries.append(self._take())
        return [self._hand_over(delivery) for delivery in deliveries if delivery]

    async def receive_async(self) -> Message:
        """The next message. Raises StreamEnded. Cancelling it loses nothing."""
        import asyncio  # whoever awaits has already paid for this import

        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(changed.set)

        while True:
            with self._changed:
                if delivery := self._take():
                    break
                changed.clear()
                self._wakers.append(wake)
            try:
                await changed.wait()
            finally:
                with self._changed:
                    self._wakers.remove(wake)
        return self._hand_over(delivery)

    def close(self) -> None:
        """Ends iteration in every thread. Frames in the caller's hands stay valid."""
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._notify()
        self._reactor.stop()
        with self._changed:
            if self._inlets:
                self._inlets.close()
            self._inbox.clear()
        self._gateway.close()

    def __enter__(self) -> "Subscriber":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> "Subscriber":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> "Subscriber":
        return self

    def __next__(self) -> Message:
        try:
            return self.receive()
        except StreamEnded:
            raise StopIteration from None

    def __aiter__(self) -> "Subscriber":
        return self

    async def __anext__(self) -> Message:
        try:
            return await self.receive_async()
        except StreamEnded:
            raise StopAsyncIteration from None

    def _wait(self, timeout_s: float | None) -> Delivery | None:
        deadline_s = None if timeout_s is None else time.monotonic() + timeout_s
        while (delivery := self._take()) is None:
            left_s = None if deadline_s is None else deadline_s - time.monotonic()
            if left_s is not None and left_s <= 0:
                break
            if self._inlets and not self._inlets.is_waited_on:
                self._inlets.wait(left_s)
            else:
                self._changed.wait(left_s)
        return delivery

    def _take(self) -> Delivery | None:
        if self._closed:
            raise StreamEnded("the subscriber is closed")
        delivery = self._inbox.take(time.monotonic())
        if delivery is None and self.ended == self.topics and not self._across_runs:
            raise StreamEnded("the node's input has ended")
        return delivery

    def _hand_over(self, delivery: Delivery) -> Message:
        message = delivery.message
        if delivery.acknowledge:
            delivery.acknowledge(message.seq)
        if isinstance(message, Record):
            return message
        lent = self._lent[message.topic]
        lent[:] = [root for root in lent if root() is not None]
        if delivery.in_slot and (self._borrow or delivery.exclusive) and len(lent) < SLOT_SHARE:
            lent.append(weakref.ref(message.data.base))
        else:
            message.data = self._pools[message.topic].copy(message.data)
        if self._borrow:
            message.data.flags.writeable = message.data.base.flags.writeable = False
        return message

    def _unlinked(self) -> list[str]:
        return sorted(self.topics - self._linked - self.ended)

    def _why_silent(self) -> TimeoutError:
        directory = self.directory
        if directory is None:
            return self._node.no_answer()
        if unknown := sorted(self.topics - directory.topics.keys() - {DIRECTORY}):
            offered = ", ".join(sorted(directory.topics)) or "nothing yet"
            return TimeoutError(f"nothing publishes {', '.join(unknown)}; the node has {offered}")
        return TimeoutError(f"no message came on {', '.join(sorted(self.topics))}")

    def _notify(self) -> None:
        self._changed.notify_all()
        if self._inlets:
            self._inlets.interrupt()
        for wake in self._wakers:
            wake()

    # The rest runs in the reactor's thread, and `_deliver` in a waiting caller's too.

    def _subscriptions(self, *, decided: bool) -> list[str]:
        names = [self._node.prefix + topic for topic in self.topics - {DIRECTORY}]
        direct = [f"{DIRECT_MARK}{name} {self._id}" for name in names]
        if decided:
            return direct if self.direct else names
        stubs = [name[:-1] for name in names]
        return [*(UNDECIDED_MARK + stub for stub in stubs), *direct, *stubs]

    def _deliver(self, delivery: Delivery) -> None:
        self._complain_at_s = None
        message = delivery.message
        if self._keep_all and delivery.in_slot and self._inbox.waiting(message.topic) >= SLOT_SHARE:
            message.data = message.data.copy()  # with its slots all held, the publisher would skip
            delivery = delivery._replace(in_slot=False)
        with self._changed:
            self._inbox.put(delivery, time.monotonic())
            self._notify()

    def _drop(self, error: WireError) -> None:
        if self._dropped.is_news():
            log.warning("dropped bad message number %d: %s", self.dropped, error)

    def _read_gateway(self) -> None:
        self._heard_s = time.monotonic()
        for frames in waiting_messages(self._gateway):
            try:
                message = codec.from_frames(frames)
                if message.topic == DIRECTORY:
                    self._follow(Directory.from_message(message, self._node))
            except WireError as error:
                self._drop(error)
                continue
            message.topic = message.topic.removeprefix(self._node.prefix)
            if message.topic in self.topics and (message.topic == DIRECTORY or not self.direct):
                self._deliver(Delivery(message))

    def _follow(self, directory: Directory) -> None:
        if self.directory is None or directory.key != self.directory.key:
            before = self._subscriptions(decided=self.directory is not None)
            self._secret = directory.read_secret()
            after = self._subscriptions(decided=True)
            for subscription in after:
                if subscription not in before:
                    self._gateway.subscribe(subscription)
            for subscription in reversed(before):
                if subscription not in after:
                    self._gateway.unsubscribe(subscription)
        with self._changed:
            if self.direct and not self._inlets:
                self._inlets = Inlets(
                    self._reactor,
                    self._changed,
                    self._deliver,
                    self._drop,
                    prefix=self._node.prefix,
                    paces=self._set_pace,
                )
            if self._inlets:
                self._inlets.follow(
                    directory, self.topics if self.direct else (), self._secret or b""
                )
            self.directory = directory
            self._notify()

    def _tick(self) -> None:
        if self._node.key and time.monotonic() - self._heard_s > REDIAL_AFTER_S:
            self._heard_s = time.monotonic()
            self._node.redial(self._gateway)
        with self._changed:
            if self._inlets:
                self._inlets.tidy()
            if self.directory is not None:
                inlets = self._inlets if self.direct else None
                linked = (inlets.linked if inlets else self.directory.forwarded) | {DIRECTORY}
                if linked != self._linked:
                    self._linked = linked
                    self._notify()
        if self._complain_at_s is not None and time.monotonic() > self._complain_at_s:
            self._complain_at_s = None
            if self._unlinked():
                log.warning("still waiting: %s", self._why_silent())
