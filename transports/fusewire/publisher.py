"""Publishing messages to a node's subscribers."""

import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Mapping

from fusewire import codec, control
from fusewire.directory import Directory, connect, read_directory
from fusewire.endpoint import DEFAULT_ENDPOINT, Endpoint
from fusewire.errors import WireError
from fusewire.local.memory import Segment
from fusewire.local.outlet import Outlet
from fusewire.messages import Message
from fusewire.reactor import Reactor, waiting_messages

log = logging.getLogger("fusewire")

_STRAGGLER_S = 1.0  # how long a stopped subscriber can delay our start and our end


def new_epoch() -> int:
    return secrets.randbits(31)


class Publisher:
    """Publishes `topics`, a map of name to message class, as the node's own user.

    Making one is the readiness handshake: it returns when the subscribers that the node knows
    of are linked, so they get the first message. It carries on when the node restarts.
    `publish` never waits for a subscriber, except in `lockstep`, and then for 5 s at most.
    What is `relayed` is a copy of another topic, and keeps that one's `epoch` and `seq`.
    """

    def __init__(
        self,
        topics: Mapping[str, type[Message]],
        *,
        endpoint: str = DEFAULT_ENDPOINT,
        timeout_s: float = 10.0,
        lockstep: bool = False,
        relayed: bool = False,
    ) -> None:
        if not (isinstance(topics, Mapping) and all(hasattr(k, "kind") for k in topics.values())):
            raise WireError('give each topic its class, as in {"camera/image": fusewire.Image}')
        self.topics = dict(topics)
        self.epoch = new_epoch()
        self.published: Counter[str] = Counter()
        self._sending = threading.Lock()
        self._closed = False
        self._node, self._relayed = Endpoint.parse(endpoint), relayed
        self._directory = read_directory(endpoint, timeout_s)
        secret = _secret_of(self._directory)
        self._outlet = Outlet(secret, prefix=self._node.prefix, lockstep=lockstep)
        self._beacon = Segment(1)  # the node sees it vanish, however this process ends
        self._gateway = connect(self._node)
        self._reactor = Reactor("fusewire publisher", self._outlet.serve)
        self._reactor.watch(self._outlet.fd, lambda: None)
        self._reactor.watch(self._gateway, self._read_gateway)
        self._reactor.start()
        try:
            self.wait_ready()
        except BaseException:
            self.close()
            raise

    def wait_ready(self) -> None:
        """Repeats the handshake, for subscribers that have come since."""
        deadline_s = time.monotonic() + _STRAGGLER_S
        while time.monotonic() < deadline_s:
            expected = self._advertise(self.topics)
            if all(self.subscriber_count(topic) >= count for topic, count in expected.items()):
                return
            time.sleep(0.005)

    def add(self, topic: str, kind: type[Message]) -> None:
        self._advertise({topic: kind})
        self.topics = self.topics | {topic: kind}

    def subscriber_count(self, topic: str) -> int:
        return self._outlet.reader_count(topic)

    def publish(self, message: Message) -> None:
        """Sends a copy, so the caller may change `message` and its array afterwards."""
        if not isinstance(message, Message):
            raise WireError(
                f"a {type(message).__name__} is not a message; "
                "make one, such as fusewire.Event(topic, data, stamp_ns)"
            )
        topic = message.topic
        if topic not in self.topics:
            raise WireError(f"{topic} was not declared; this publisher has {list(self.topics)}")
        if not isinstance(message, self.topics[topic]):
            raise WireError(f"{topic} carries {self.topics[topic].kind}, not {message.kind}")
        with self._sending:
            if self._closed:
                raise WireError("the publisher is closed")
            if self._relayed:
                self._outlet.send(message, message.epoch, message.seq)
            else:
                self._outlet.send(message, self.epoch, self.published[topic])
            self.published[topic] += 1

    def close(self) -> None:
        """Returns when the subscribers have everything."""
        with self._sending:
            if self._closed:
                return
            self._closed = True
        self._outlet.flush(_STRAGGLER_S)
        self._reactor.stop()
        self._gateway.close()
        self._outlet.close()
        self._beacon.close()

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advertise(self, topics: Mapping[str, type[Message]]) -> dict[str, int]:
        reply, _ = control.request(
            self._directory.control,
            "advertise",
            secret=self._outlet.secret,
            link=self._outlet.link,
            beacon=self._beacon.address,
            relayed=self._relayed,
            kinds={topic: kind.kind for topic, kind in topics.items()},
        )
        return dict(reply["subscribers"])

    def _read_gateway(self) -> None:
        for frames in waiting_messages(self._gateway):
            try:
                directory = Directory.from_message(codec.from_frames(frames), self._node)
                if directory.key != self._directory.key:
                    self._directory = directory
                    self._outlet.secret = _secret_of(directory)
                    self._advertise(self.topics)
            except (WireError, OSError) as error:
                log.warning("cannot publish to the restarted node: %s", error)


def _secret_of(directory: Directory) -> bytes:
    secret = directory.read_secret()
    if secret is None:
        raise PermissionError(
            "the node runs as another user, in another container or on another host; "
            "run beside it as its user, or send 'publish' requests to its control socket"
        )
    return secret
