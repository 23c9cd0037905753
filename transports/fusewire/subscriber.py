"""Receiving messages, blocking or with asyncio."""

import logging
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from fusewire.directory import Directory
from fusewire.endpoint import Endpoint, default_endpoint
from fusewire.errors import StreamEnded, WireError
from fusewire.local.pool import ArrayPool
from fusewire.local.receiver import Delivery
from fusewire.log_throttle import LogThrottle
from fusewire.messages import Message, Record
from fusewire.subscribing.connection import Connection
from fusewire.subscribing.inbox import Inbox
from fusewire.topics import DIRECTORY, check_name

log = logging.getLogger("fusewire")

MAX_HELD_SLOTS = 3  # slots of one topic that the caller may hold; beyond that it gets copies
_WARN_AFTER_S = 10.0


class Subscriber:
    """Receives the messages of some topics from a node.

    It may start before the node, and keeps working when the node restarts. Iterate over it with
    `for` or `async for`; the loop ends when the node's input ends. Arrays are writable, and stay
    valid while the caller holds them or a view of them. Use it in a `with` statement, or call
    `close`.

    Args:
        *topics: The topics' names, such as `fused/image`.
        endpoint: The node's address, as `tcp://[KEY@]HOST:PORT[/RIG]`. The default is
            FUSENODE_ENDPOINT, or else `DEFAULT_ENDPOINT`.
        borrow: Give pictures as read-only views of shared memory. That saves a copy when the topic
            has other subscribers.
        across_runs: When the node's input ends, wait for its next run instead of ending the loop.
        keep_all: Queue pictures as sound is queued, instead of skipping to the newest.
        set_pace: Make a replay at full speed wait for this subscriber.
        quiet: Do not log a warning when a topic still has no publisher after 10 seconds.

    Raises:
        WireError: No topic is named, or a topic's name or the endpoint is invalid.
    """

    def __init__(
        self,
        *topics: str,
        endpoint: str | None = None,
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
        self.endpoint = endpoint or default_endpoint()
        self._dropped = LogThrottle()
        self._borrow = borrow
        self._across_runs = across_runs
        self._keep_all = keep_all
        self._inbox = Inbox(keep_all=keep_all)
        self._pools: defaultdict[str, ArrayPool] = defaultdict(ArrayPool)
        self._held_slots: defaultdict[str, list[weakref.ref[Any]]] = defaultdict(list)
        self._changed = threading.Condition()
        self._wakers: list[Callable[[], object]] = []
        self._closed = False
        self._warn_at_s: float | None = None if quiet else time.monotonic() + _WARN_AFTER_S
        self._node = Endpoint.parse(self.endpoint)
        self._connection = Connection(
            self._node,
            self.topics,
            self._changed,
            deliver=self._deliver,
            drop=self._drop,
            on_change=self._notify,
            on_tick=self._warn_if_silent,
            sets_pace=set_pace,
        )
        self._connection.start()

    @property
    def directory(self) -> Directory | None:
        """The node's latest list of its topics, or None until the node has answered."""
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
        """Waits until every topic has a publisher that knows of this subscriber.

        Args:
            timeout_s: How long to wait, in seconds.
            only: The topics to wait for, if not all.

        Raises:
            TimeoutError: The time ran out. The message says what is missing.
        """
        wanted = self.topics if only is None else frozenset(only)
        with self._changed:
            if not self._changed.wait_for(lambda: wanted.isdisjoint(self._unlinked()), timeout_s):
                raise self._timeout_error()

    def receive(self, timeout_s: float | None = None) -> Message:
        """Waits for the next message, and returns it.

        Args:
            timeout_s: How long to wait, in seconds. None means no limit.

        Raises:
            TimeoutError: The time ran out.
            StreamEnded: The node's input has ended, or the subscriber is closed.
        """
        with self._changed:
            delivery = self._wait(timeout_s)
        if delivery is None:
            raise self._timeout_error()
        return self._prepare_for_caller(delivery)

    def receive_all(self, timeout_s: float | None = None) -> list[Message]:
        """Waits for a message, and returns all that have arrived.

        Args:
            timeout_s: How long to wait, in seconds. None means no limit.

        Returns:
            The messages in order of arrival, or an empty list if the time ran out.

        Raises:
            StreamEnded: The node's input has ended, or the subscriber is closed.
        """
        with self._changed:
            deliveries = [self._wait(timeout_s)]
            while self._inbox:
                deliveries.append(self._take())
        return [self._prepare_for_caller(delivery) for delivery in deliveries if delivery]

    async def receive_async(self) -> Message:
        """Awaits the next message, and returns it. Cancelling it loses no message.

        Raises:
            StreamEnded: The node's input has ended, or the subscriber is closed.
        """
        import asyncio  # it is slow to import, and only asynchronous callers need it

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
        return self._prepare_for_caller(delivery)

    def close(self) -> None:
        """Disconnects, and ends iteration in every thread. Received arrays stay valid."""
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
            if (receivers := self._connection.receivers) and not receivers.is_waited_on:
                receivers.wait(left_s)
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

    def _prepare_for_caller(self, delivery: Delivery) -> Message:
        message = delivery.message
        if delivery.acknowledge:
            delivery.acknowledge(message.seq)
        if isinstance(message, Record):
            return message
        held = self._held_slots[message.topic]
        held[:] = [root for root in held if root() is not None]
        if delivery.in_slot and (self._borrow or delivery.exclusive) and len(held) < MAX_HELD_SLOTS:
            held.append(weakref.ref(message.data.base))
        else:
            message.data = self._pools[message.topic].copy(message.data)
        if self._borrow:
            message.data.flags.writeable = message.data.base.flags.writeable = False
        return message

    def _unlinked(self) -> list[str]:
        return sorted(self.topics - self._connection.linked - self.ended)

    def _timeout_error(self) -> TimeoutError:
        directory = self.directory
        if directory is None:
            return self._node.no_answer()
        if unknown := sorted(self.topics - directory.topics.keys() - {DIRECTORY}):
            offered = ", ".join(sorted(directory.topics)) or "nothing yet"
            return TimeoutError(f"nothing publishes {', '.join(unknown)}; the node has {offered}")
        return TimeoutError(f"no message came on {', '.join(sorted(self.topics))}")

    def _notify(self) -> None:
        self._changed.notify_all()
        if self._connection.receivers:
            self._connection.receivers.interrupt()
        for wake in self._wakers:
            wake()

    # The connection calls `_notify` and the methods below with the lock held.

    def _deliver(self, delivery: Delivery) -> None:
        self._warn_at_s = None
        message = delivery.message
        if (
            self._keep_all
            and delivery.in_slot
            and self._inbox.waiting(message.topic) >= MAX_HELD_SLOTS
        ):
            # Free the slot, since the publisher skips frames when a reader holds too many.
            message.data = message.data.copy()
            delivery = delivery._replace(in_slot=False)
        self._inbox.put(delivery, time.monotonic())
        self._notify()

    def _drop(self, error: WireError) -> None:
        if self._dropped.should_log():
            log.warning("dropped bad message number %d: %s", self.dropped, error)

    def _warn_if_silent(self) -> None:
        if self._warn_at_s is not None and time.monotonic() > self._warn_at_s:
            self._warn_at_s = None
            if self._unlinked():
                log.warning("still waiting: %s", self._timeout_error())
