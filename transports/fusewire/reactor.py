"""An event loop in a background thread, which serves sockets while the caller is busy."""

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
    """Returns a ZeroMQ socket with the given options, which does not linger by default."""
    opened: Socket = (context or zmq.Context.instance()).socket(kind)
    for name, value in {"linger": 0, **options}.items():
        setattr(opened, name, value)
    return opened


def waiting_messages(source: Socket, limit: int = _BATCH) -> Iterator[list[memoryview]]:
    """Yields the frames of up to `limit` messages, without blocking or copying."""
    for _ in range(limit):
        if not int(source.get(zmq.EVENTS)) & zmq.POLLIN:
            return
        yield [frame.buffer for frame in source.recv_multipart(copy=False)]


class Reactor:
    """Calls a handler when its socket is readable. Calls `tick` after that, or every 250 ms."""

    def __init__(self, name: str, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._poller = zmq.Poller()
        self._handlers: dict[Any, Callable[[], object]] = {}
        self._calls: deque[Callable[[], object]] = deque()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self.watch(self._wake_reader.fileno(), lambda: self._wake_reader.recv(4096))
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def watch(self, source: "Socket | int", handler: Callable[[], object]) -> None:
        self._handlers[source] = handler
        self._poller.register(source, zmq.POLLIN)

    def unwatch(self, source: Socket) -> None:
        """Stops watching a socket. Call it from `tick`, or after `stop`."""
        del self._handlers[source]
        self._poller.unregister(source)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Causes a call of `tick`. It takes no lock, so a finaliser may call it in any thread."""
        with contextlib.suppress(OSError):  # a wake-up is pending, or it has stopped
            self._wake_writer.send(b"!")

    def call_soon(self, function: Callable[[], object]) -> None:
        """Calls `function` in the reactor's thread."""
        self._calls.append(function)
        self.wake()

    def stop(self) -> None:
        """Ends the thread. Afterwards the caller's thread may use the sockets."""
        self._stopping = True
        self.wake()
        self._thread.join()
        self._wake_reader.close()
        self._wake_writer.close()

    def _run(self) -> None:
        while not self._stopping:
            try:
                for source, _ in self._poller.poll(_TICK_MS):
                    self._handlers[source]()
                while self._calls:
                    self._calls.popleft()()
                self._tick()
            except Exception:  # if this thread ended, the caller would wait for ever
                logging.getLogger("fusewire").exception("error in the %s thread", self._thread.name)
                time.sleep(_TICK_MS / 1000)
