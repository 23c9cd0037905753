"""A subscriber's connection to a node. It chooses each topic's route, and follows restarts.

A subscriber on the node's machine, under the node's user, reads each topic directly from its
publisher. Any other reads from the endpoint, with one socket for each topic. Topics on one socket
would share a short queue, in which pictures would displace sound and hypotheses.
"""

import os
import threading
from collections.abc import Callable

from fusewire.directory import DIRECT_MARK, UNDECIDED_MARK, Directory
from fusewire.endpoint import Endpoint
from fusewire.errors import WireError
from fusewire.local.receiver import Delivery
from fusewire.local.receivers import Receivers
from fusewire.messages import Message
from fusewire.reactor import Reactor
from fusewire.subscribing.endpoint_reader import EndpointReader
from fusewire.subscribing.fetcher import Fetcher
from fusewire.topics import DIRECTORY

_END_TIMEOUT_S = 2.0  # how long a topic's own socket may be silent after the node has gone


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
        self.ended: frozenset[str] = frozenset()  # the topics that have been delivered to their end
        self.receivers: Receivers | None = None  # only for direct links, which need Linux
        self._node, self._topics, self._lock = node, topics, lock
        self._deliver, self._drop, self._sets_pace = deliver, drop, sets_pace
        self._on_change, self._on_tick = on_change, on_tick
        self._names = {topic: node.prefix + topic for topic in sorted(topics - {DIRECTORY})}
        self._id = os.urandom(6).hex()
        self._secret: bytes | None = None
        self._fetcher: Fetcher | None = None
        self._reactor = Reactor("fusewire subscriber", self._tick)
        short_names = [name[:-1] for name in self._names.values()]
        undecided = [UNDECIDED_MARK + short_name for short_name in short_names]
        self._main = self._open([*undecided, *map(self._direct_mark, self._names), *short_names])
        self._readers: dict[str, EndpointReader] = {}  # by topic, if there are several

    @property
    def is_direct(self) -> bool:
        return self._secret is not None

    def start(self) -> None:
        self._reactor.start()

    def close(self) -> None:
        self._reactor.stop()
        with self._lock:
            for part in (self.receivers, self._fetcher, self._main, *self._readers.values()):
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
        self._update_topic_states()
        self._on_change()

    def _follow_publishers(self, directory: Directory) -> None:
        if self.is_direct and not self.receivers:
            self.receivers = Receivers(
                self._reactor,
                self._lock,
                self._pass_on,
                self._drop,
                prefix=self._node.prefix,
                paces=self._sets_pace,
            )
        if self.receivers:
            wanted = self._topics if self.is_direct else ()
            self.receivers.follow(directory.links_of(wanted), self._secret or b"")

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
            reader.reconnect_if_refused()
        with self._lock:
            if self.receivers:
                self.receivers.release_unused()
            if self._fetcher:
                self._fetcher.serve()
                self._update_topic_states()
            self._on_tick()

    def _update_topic_states(self) -> None:
        linked = frozenset(filter(self._is_linked, self._topics))
        ended = frozenset(filter(self._has_ended, self._topics))
        if (linked, ended) != (self.linked, self.ended):
            self.linked, self.ended = linked, ended
            self._on_change()

    def _is_linked(self, topic: str) -> bool:
        if topic == DIRECTORY:
            return True
        if self.is_direct and self.receivers:
            return topic in self.receivers.linked
        directory = self._reader_of(topic).directory
        return bool(directory and topic in directory.topics and directory.topics[topic].forwarded)

    def _has_ended(self, topic: str) -> bool:
        """The end must be seen on the topic's own socket, where it follows the last message."""
        if not (self.directory and self.directory.has_ended(topic)):
            return False
        reader = self._reader_of(topic)
        has_seen_end = bool(reader.directory and reader.directory.has_ended(topic))
        is_fetching = bool(self._fetcher and self._fetcher.is_behind(topic))
        return (has_seen_end or reader.silence_s > _END_TIMEOUT_S) and not is_fetching
