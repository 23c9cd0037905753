"""Puts messages that arrived slightly out of order into time order."""

import heapq
from collections.abc import Iterable, Iterator

from fusewire.messages import Audio, Message
from fusewire.topics import CAMERA, pictures_of

# The most that is held back for sorting.
WINDOW_NS = 2_000_000_000
WINDOW_BYTES = 192 << 20


def samples_ns(count: int, rate_hz: int) -> int:
    return count * 10**9 // rate_hz


def due_ns(message: Message) -> int:
    """Returns when the message was complete. For sound, that is the time of its last sample."""
    if isinstance(message, Audio):
        return message.stamp_ns + samples_ns(len(message.data), message.rate_hz)
    return message.stamp_ns


def sort_key(message: Message, view_topic: str = CAMERA) -> tuple[int, bool]:
    """At equal times, fusion's first input comes last, so that the others are there to join it."""
    return due_ns(message), pictures_of(message.topic) == view_topic


def in_time_order(messages: Iterable[Message], view_topic: str = CAMERA) -> Iterator[Message]:
    """Each topic keeps its own order. A message later than the window stays late."""
    held: list[tuple[tuple[int, bool], int, Message]] = []
    keys: dict[str, tuple[int, bool]] = {}
    held_bytes = newest_ns = 0
    for index, message in enumerate(messages):
        key = sort_key(message, view_topic)
        keys[message.topic] = key = max(key, keys.get(message.topic, key))
        heapq.heappush(held, (key, index, message))
        held_bytes += message.array_bytes
        newest_ns = max(newest_ns, key[0])
        while held and (held[0][0][0] < newest_ns - WINDOW_NS or held_bytes > WINDOW_BYTES):
            held_bytes -= held[0][2].array_bytes
            yield heapq.heappop(held)[2]
    while held:
        yield heapq.heappop(held)[2]
