"""Keeps a direct link to the current publisher of each wanted topic."""

import contextlib
import os
import select
import threading
from collections.abc import Callable, Mapping

from fusewire.errors import WireError
from fusewire.local import link
from fusewire.local.receiver import Delivery, Receiver
from fusewire.reactor import Reactor


class Receivers:
    """The direct links of one subscriber.

    The reactor's thread reads them, except while the caller is blocked in `wait` and reads them
    itself, which saves waking a thread. Create it in the reactor's thread, or before that starts.
    If other threads call it, every call must hold `lock`.
    """

    def __init__(
        self,
        reactor: Reactor,
        lock: threading.Condition,
        deliver: Callable[[Delivery], None],
        drop: Callable[[WireError], None],
        *,
        prefix: str = "",
        paces: bool = False,
    ) -> None:
        self.is_waited_on = False
        self._wake, self._lock = reactor.wake, lock
        self._deliver, self._drop, self._paces = deliver, drop, paces
        self._prefix = prefix
        self._receivers: dict[str, Receiver] = {}
        self._events, self._reactor_events = select.epoll(), select.epoll()
        self._wake_reader, self._wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._events.register(self._wake_reader, select.EPOLLIN)
        self._reactor_events.register(self._events, select.EPOLLIN)
        reactor.watch(self._reactor_events.fileno(), self._serve_in_reactor)

    @property
    def linked(self) -> frozenset[str]:
        """The topics whose publishers have accepted the link."""
        return frozenset(topic for topic, receiver in self._receivers.items() if receiver.welcomed)

    def follow(self, links: Mapping[str, str], secret: bytes) -> None:
        """Connects to `links`, the socket's name for each topic, and closes all other links."""
        names = {topic: name for topic, name in links.items() if name.startswith(link.PREFIX)}
        for topic, receiver in list(self._receivers.items()):
            if names.get(topic) != receiver.name:
                while receiver.link.is_open and receiver.link.fd in dict(self._events.poll(0)):
                    self._read(receiver)  # what its publisher sent before leaving
                self._receivers.pop(topic).close()
        for topic in names.keys() - self._receivers.keys():
            with contextlib.suppress(OSError):  # the publisher has exited
                self._receivers[topic] = receiver = Receiver(
                    topic, names[topic], self._events, self._wake
                )
                receiver.request(
                    "hello", topic=self._prefix + topic, secret=secret, paces=self._paces
                )

    def wait(self, timeout_s: float | None) -> None:
        """Releases the lock until a link has data, `interrupt` is called or the time is up."""
        for receiver in self._receivers.values():
            receiver.send_releases()
        self.is_waited_on = True
        try:
            self._reactor_events.modify(self._events, 0)
            self._lock.release()
            try:
                events = self._events.poll(timeout_s)
            finally:
                self._lock.acquire()
            self.is_waited_on = False
            self._serve(events)
        finally:
            self.is_waited_on = False
            self._reactor_events.modify(self._events, select.EPOLLIN)
            self._lock.notify_all()

    def interrupt(self) -> None:
        if self.is_waited_on:
            with contextlib.suppress(BlockingIOError):  # a wake-up is already pending
                os.write(self._wake_writer, b"!")

    def release_unused(self) -> None:
        for receiver in self._receivers.values():
            receiver.send_releases()
            receiver.unmap_idle()

    def close(self) -> None:
        while self.is_waited_on:
            self._lock.wait()
        while self._receivers:
            self._receivers.popitem()[1].close()
        self._reactor_events.close()
        self._events.close()
        os.close(self._wake_reader)
        os.close(self._wake_writer)

    def _serve_in_reactor(self) -> None:
        with self._lock:
            if not self.is_waited_on:
                self._serve(self._events.poll(0))

    def _serve(self, events: list[tuple[int, int]]) -> None:
        ready = dict(events)
        if self._wake_reader in ready:
            os.read(self._wake_reader, 4096)
        for receiver in self._receivers.values():
            if receiver.link.fd in ready and receiver.link.is_open:
                self._read(receiver)

    def _read(self, receiver: Receiver) -> None:
        was_welcomed = receiver.welcomed
        for link_message in receiver.link.serve():
            try:
                if delivery := receiver.open(*link_message):
                    self._deliver(delivery)
            except WireError as error:
                self._drop(error)
        if receiver.welcomed and not was_welcomed:
            self._wake()
