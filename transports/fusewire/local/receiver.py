"""The reader's end of one direct link (link.py)."""

import mmap
import os
import select
import socket
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from fusewire import codec
from fusewire.local import link
from fusewire.local.link import WINDOW, LocalLink
from fusewire.local.memory import SLOT_IDLE_S, Address
from fusewire.messages import Image, Message

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork)


class Delivery(NamedTuple):
    """A received message, with how its memory is held."""

    message: Message
    in_slot: bool = False  # its array is shared memory, which is released when the array is gone
    exclusive: bool = False  # no other reader has that memory
    acknowledge: Callable[[int], None] | None = None  # in lockstep, tells the publisher


class Receiver:
    """Receives one topic from one publisher.

    `wake` may be called in any thread, and must cause a call of `send_releases`.
    """

    def __init__(
        self, topic: str, name: str, events: "select.epoll", wake: Callable[[], None]
    ) -> None:
        """Raises OSError if the publisher is gone."""
        with socket.socket(socket.AF_UNIX) as end:
            end.setblocking(False)
            end.connect(link.address_of(name))
            self.link = LocalLink(end.dup(), events, 2 * codec.MAX_ARRAY_BYTES)
        self.name = name
        self.welcomed = False
        self._topic, self._wake = topic, wake
        self._maps: dict[bytes, tuple[mmap.mmap, float]] = {}
        self._decoded: dict[bytes, Message | None] = {}
        self._unreleased = 0
        self._finished: deque[tuple[int, bool]] = deque()
        self._acknowledge: Callable[[int], None] | None = None
        self._taken = self._acknowledged = -1

    def request(self, operation: str, **arguments: Any) -> None:
        self.link.send(link.REQUEST, codec.pack({"op": operation, **arguments}))

    def open(self, kind: int, header: bytes, content: bytes) -> Delivery | None:
        """Handles one link message. Raises WireError if it holds an invalid message."""
        if kind in (link.OWNED, link.SHARED):
            return self._open_slot(header, content, exclusive=kind == link.OWNED)
        if kind == link.INLINE:
            message = codec.decode(self._topic, header, content)
            if isinstance(message, Image):
                self._unreleased += 1
                self._finish(message.seq, _forks)
            return Delivery(message, acknowledge=self._acknowledge)
        if kind == link.FILLING:
            self._decoded = {header: self._decode_slot(header, content)}
        elif kind == link.PING:
            self.request("pong")
        elif kind == link.WELCOME:
            self.welcomed, self._acknowledge = True, self._take if header else None
        return None

    def send_releases(self) -> None:
        """Tells the publisher which messages were taken and which slots are free."""
        if (taken := self._taken) != self._acknowledged:
            self._acknowledged = taken
            self.request("taken", seq=taken)
        if finished := [self._finished.popleft() for _ in range(len(self._finished))]:
            self._unreleased -= len(finished)
            self.request(
                "release",
                done=[seq for seq, reusable in finished if reusable],
                kept=[seq for seq, reusable in finished if not reusable],
            )

    def unmap_idle(self) -> None:
        oldest_s = time.monotonic() - SLOT_IDLE_S
        self._maps = {address: kept for address, kept in self._maps.items() if kept[1] > oldest_s}

    def close(self) -> None:
        self.send_releases()
        self.link.close()
        self._maps.clear()  # a mapping lives on while an array uses it

    def _open_slot(self, header: bytes, address: bytes, *, exclusive: bool) -> Delivery | None:
        self._unreleased += 1
        message = self._decoded.pop(header, None) or self._decode_slot(header, address)
        if message is None:
            self.request("inline")
            self._finish(codec.unpack_map(header)["seq"], _forks)
            return None
        # Not at exit: a daemon thread or another exit handler may still be reading the frame.
        weakref.finalize(message.data.base, self._finish, message.seq, _forks).atexit = False
        return Delivery(message, True, exclusive, self._acknowledge)

    def _decode_slot(self, header: bytes, address: bytes) -> Message | None:
        try:
            memory = (
                self._maps[address][0] if address in self._maps else Address.unpack(address).map()
            )
        except OSError:
            return None
        self._maps[address] = memory, time.monotonic()
        return codec.decode(self._topic, header, memoryview(memory))

    def _take(self, seq: int) -> None:
        self._taken = seq
        self._wake()

    def _finish(self, seq: int, forks_before: int) -> None:
        """Runs in the thread that drops the array. After a fork, the slot is never reused."""
        self._finished.append((seq, forks_before == _forks))
        if self._unreleased >= WINDOW - 2:  # otherwise the release can wait for the next frame
            self._wake()
