"""Keeps the latest messages of each topic, for the part of a clip before its event."""

import heapq
from collections import Counter, deque
from collections.abc import Iterator
from itertools import takewhile

from fusenode.recording.lead_in import LeadIn
from fusewire import Message, Packet

# An event may arrive late, so more than the pre-roll is kept while memory allows. Each pair holds
# a time beyond the pre-roll in ns, and the memory in bytes above which older messages are dropped.
LIMITS = ((120_000_000_000, 0), (1_000_000_000, 512 << 20))
MAX_BYTES = 1280 << 20  # above this, the pre-roll itself is cut; 6 s of 1080p30 with IR fit
_OVERHEAD_BYTES = 2048  # of each message, besides its array


class PreRoll:
    """Holds at least `pre_roll_ns` of each topic, measured by that topic's own stamps."""

    def __init__(self, pre_roll_ns: int) -> None:
        self.forgotten_ns: dict[str, int] = {}  # the last stamp of each topic that was dropped
        self._pre_roll_ns = pre_roll_ns
        self._messages: dict[str, deque[Message]] = {}
        self._bytes: Counter[str] = Counter()
        self._lead_in = LeadIn()

    def add(self, message: Message) -> None:
        """Keeps a message, and drops those that are too old or exceed the memory limits."""
        held = self._messages.setdefault(message.topic, deque())
        held.append(message)
        self._bytes[message.topic] += message.array_bytes + _OVERHEAD_BYTES
        for extra_ns, limit_bytes in LIMITS:
            while self._bytes.total() > limit_bytes and (
                abs(message.stamp_ns - held[0].stamp_ns) > self._pre_roll_ns + extra_ns
            ):
                self._forget_oldest(message.topic)
        while self._bytes.total() > MAX_BYTES:
            self._forget_oldest(self._bytes.most_common(1)[0][0])

    def between(self, start_ns: int, end_ns: int) -> Iterator[Message]:
        """Yields the messages in the interval, ends included, merged by their stamps."""
        topics = [
            [message for message in held if start_ns <= message.stamp_ns <= end_ns]
            for held in self._messages.values()
        ]
        return heapq.merge(*topics, key=lambda message: message.stamp_ns)

    def lead_in_to(self, message: Message) -> list[Packet]:
        """The packets that a decoder needs before this message."""
        if not isinstance(message, Packet) or message.key:
            return []
        forgotten = (packet for packet in self._lead_in if packet.topic == message.topic)
        held = takewhile(lambda other: other is not message, self._messages.get(message.topic, ()))
        lead_in = LeadIn()
        for packet in (*forgotten, *held):
            lead_in.add(packet)
        return list(lead_in)

    def _forget_oldest(self, topic: str) -> None:
        oldest = self._messages[topic].popleft()
        self._bytes[topic] -= oldest.array_bytes + _OVERHEAD_BYTES
        self.forgotten_ns[topic] = oldest.stamp_ns
        self._lead_in.add(oldest)
