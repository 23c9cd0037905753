"""The `node/directory` message: what a node publishes, and how to reach it directly."""

import time
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field, replace

import zmq

from fusewire import codec, topics
from fusewire.endpoint import Endpoint, default_endpoint
from fusewire.errors import WireError
from fusewire.local.memory import Address
from fusewire.messages import Message, Position, State
from fusewire.reactor import Socket

# A direct reader subscribes to "direct:TOPIC ID", which matches no message. From that subscription
# the node knows whom a publisher should wait for, and ZeroMQ removes it when the reader leaves.
DIRECT_MARK = "direct:"
# Until a subscriber has read the directory, it also subscribes to each name without its last
# letter, in case the endpoint is a plain PUB socket. A second subscription, to this mark and that
# short name, tells a node not to forward anything for the first.
UNDECIDED_MARK = "?:"


@dataclass(frozen=True)
class Listing:
    """The directory's entry for one topic."""

    kind: str
    link: str = ""  # the publisher's socket for direct readers; empty while there is none
    subscribers: int = 0  # all clients of the endpoint count as one
    forwarded: bool = False  # whether the endpoint is forwarding it
    ended: bool = False
    relayed: bool = False  # whether it is a copy from another host, or a compressed copy


@dataclass(frozen=True)
class Directory:
    """What a node publishes.

    Attributes:
        control: The address of the node's control socket.
        key: The shared memory that holds the secret for direct links. It is private to fusewire.
        topics: The `Listing` of each topic, by name.
        finished: Whether the run has ended.
        latest: The position of the newest message in each topic's history.
    """

    control: str
    key: Address
    topics: dict[str, Listing] = field(default_factory=dict)
    finished: bool = False
    # Not compared, so that the directory is not sent again for every message.
    latest: dict[str, Position] | None = field(default=None, compare=False)

    def has_ended(self, topic: str) -> bool:
        """Returns whether this run will publish nothing more on `topic`."""
        return self.finished or (topic in self.topics and self.topics[topic].ended)

    @property
    def forwarded(self) -> frozenset[str]:
        """The topics that the endpoint is forwarding to its clients."""
        return frozenset(topic for topic, listing in self.topics.items() if listing.forwarded)

    def links_of(self, wanted: Collection[str]) -> dict[str, str]:
        """Returns the name of the publisher's Unix socket for each wanted topic."""
        return {topic: listing.link for topic, listing in self.topics.items() if topic in wanted}

    def for_network(self, control: str) -> "Directory":
        """Returns a copy without the addresses that work only on the node's machine."""
        listings = {topic: replace(listing, link="") for topic, listing in self.topics.items()}
        return replace(self, control=control, key=Address(0, 0, self.key.name), topics=listings)

    def to_message(self) -> State:
        """Returns the `node/directory` message."""
        return State(topics.DIRECTORY, asdict(self), time.time_ns())

    @classmethod
    def from_message(cls, message: Message, endpoint: Endpoint) -> "Directory":
        """Parses a directory that came from `endpoint`, and keeps only its rig's topics.

        Raises:
            WireError: The message is not a directory.
        """
        try:
            data = message.data
            pid, fd, name = data["key"]
            listings = {
                topic.removeprefix(endpoint.prefix): Listing(
                    str(item["kind"]),
                    str(item["link"]),
                    int(item["subscribers"]),
                    bool(item["forwarded"]),
                    bool(item["ended"]),
                    bool(item.get("relayed")),
                )
                for topic, item in data["topics"].items()
                if topic.startswith(endpoint.prefix)
            }
            key = Address(int(pid), int(fd), str(name))
            control = replace(endpoint, port=Endpoint.parse(data["control"]).port)
            latest = data.get("latest") and {
                topic.removeprefix(endpoint.prefix): Position(int(epoch), int(seq))
                for topic, (epoch, seq) in data["latest"].items()
                if topic.startswith(endpoint.prefix)
            }
            return cls(str(control), key, listings, bool(data["finished"]), latest)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise WireError(f"not a directory: {error!r}") from error

    def read_secret(self) -> bytes | None:
        """Returns the secret for direct links, or None for another user or machine."""
        try:
            with self.key.map() as memory:
                return memory[:]
        except OSError:
            return None


def connect(endpoint: Endpoint, prefixes: Iterable[str] = ()) -> Socket:
    """Returns a SUB socket. The directory arrives after the node has registered `prefixes`."""
    socket = endpoint.connect(zmq.SUB, reconnect_ivl=25, rcvhwm=16)
    for prefix in (*prefixes, topics.DIRECTORY):
        socket.subscribe(prefix)
    return socket


def read_directory(endpoint: str | None = None, timeout_s: float = 2.0) -> Directory:
    """Asks a node what it publishes.

    Args:
        endpoint: The node's address. The default is FUSENODE_ENDPOINT, or else `DEFAULT_ENDPOINT`.
        timeout_s: How long to wait for the answer, in seconds.

    Returns:
        The node's directory.

    Raises:
        TimeoutError: The node does not answer.
        WireError: The endpoint is invalid, or what answers is not a node.
    """
    node = Endpoint.parse(endpoint or default_endpoint())
    with connect(node) as socket:
        if not socket.poll(round(timeout_s * 1000)):
            raise node.no_answer()
        return Directory.from_message(codec.from_frames(socket.recv_multipart()), node)
