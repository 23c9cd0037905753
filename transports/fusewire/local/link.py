"""A direct link: notes over a Unix socket, with a queue so that sending never blocks.

ZeroMQ would add two threads' wake-ups to every hop, which is more than the rest of the hop costs.
A link carries one topic to one reader, and is private to fusewire.

The reader sends REQUEST notes, each a map with an `op`:

    hello {topic, secret, paces}    answered by WELCOME (in lockstep?)
    release {done, kept}            the seqs of images that it no longer reads
    taken {seq}                     in lockstep only
    inline                          it cannot map our memory
    pong                            answers PING

The publisher sends messages:

    INLINE (header, payload)
    SHARED or OWNED (header, slot)  OWNED if there is no other reader
    SOON (header, slot)             the slot is being filled; the reader can decode meanwhile
"""

import contextlib
import select
import socket
import struct
from collections import deque

from fusewire.codec import Bytes

PREFIX = "@fusewire-"  # an abstract socket leaves no file behind
REQUEST, WELCOME, INLINE, SOON, SHARED, OWNED, PING = range(7)
MAX_QUEUED, MAX_QUEUED_BYTES = 4096, 256 << 20
WINDOW = 12  # images that one reader may have on their way or in hand

_HEAD = struct.Struct("<BII")  # the kind of note, and the sizes of its two parts
_READ_BYTES = 1 << 16


def address_of(name: str) -> str:
    return name.replace("@", "\0", 1)


class Link:
    """It keeps itself registered with `events`, for writing too while something is queued."""

    def __init__(self, end: socket.socket, events: "select.epoll", limit_bytes: int) -> None:
        end.setblocking(False)
        self.fd = end.fileno()
        self.is_open = True
        self._socket, self._events, self._limit_bytes = end, events, limit_bytes
        self._unsent: deque[memoryview] = deque()
        self._unsent_bytes = 0
        self._unread = bytearray()
        events.register(self.fd, select.EPOLLIN)

    def send(self, kind: int, first: Bytes = b"", second: Bytes = b"") -> bool:
        """False if the other end has stopped reading, and the queue is full."""
        if (
            not self.is_open
            or len(self._unsent) >= MAX_QUEUED
            or self._unsent_bytes > MAX_QUEUED_BYTES
        ):
            return False
        note = b"".join((_HEAD.pack(kind, len(first), len(second)), first, second))
        sent = 0 if self._unsent else self._write(note)
        if sent < len(note):
            if not self._unsent:
                self._events.modify(self.fd, select.EPOLLIN | select.EPOLLOUT)
            self._unsent.append(memoryview(note)[sent:])
            self._unsent_bytes += len(note) - sent
        return True

    def serve(self) -> list[tuple[int, bytes, bytes]]:
        """Call when `fd` has an event. Returns the notes that are now whole."""
        if self._unsent:
            self._send_queued()
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        unread, notes = self._unread, []
        unread += data
        while len(unread) >= _HEAD.size:
            kind, first_size, second_size = _HEAD.unpack_from(unread)
            middle, end = _HEAD.size + first_size, _HEAD.size + first_size + second_size
            if end > self._limit_bytes:
                data = b""
            if end > len(unread) or not data:
                break
            notes.append((kind, bytes(unread[_HEAD.size : middle]), bytes(unread[middle:end])))
            del unread[:end]
        if not data:
            self.close()
        return notes

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._events.unregister(self.fd)
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)  # a forked child may have it open too
            self._socket.close()
            self._unsent.clear()

    def _send_queued(self) -> None:
        while self._unsent:
            sent = self._write(rest := self._unsent.popleft())
            self._unsent_bytes -= sent
            if sent < len(rest):
                self._unsent.appendleft(rest[sent:])
                return
        self._events.modify(self.fd, select.EPOLLIN)

    def _write(self, data: Bytes) -> int:
        try:
            return self._socket.send(data, socket.MSG_NOSIGNAL)
        except BlockingIOError:
            return 0
        except OSError:
            return len(data)  # the other end is gone, as `serve` will find
