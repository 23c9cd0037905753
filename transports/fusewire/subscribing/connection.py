"""A subscriber's connection to a node: it chooses each topic's route, and follows restarts.

The node's own user, on its machine, reads each topic directly from its publisher. Everybody else
comes through the endpoint, with one socket for each topic, because all that shares a socket shares
a short queue, where pictures would push out sound and hypotheses.
"""

import os
import threading
from collections.abc import Callable

from fusewire.directory import DIRECT_MARK, UNDECIDED_MARK, Directory
from fusewire.endpoint import Endpoint
from fusewire.errors import WireError
from fusewire.local.inlet import Delivery
from fusewire.local.inlets import Inlets
from fusewire.messages import Message
from fusewire.reactor import Reactor
from fusewire.subscribing.endpoint_reader import EndpointReader
from fusewire.subscribing.fetcher import Fetcher
from fusewire.topics import DIRECTORY

_LAST_WORD_S = 2.0  # how long a topic's own socket may be silent after the node has gone


class Connection:
    """Reads from a thread of its own. It holds `lock` whenever it calls back.

    `on_change` is called when `directory`, `linked` or `ended` may have changed, and `on_tick` a
    few times a second.
    """

    def __init__(
        self,
        node: Endpoint,
        topics: frozenset[str],
        lock: threading.Condition,
        *,
        deliver: Callable[[Delivery], None],
        drop: Callable[[WireError], None],
        on_change: Callable[[], None],
        on_tick: Callable[[], None],
        sets_pace: bool,
    ) -> None:
        self.directory: Directory | None = None
        self.linked: frozenset[str] = frozenset()  # the topics whose publishers know of us
        self.ended: frozenset[str] = frozenset()  # and those of which all has been delivered
        self.inlets: Inlets | None = None  # only beside a node, which runs on Linux
        self._node, self._topics, self._lock = node, topics, lock
        self._deliver, self._drop, self._sets_pace = deliver, drop, sets_pace
        self._on_change, self._on_tick = on_change, on_tick
        self._names = {topic: node.prefix + topic for topic in sorted(topics - {DIRECTORY})}
        self._id = os.urandom(6).hex()
        self._secret: bytes | None = None
        self._fetcher: Fetcher | None = None
        self._reactor = Reactor("fusewire subscriber", self._tick)
        stubs = [name[:-1] for name in self._names.values()]
        undecided = [UNDECIDED_MARK + stub for stub in stubs]
        self._main = self._open([*undecided, *map(self._direct_mark, self._names), *stubs])
        self._readers: dict[str, EndpointReader] = {}  # by topic, if there are several

    @property
    def is_direct(self) -> bool:
        return self._secret is not None

    def start(self) -> None:
        self._reactor.start()

    def close(self) -> None:
        self._reactor.stop()
        with self._lock:
            for part in (self.inlets, self._fetcher, self._main, *self._readers.values()):
                if part:
                    part.close()

    def _open(self, prefixes: list[str]) -> EndpointReader:
        return EndpointReader(self._node, prefixes, self._reactor, self._receive, self._drop)

    def _direct_mark(self, topic: str) -> str:
        return f"{DIRECT_MARK}{self._names[topic]} {self._id}"

    def _reader_of(self, topic: str) -> EndpointReader:
        return self._main if self.is_direct else self._readers.get(topic, self._main)

    def _receive(self, reader: EndpointReader, message: Message) -> None:
        topic = message.topic
        with self._lock:
            if topic == DIRECTORY and reader.directory:
                self._follow(reader, reader.directory)
            if topic in self._topics and reader is self._reader_of(topic):
                if topic == DIRECTORY:
                    self._deliver(Delivery(message))
                elif not self.is_direct:
                    self._pass_on(Delivery(message))

    def _pass_on(self, delivery: Delivery) -> None:
        (self._fetcher.add if self._fetcher else self._deliver)(delivery)

    def _follow(self, reader: EndpointReader, directory: Directory) -> None:
        if self._fetcher is None:
            self._fetcher = Fetcher(self._topics, directory, self._reactor, self._deliver)
        if reader is self._main:
            if self.directory is None or directory.key != self.directory.key:
                self._secret = directory.read_secret()
                self._fetcher.is_direct = self.is_direct
            self.directory = directory
            self._follow_publishers(directory)
        self._subscribe()
        self._fetcher.follow(directory, [t for t in self._names if self._reader_of(t) is reader])
        self._take_stock()
        self._on_change()

    def _follow_publishers(self, directory: Directory) -> None:
        if self.is_direct and not self.inlets:
            self.inlets = Inlets(
                self._reactor,
                self._lock,
                self._pass_on,
                self._drop,
                prefix=self._node.prefix,
                paces=self._sets_pace,
            )
        if self.inlets:
            wanted = self._topics if self.is_direct else ()
            self.inlets.follow(directory, wanted, self._secret or b"")

    def _subscribe(self) -> None:
        if not self.is_direct and len(self._names) > 1 and not self._readers:
            self._readers = {topic: self._open([name]) for topic, name in self._names.items()}
        on_main = []
        for topic, name in self._names.items():
            reader = self._readers.get(topic)
            if reader:
                reader.subscribe_only_to([] if self.is_direct else [name])
            # The mark also makes a publisher wait until the topic's own socket has connected.
            if self.is_direct or (reader and not reader.directory):
                on_main.append(self._direct_mark(topic))
            elif not reader:
                on_main.append(name)
        self._main.subscribe_only_to(on_main)

    def _tick(self) -> None:
        for reader in (self._main, *self._readers.values()):
            reader.redial_if_refused()
        with self._lock:
            if self.inlets:
                self.inlets.tidy()
            if self._fetcher:
                self._fetcher.serve()
                self._take_stock()
            self._on_tick()

    def _take_stock(self) -> None:
        linked = frozenset(filter(self._is_linked, self._topics))
        ended = frozenset(filter(self._has_ended, self._topics))
        if (linked, ended) != (self.linked, self.ended):
            self.linked, self.ended = linked, ended
            self._on_change()

    def _is_linked(self, topic: str) -> bool:
        if topic == DIRECTORY:
            return True
        if self.is_direct and self.inlets:
            return topic in self.inlets.linked
        directory = self._reader_of(topic).directory
        return bool(directory and topic in directory.topics and directory.topics[topic].forwarded)

    def _has_ended(self, topic: str) -> bool:
        """The word must come by the topic's own socket, where it follows the last message."""
        if not (self.directory and self.directory.has_ended(topic)):
            return False
        reader = self._reader_of(topic)
        has_word = bool(reader.directory and reader.directory.has_ended(topic))
        is_fetching = bool(self._fetcher and self._fetcher.is_behind(topic))
        return (has_word or reader.silence_s > _LAST_WORD_S) and not is_fetching
