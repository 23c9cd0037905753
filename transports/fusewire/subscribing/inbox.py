"""A subscriber's queues, which decide what it gets next and what it skips."""

import itertools
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from fusewire.local.receiver import Delivery
from fusewire.messages import Hypothesis

CATCH_UP_S = 0.3
CATCH_UP_FRAMES = 8
MAX_QUEUED = 4096  # over a minute of audio
MAX_QUEUED_BYTES = 256 << 20  # over a second of 1080p


def _is_unfinished(delivery: Delivery) -> bool:
    return isinstance(delivery.message, Hypothesis) and not delivery.message.data["final"]


@dataclass
class _Queue:
    deliveries: deque[Delivery] = field(default_factory=deque)
    arrival_order: deque[int] = field(default_factory=deque)
    size_bytes: int = 0
    unfinished: int = 0  # hypotheses that are not final
    latest: tuple[int, int] | None = None  # epoch and seq

    def append(self, delivery: Delivery) -> None:
        self.deliveries.append(delivery)
        self.size_bytes += delivery.message.array_bytes
        self.unfinished += _is_unfinished(delivery)

    def pop(self, index: int = 0) -> Delivery:
        delivery = self.deliveries[index]
        del self.deliveries[index]
        self.size_bytes -= delivery.message.array_bytes
        self.unfinished -= _is_unfinished(delivery)
        return delivery

    def skip(self) -> None:
        """Drops the oldest message, but prefers an unfinished hypothesis to a final one."""
        index = 0
        if self.unfinished > _is_unfinished(self.deliveries[-1]):
            index = next(i for i, each in enumerate(self.deliveries) if _is_unfinished(each))
        skipped = self.pop(index).message
        self.deliveries[index].message.missed += skipped.missed + 1
        self.arrival_order.pop()  # the next takes its place, so no topic is starved


class Inbox:
    """Holds messages in order of arrival, in bounded memory, and counts every loss in `missed`.

    A slow reader gets only the newest picture. A reader that was idle less than `CATCH_UP_S` ago
    was probably only interrupted, so up to `CATCH_UP_FRAMES` pictures are kept for it.
    """

    def __init__(self, *, keep_all: bool = False) -> None:
        self._keep_all = keep_all
        self.missed: Counter[str] = Counter()
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)
        self._arrival_counter = itertools.count()
        self._reader_waits = False
        self._waited_until_s = -math.inf

    def __bool__(self) -> bool:
        return any(queue.deliveries for queue in self._queues.values())

    def waiting(self, topic: str) -> int:
        return len(self._queues[topic].deliveries) if topic in self._queues else 0

    def put(self, delivery: Delivery, now_s: float) -> None:
        if self._reader_waits:
            self._reader_waits, self._waited_until_s = False, now_s
        message = delivery.message
        queue = self._queues[message.topic]
        if queue.latest and queue.latest[0] == message.epoch:
            message.missed = max(message.seq - queue.latest[1] - 1, 0)
        queue.latest = message.epoch, message.seq
        queue.append(delivery)
        queue.arrival_order.append(next(self._arrival_counter))
        self._trim(queue, now_s)

    def take(self, now_s: float) -> Delivery | None:
        filled = [queue for queue in self._queues.values() if queue.deliveries]
        if not filled:
            self._reader_waits = True
            return None
        queue = min(filled, key=lambda queue: queue.arrival_order[0])
        self._trim(queue, now_s)
        queue.arrival_order.popleft()
        delivery = queue.pop()
        self.missed[delivery.message.topic] += delivery.message.missed
        return delivery

    def clear(self) -> None:
        self._queues.clear()

    def _trim(self, queue: _Queue, now_s: float) -> None:
        if len(queue.deliveries) == 1:  # the usual case, when the reader keeps up
            return
        limit, newest = MAX_QUEUED, queue.deliveries[-1]
        if newest.message.newest_wins and not self._keep_all:
            may_catch_up = newest.acknowledge or now_s - self._waited_until_s < CATCH_UP_S
            limit = CATCH_UP_FRAMES if may_catch_up else 1
        while len(queue.deliveries) > (1 if queue.size_bytes > MAX_QUEUED_BYTES else limit):
            queue.skip()
