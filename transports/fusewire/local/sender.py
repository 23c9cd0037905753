"""The publisher's end of direct links (link.py), and the shared memory for its images."""

import contextlib
import os
import secrets
import select
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fusewire import codec
from fusewire.local import link
from fusewire.local.link import WINDOW, LocalLink
from fusewire.local.memory import Slot, Slots
from fusewire.messages import Image, Message

LOCKSTEP_AHEAD = 3  # messages that a reader in lockstep may have waiting
LOCKSTEP_TIMEOUT_S = 5.0
_SLOW_COPY_BYTES = 2 << 20
_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


class _Frame(NamedTuple):
    seq: int
    link_message: tuple[int, bytes, bytes]
    slot: Slot | None


@dataclass
class _Reader:
    link: LocalLink
    topic: str | None = None  # None until the reader has sent the secret
    maps_memory: bool = True
    taken: int | None = None  # the last `seq` acknowledged; None unless in lockstep
    unreleased: dict[int, Slot | None] = field(default_factory=dict)
    held_back: _Frame | None = None  # the newest image, while the window is full
    pinged: bool = False


class Sender:
    """Sends messages to all direct readers. It waits for a reader only in lockstep.

    It is thread-safe. Call `serve` when `fd` is readable.
    """

    def __init__(self, secret: bytes, *, prefix: str = "", lockstep: bool = False) -> None:
        self.secret = secret
        self._prefix = prefix  # what the readers put before each topic's name
        self.link = link.PREFIX + secrets.token_hex(8)
        self._lockstep = lockstep
        self._next_seq: dict[str, int] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(link.address_of(self.link))
        self._listener.listen()
        self._listener.setblocking(False)
        self._events = select.epoll()
        self._events.register(self._listener, select.EPOLLIN)
        self.fd = self._events.fileno()
        self._slots = Slots()
        self._readers: dict[int, _Reader] = {}
        self._changed = threading.Condition()

    def reader_count(self, topic: str) -> int:
        with self._changed:
            return len(self._readers_of(topic))

    def send(self, message: Message, epoch: int, seq: int) -> None:
        header, payload = codec.encode(message, epoch=epoch, seq=seq)
        with self._changed:
            if self._lockstep:
                self._wait_for_slow_readers(message.topic, seq)
            self._next_seq[message.topic] = seq + 1
            readers = self._readers_of(message.topic)
            if isinstance(message, Image):
                self._send_image(readers, seq, header, payload)
            else:
                for reader in readers:
                    reader.link.send(link.INLINE, header, payload)  # `seq` reveals any loss

    def serve(self) -> None:
        with self._changed:
            for fd, _ in self._events.poll(0):
                if reader := self._readers.get(fd):
                    self._read_requests(reader)
                else:
                    with contextlib.suppress(BlockingIOError):
                        self._admit(self._listener.accept()[0])
            self._slots.discard_idle()
            self._changed.notify_all()

    def flush(self, timeout_s: float) -> None:
        """Waits until the readers have received everything. They cannot open a closed slot."""
        readers = self._readers.values()
        deadline_s = time.monotonic() + timeout_s
        with self._changed:
            self._changed.wait_for(lambda: not any(r.held_back for r in readers), timeout_s / 2)
            for reader in readers:
                reader.pinged = reader.topic is not None and reader.link.send(link.PING)
            self._changed.wait_for(
                lambda: not any(r.pinged for r in readers), deadline_s - time.monotonic()
            )

    def close(self) -> None:
        with self._changed:
            while self._readers:
                self._readers.popitem()[1].link.close()
            self._listener.close()
            self._events.close()
            self._slots.close()

    def _admit(self, end: socket.socket) -> None:
        """Checks the peer's user, since an abstract socket has no file permissions."""
        credentials = end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(credentials)[1] in (os.geteuid(), 0):
            made = LocalLink(end, self._events, codec.MAX_HEADER_BYTES)
            self._readers[made.fd] = _Reader(made)
        else:
            end.close()

    def _readers_of(self, topic: str) -> list[_Reader]:
        return [reader for reader in self._readers.values() if reader.topic == topic]

    def _wait_for_slow_readers(self, topic: str, seq: int) -> None:
        def slow_readers() -> list[_Reader]:
            behind = seq - LOCKSTEP_AHEAD
            return [r for r in self._readers_of(topic) if r.taken is not None and r.taken < behind]

        self._changed.wait_for(lambda: not slow_readers(), LOCKSTEP_TIMEOUT_S)
        for reader in slow_readers():
            reader.taken = None  # stop waiting for it until its next acknowledgement

    def _send_image(
        self, readers: list[_Reader], seq: int, header: bytes, payload: codec.Bytes
    ) -> None:
        sharing = sum(reader.maps_memory for reader in readers)
        slot = self._slots.claim(len(payload), sharing) if sharing else None
        if slot:
            for reader in readers if len(payload) >= _SLOW_COPY_BYTES else ():
                if reader.maps_memory and len(reader.unreleased) < WINDOW:
                    reader.link.send(link.FILLING, header, slot.packed_address)
            slot.fill(payload)
        inline = None
        for reader in readers:
            if slot and reader.maps_memory:
                kind = link.OWNED if sharing == 1 else link.SHARED
                self._offer(reader, _Frame(seq, (kind, header, slot.packed_address), slot))
            else:
                inline = inline or _Frame(seq, (link.INLINE, header, bytes(payload)), None)
                self._offer(reader, inline)

    def _offer(self, reader: _Reader, frame: _Frame) -> None:
        if reader.held_back:
            self._release(reader.held_back.slot, reusable=True)
        reader.held_back = frame
        self._send_held_back(reader)

    def _send_held_back(self, reader: _Reader) -> None:
        has_room = len(reader.unreleased) < WINDOW
        # A relayed topic's numbers start again when its origin does.
        if reader.held_back and has_room and reader.held_back.seq not in reader.unreleased:
            frame, reader.held_back = reader.held_back, None
            if reader.link.send(*frame.link_message):
                reader.unreleased[frame.seq] = frame.slot
            else:
                self._release(frame.slot, reusable=True)

    def _read_requests(self, reader: _Reader) -> None:
        for _, packed, _ in reader.link.serve():
            # Any process of this user can connect, so nothing that arrives may raise.
            with contextlib.suppress(LookupError, TypeError, ValueError):
                self._handle(reader, codec.unpack_map(packed))
        if not reader.link.is_open:
            self._forget(reader)

    def _handle(self, reader: _Reader, request: dict[str, Any]) -> None:
        match request["op"]:
            case "hello" if secrets.compare_digest(request["secret"], self.secret):
                reader.topic = topic = str(request["topic"]).removeprefix(self._prefix)
                in_lockstep = self._lockstep and request["paces"]
                reader.taken = self._next_seq.get(topic, 0) - 1 if in_lockstep else None
                reader.link.send(link.WELCOME, b"1" if in_lockstep else b"")
            case "release":
                for seq in request["done"]:
                    self._release(reader.unreleased.pop(seq), reusable=True)
                for seq in request["kept"]:
                    self._release(reader.unreleased.pop(seq), reusable=False)
                self._send_held_back(reader)
            case "taken":
                reader.taken = int(request["seq"])
            case "inline":
                reader.maps_memory = False
            case "pong":
                reader.pinged = False

    def _forget(self, reader: _Reader) -> None:
        del self._readers[reader.link.fd]
        for slot in reader.unreleased.values():
            self._release(slot, reusable=False)  # the reader may live on, and still hold it
        if reader.held_back:
            self._release(reader.held_back.slot, reusable=True)

    def _release(self, slot: Slot | None, *, reusable: bool) -> None:
        if slot:
            self._slots.release(slot, reusable=reusable)
