"""One connection to a node's endpoint. It reads the directory, and whatever it subscribes to."""

import time
from collections.abc import Callable, Sequence

from fusewire import codec
from fusewire.directory import Directory, connect
from fusewire.endpoint import RECONNECT_AFTER_S, Endpoint
from fusewire.errors import WireError
from fusewire.messages import Message
from fusewire.reactor import Reactor, waiting_messages
from fusewire.topics import DIRECTORY


class EndpointReader:
    """A SUB socket, for use in the reactor's thread. `receive` also gets each directory."""

    def __init__(
        self,
        node: Endpoint,
        prefixes: Sequence[str],
        reactor: Reactor,
        receive: Callable[["EndpointReader", Message], None],
        drop: Callable[[WireError], None],
    ) -> None:
        self.directory: Directory | None = None
        self._node, self._prefixes, self._receive, self._drop = node, prefixes, receive, drop
        self._socket = connect(node, prefixes)
        self._received_s = self._connected_s = time.monotonic()
        reactor.watch(self._socket, self._read)

    @property
    def silence_s(self) -> float:
        return time.monotonic() - self._received_s

    def subscribe_only_to(self, prefixes: Sequence[str]) -> None:
        """Subscribes before it unsubscribes, so the node never sees this client leave."""
        for prefix in prefixes:
            if prefix not in self._prefixes:
                self._socket.subscribe(prefix)
        for prefix in reversed(self._prefixes):
            if prefix not in prefixes:
                self._socket.unsubscribe(prefix)
        self._prefixes = prefixes

    def reconnect_if_refused(self) -> None:
        now_s = time.monotonic()
        if self._node.key and now_s - max(self._received_s, self._connected_s) > RECONNECT_AFTER_S:
            self._connected_s = now_s
            self._node.reconnect(self._socket)

    def close(self) -> None:
        self._socket.close()

    def _read(self) -> None:
        self._received_s = time.monotonic()
        for frames in waiting_messages(self._socket):
            try:
                message = codec.from_frames(frames)
                if message.topic == DIRECTORY:
                    self.directory = Directory.from_message(message, self._node)
            except WireError as error:
                self._drop(error)
                continue
            message.topic = message.topic.removeprefix(self._node.prefix)
            self._receive(self, message)
