"""The gateway's recent messages of one topic, kept for subscribers that missed them."""

import math
from collections import deque

from fusewire.codec import Bytes
from fusewire.messages import Audio, Event, Hypothesis, Message, Packet, Position

MAX_MESSAGES, MAX_BYTES = 4096, 16 << 20  # over a minute of sound
PAGE_BYTES = 256 << 10  # of one reply, so that a slow link shows progress
_MAX_EPOCHS = 256


def has_history(topic: str, kind: str) -> bool:
    """Returns False where the next message replaces a lost one, as for pictures and states."""
    is_compressed_picture = kind == Packet.kind and topic.startswith("node/")
    queued_kinds = Audio.kind, Event.kind, Hypothesis.kind, Packet.kind
    return kind in queued_kinds and not is_compressed_picture


class TopicHistory:
    """A bounded list of recent messages. Of hypotheses, it keeps only the final ones."""

    def __init__(self) -> None:
        self._kept: deque[tuple[Position, list[Bytes]]] = deque()
        self._size_bytes = 0
        self._has_finals = False
        self._epochs: deque[int] = deque(maxlen=_MAX_EPOCHS)  # in order of appearance

    @property
    def latest(self) -> Position | None:
        return self._kept[-1][0] if self._kept else None

    def add(self, message: Message, frames: list[Bytes]) -> None:
        """`frames` are the message's header and payload, as they are sent."""
        if message.epoch not in self._epochs:
            self._epochs.append(message.epoch)
        self._has_finals = isinstance(message, Hypothesis)
        if self._has_finals and not message.data["final"]:
            return
        self._kept.append((Position.of(message), frames))
        self._size_bytes += sum(map(len, frames))
        while len(self._kept) > MAX_MESSAGES or self._size_bytes > MAX_BYTES:
            self._size_bytes -= sum(map(len, self._kept.popleft()[1]))

    def clear(self) -> None:
        self._kept.clear()
        self._size_bytes = 0

    def last_finals(self, count: int) -> list[list[Bytes]]:
        return [frames for _, frames in self._kept][-count:] if self._has_finals else []

    def between(
        self, after: Position | None, before: Position | None
    ) -> tuple[list[list[Bytes]], bool]:
        """Returns the first page of the messages between two positions, and whether more follow.

        None means no limit at that end. An unknown epoch counts as the newest.
        """
        rank = {epoch: index for index, epoch in enumerate(self._epochs)}
        start = (rank.get(after.epoch, math.inf), after.seq) if after else (-math.inf, 0)
        end = (rank.get(before.epoch, math.inf), before.seq) if before else (math.inf, 0)
        page: list[list[Bytes]] = []
        page_bytes = 0
        for (epoch, seq), frames in self._kept:
            if epoch in rank and start < (rank[epoch], seq) < end:
                if page_bytes >= PAGE_BYTES:
                    return page, True
                page.append(frames)
                page_bytes += sum(map(len, frames))
        return page, False
