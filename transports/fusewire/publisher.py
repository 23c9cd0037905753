"""Publishing messages to a node's subscribers."""

import logging
import secrets
import threading
import time
from collections import Counter
from collections.abc import Mapping

from fusewire import codec, control
from fusewire.directory import Directory, connect, read_directory
from fusewire.endpoint import Endpoint, default_endpoint
from fusewire.errors import WireError
from fusewire.local.memory import Segment
from fusewire.local.sender import Sender
from fusewire.messages import Message
from fusewire.reactor import Reactor, waiting_messages

log = logging.getLogger("fusewire")

_SUBSCRIBER_TIMEOUT_S = 1.0  # how long a stalled subscriber can delay starting and closing


def new_epoch() -> int:
    """Returns a random number that identifies one run of a publisher."""
    return secrets.randbits(31)


class Publisher:
    """Publishes topics to a node's subscribers.

    It must run on the node's machine, as the node's user. The constructor waits up to a second for
    the subscribers that the node knows of to connect, so that they get the first message. The
    publisher keeps working when the node restarts. Use it in a `with` statement, or call `close`.

    Args:
        topics: The message class of each topic, as in `{"camera/image": fusewire.Image}`.
        endpoint: The node's address. The default is FUSENODE_ENDPOINT, or else `DEFAULT_ENDPOINT`.
        timeout_s: How long to wait for the node, in seconds.
        lockstep: Make `publish` wait for slow subscribers, for up to 5 seconds.
        relayed: The messages are copies from another topic, and keep their `epoch` and `seq`.

    Attributes:
        epoch: The `epoch` that this publisher gives its messages.
        published: How many messages it has published on each topic.

    Raises:
        TimeoutError: The node does not answer.
        PermissionError: The node runs as another user, in another container or on another machine.
        WireError: The endpoint or a topic's name is invalid, or a topic already has a publisher.
    """

    def __init__(
        self,
        topics: Mapping[str, type[Message]],
        *,
        endpoint: str | None = None,
        timeout_s: float = 10.0,
        lockstep: bool = False,
        relayed: bool = False,
    ) -> None:
        if not (isinstance(topics, Mapping) and all(hasattr(k, "kind") for k in topics.values())):
            raise WireError('give each topic its class, as in {"camera/image": fusewire.Image}')
        endpoint = endpoint or default_endpoint()
        self.topics = dict(topics)
        self.epoch = new_epoch()
        self.published: Counter[str] = Counter()
        self._sending = threading.Lock()
        self._closed = False
        self._node, self._relayed = Endpoint.parse(endpoint), relayed
        self._directory = read_directory(endpoint, timeout_s)
        secret = _secret_of(self._directory)
        self._sender = Sender(secret, prefix=self._node.prefix, lockstep=lockstep)
        self._liveness = Segment(1)  # the node notices that it is gone when this process ends
        self._gateway = connect(self._node)
        self._reactor = Reactor("fusewire publisher", self._sender.serve)
        self._reactor.watch(self._sender.fd, lambda: None)
        self._reactor.watch(self._gateway, self._read_gateway)
        self._reactor.start()
        try:
            self.wait_ready()
        except BaseException:
            self.close()
            raise

    def wait_ready(self) -> None:
        """Waits up to a second until all subscribers that the node knows of are connected.

        Raises:
            TimeoutError: The node does not answer.
        """
        deadline_s = time.monotonic() + _SUBSCRIBER_TIMEOUT_S
        while time.monotonic() < deadline_s:
            expected = self._advertise(self.topics)
            if all(self.subscriber_count(topic) >= count for topic, count in expected.items()):
                return
            time.sleep(0.005)

    def add(self, topic: str, kind: type[Message]) -> None:
        """Declares one more topic.

        Args:
            topic: The topic's name.
            kind: Its message class.

        Raises:
            WireError: The name is invalid, or the topic already has a publisher.
            TimeoutError: The node does not answer.
        """
        self._advertise({topic: kind})
        self.topics = self.topics | {topic: kind}

    def subscriber_count(self, topic: str) -> int:
        """Returns how many subscribers are connected to a topic.

        Args:
            topic: One of this publisher's topics. All clients of the endpoint count as one
                subscriber.
        """
        return self._sender.reader_count(topic)

    def publish(self, message: Message) -> None:
        """Sends a message. Unless `lockstep` is set, it never waits for a subscriber.

        Args:
            message: It is copied, so the caller may change it and its array afterwards.

        Raises:
            WireError: The topic was not declared with this class, the message is too large or holds
                a value that cannot be sent, or the publisher is closed.
        """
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
                self._sender.send(message, message.epoch, message.seq)
            else:
                self._sender.send(message, self.epoch, self.published[topic])
            self.published[topic] += 1

    def close(self) -> None:
        """Waits up to a second for the subscribers to receive everything, and disconnects."""
        with self._sending:
            if self._closed:
                return
            self._closed = True
        self._sender.flush(_SUBSCRIBER_TIMEOUT_S)
        self._reactor.stop()
        self._gateway.close()
        self._sender.close()
        self._liveness.close()

    def __enter__(self) -> "Publisher":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advertise(self, topics: Mapping[str, type[Message]]) -> dict[str, int]:
        reply, _ = control.request(
            self._directory.control,
            "advertise",
            secret=self._sender.secret,
            link=self._sender.link,
            beacon=self._liveness.address,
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
                    self._sender.secret = _secret_of(directory)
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
