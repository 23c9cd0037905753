"""A direct link: a Unix socket that carries one topic from its publisher to one reader.

ZeroMQ would wake two more threads for each message, which costs more than the rest of the transfer.
The protocol is private to fusewire. Each link message has a type and two byte strings.

The reader sends REQUEST messages, each a map with an `op`:

    hello {topic, secret, paces}    opens the link; WELCOME answers, and says if it is in lockstep
    release {done, kept}            lists each image that the reader has finished with, by `seq`
    taken {seq}                     acknowledges a message, in lockstep only
    inline                          says that the reader cannot map the publisher's memory
    pong                            answers PING

The publisher sends:

    INLINE (header, payload)        a whole message
    SHARED (header, slot)           an image in a slot of shared memory
    OWNED (header, slot)            the same, when the topic has no other reader
    FILLING (header, slot)          a slot is being filled; the reader can parse the header now
"""

import contextlib
import select
import socket
import struct
from collections import deque

from fusewire.codec import Bytes

PREFIX = "@fusewire-"  # an abstract socket leaves no file behind
REQUEST, WELCOME, INLINE, FILLING, SHARED, OWNED, PING = range(7)
MAX_QUEUED, MAX_QUEUED_BYTES = 4096, 256 << 20
WINDOW = 12  # how many images one reader may have without releasing them

_HEAD = struct.Struct("<BII")  # a link message's type, and the sizes of its two parts
_READ_BYTES = 1 << 16


def address_of(name: str) -> str:
    """Returns the socket address for a name, where "@" marks Linux's abstract name space."""
    return name.replace("@", "\0", 1)


class LocalLink:
    """One end of a link. Sending never blocks, because what does not fit is queued.

    It registers itself with `events` for reading, and also for writing while something is queued.
    """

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
        """Returns False if the link is closed or its queue is full."""
        if (
            not self.is_open
            or len(self._unsent) >= MAX_QUEUED
            or self._unsent_bytes > MAX_QUEUED_BYTES
        ):
            return False
        link_message = b"".join((_HEAD.pack(kind, len(first), len(second)), first, second))
        sent = 0 if self._unsent else self._write(link_message)
        if sent < len(link_message):
            if not self._unsent:
                self._events.modify(self.fd, select.EPOLLIN | select.EPOLLOUT)
            self._unsent.append(memoryview(link_message)[sent:])
            self._unsent_bytes += len(link_message) - sent
        return True

    def serve(self) -> list[tuple[int, bytes, bytes]]:
        """Call this when `fd` has an event. Returns the link messages that are now complete."""
        if self._unsent:
            self._send_queued()
        try:
            data = self._socket.recv(_READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        unread, link_messages = self._unread, []
        unread += data
        while len(unread) >= _HEAD.size:
            kind, first_size, second_size = _HEAD.unpack_from(unread)
            middle, end = _HEAD.size + first_size, _HEAD.size + first_size + second_size
            if end > self._limit_bytes:
                data = b""
            if end > len(unread) or not data:
                break
            link_messages.append(
                (kind, bytes(unread[_HEAD.size : middle]), bytes(unread[middle:end]))
            )
            del unread[:end]
        if not data:
            self.close()
        return link_messages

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
            return len(data)  # the other end is gone, which `serve` will detect
