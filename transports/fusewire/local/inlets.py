"""Keeps a direct link to the current publisher of each wanted topic."""

import contextlib
import os
import select
import threading
from collections.abc import Callable, Collection

from fusewire.directory import Directory
from fusewire.errors import WireError
from fusewire.local import link
from fusewire.local.inlet import Delivery, Inlet
from fusewire.reactor import Reactor


class Inlets:
    """The reactor reads the links, unless a caller that is idle anyway does so in `wait`.

    That saves the wake-up of one thread by another. Make it in the reactor's thread, or before
    that starts. If other threads call it, every call must hold `lock`.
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
        self._inlets: dict[str, Inlet] = {}
        self._events, self._reactor_events = select.epoll(), select.epoll()
        self._bell, self._button = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._events.register(self._bell, select.EPOLLIN)
        self._reactor_events.register(self._events, select.EPOLLIN)
        reactor.watch(self._reactor_events.fileno(), self._serve_in_reactor)

    @property
    def linked(self) -> frozenset[str]:
        return frozenset(topic for topic, inlet in self._inlets.items() if inlet.welcomed)

    def follow(self, directory: Directory, wanted: Collection[str], secret: bytes) -> None:
        names = {
            topic: listing.link
            for topic, listing in directory.topics.items()
            if topic in wanted and listing.link.startswith(link.PREFIX)
        }
        for topic, inlet in list(self._inlets.items()):
            if names.get(topic) != inlet.name:
                while inlet.link.is_open and inlet.link.fd in dict(self._events.poll(0)):
                    self._read(inlet)  # what its publisher sent before leaving
                self._inlets.pop(topic).close()
        for topic in names.keys() - self._inlets.keys():
            with contextlib.suppress(OSError):  # the next directory will say what became of it
                self._inlets[topic] = inlet = Inlet(topic, names[topic], self._events, self._wake)
                inlet.request("hello", topic=self._prefix + topic, secret=secret, paces=self._paces)

    def wait(self, timeout_s: float | None) -> None:
        """Like the lock's own `wait`, but it ends on a note or on `interrupt`."""
        for inlet in self._inlets.values():
            inlet.send_releases()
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
            with contextlib.suppress(BlockingIOError):  # already ringing
                os.write(self._button, b"!")

    def tidy(self) -> None:
        for inlet in self._inlets.values():
            inlet.send_releases()
            inlet.unmap_idle()

    def close(self) -> None:
        while self.is_waited_on:
            self._lock.wait()
        while self._inlets:
            self._inlets.popitem()[1].close()
        self._reactor_events.close()
        self._events.close()
        os.close(self._bell)
        os.close(self._button)

    def _serve_in_reactor(self) -> None:
        with self._lock:
            if not self.is_waited_on:
                self._serve(self._events.poll(0))

    def _serve(self, events: list[tuple[int, int]]) -> None:
        ready = dict(events)
        if self._bell in ready:
            os.read(self._bell, 4096)
        for inlet in self._inlets.values():
            if inlet.link.fd in ready and inlet.link.is_open:
                self._read(inlet)

    def _read(self, inlet: Inlet) -> None:
        was_welcomed = inlet.welcomed
        for note in inlet.link.serve():
            try:
                if delivery := inlet.open(*note):
                    self._deliver(delivery)
            except WireError as error:
                self._drop(error)
        if inlet.welcomed and not was_welcomed:
            self._wake()
