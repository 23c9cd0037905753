"""Receiving messages, blocking or with asyncio."""

import logging
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from fusewire.directory import Directory
from fusewire.endpoint import DEFAULT_ENDPOINT, Endpoint
from fusewire.errors import StreamEnded, WireError
from fusewire.local.inlet import Delivery
from fusewire.local.pool import ArrayPool
from fusewire.messages import Message, Record
from fusewire.subscribing.connection import Connection
from fusewire.subscribing.inbox import Inbox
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
        self._dropped = Tally()
        self._borrow = borrow
        self._across_runs = across_runs
        self._keep_all = keep_all
        self._inbox = Inbox(keep_all=keep_all)
        self._pools: defaultdict[str, ArrayPool] = defaultdict(ArrayPool)
        self._lent: defaultdict[str, list[weakref.ref[Any]]] = defaultdict(list)
        self._changed = threading.Condition()
        self._wakers: list[Callable[[], object]] = []
        self._closed = False
        self._complain_at_s: float | None = None if quiet else time.monotonic() + _PATIENCE_S
        self._node = Endpoint.parse(endpoint)
        self._connection = Connection(
            self._node,
            self.topics,
            self._changed,
            deliver=self._deliver,
            drop=self._drop,
            on_change=self._notify,
            on_tick=self._complain_if_silent,
            sets_pace=set_pace,
        )
        self._connection.start()

    @property
    def directory(self) -> Directory | None:
        """What the node last said of its topics. None until it has answered."""
        return self._connection.directory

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
        return self._connection.is_direct

    @property
    def ended(self) -> frozenset[str]:
        """The topics on which this run of the node will publish nothing more."""
        return self._connection.ended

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
        self._connection.close()
        with self._changed:
            self._inbox.clear()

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
            if (inlets := self._connection.inlets) and not inlets.is_waited_on:
                inlets.wait(left_s)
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
        return sorted(self.topics - self._connection.linked - self.ended)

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
        if self._connection.inlets:
            self._connection.inlets.interrupt()
        for wake in self._wakers:
            wake()

    # The connection calls the rest, and `_notify`, with the lock held.

    def _deliver(self, delivery: Delivery) -> None:
        self._complain_at_s = None
        message = delivery.message
        if self._keep_all and delivery.in_slot and self._inbox.waiting(message.topic) >= SLOT_SHARE:
            message.data = message.data.copy()  # with its slots all held, the publisher would skip
            delivery = delivery._replace(in_slot=False)
        self._inbox.put(delivery, time.monotonic())
        self._notify()

    def _drop(self, error: WireError) -> None:
        if self._dropped.is_news():
            log.warning("dropped bad message number %d: %s", self.dropped, error)

    def _complain_if_silent(self) -> None:
        if self._complain_at_s is not None and time.monotonic() > self._complain_at_s:
            self._complain_at_s = None
            if self._unlinked():
                log.warning("still waiting: %s", self._why_silent())
