"""The background thread that keeps a peer's sockets served while its owner is busy."""

import contextlib
import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import zmq

Socket: TypeAlias = "zmq.Socket[bytes]"
_TICK_MS = 250
_BATCH = 64  # messages read from one socket before the others get a turn


def open_socket(
    kind: int, context: "zmq.Context[Socket] | None" = None, **options: int | bytes
) -> Socket:
    opened: Socket = (context or zmq.Context.instance()).socket(kind)
    for name, value in {"linger": 0, **options}.items():
        setattr(opened, name, value)
    return opened


def waiting_messages(source: Socket, limit: int = _BATCH) -> Iterator[list[memoryview]]:
    for _ in range(limit):
        if not int(source.get(zmq.EVENTS)) & zmq.POLLIN:
            return
        yield [frame.buffer for frame in source.recv_multipart(copy=False)]


class Reactor:
    """Calls a handler when its socket is readable, and `tick` after that or every 250 ms."""

    def __init__(self, name: str, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._poller = zmq.Poller()
        self._handlers: dict[Any, Callable[[], object]] = {}
        self._calls: deque[Callable[[], object]] = deque()
        self._bell, self._button = socket.socketpair()
        self._button.setblocking(False)
        self.watch(self._bell.fileno(), lambda: self._bell.recv(4096))
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def watch(self, source: "Socket | int", handler: Callable[[], object]) -> None:
        self._handlers[source] = handler
        self._poller.register(source, zmq.POLLIN)

    def unwatch(self, source: Socket) -> None:
        """Call it from `tick`, or after `stop`."""
        del self._handlers[source]
        self._poller.unregister(source)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Takes no lock, so that a finaliser may call it from any thread."""
        with contextlib.suppress(OSError):  # already ringing, or stopped
            self._button.send(b"!")

    def call_soon(self, function: Callable[[], object]) -> None:
        self._calls.append(function)
        self.wake()

    def stop(self) -> None:
        """After this the caller's thread owns the sockets."""
        self._stopping = True
        self.wake()
        self._thread.join()
        self._bell.close()
        self._button.close()

    def _run(self) -> None:
        while not self._stopping:
            try:
                for source, _ in self._poller.poll(_TICK_MS):
                    self._handlers[source]()
                while self._calls:
                    self._calls.popleft()()
                self._tick()
            except Exception:  # if this thread ended, its owner would wait for ever in silence
                logging.getLogger("fusewire").exception("%s carries on after", self._thread.name)
                time.sleep(_TICK_MS / 1000)
