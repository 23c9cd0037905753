"""The `node/directory` message: what a node publishes, and how to reach it directly."""

import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace

import zmq

from fusewire import codec, topics
from fusewire.endpoint import DEFAULT_ENDPOINT, Endpoint
from fusewire.errors import WireError
from fusewire.gateway.history import Position
from fusewire.local.memory import Address
from fusewire.messages import Message, State
from fusewire.reactor import Socket

# A peer that reads a topic directly subscribes to "direct:TOPIC ID", which matches no message.
# That tells the node whom a publisher should wait for, and ZeroMQ tells it who has left.
DIRECT_MARK = "direct:"
# Until it has read the directory, it also subscribes to the name less its last letter, in case the
# endpoint is a bare PUB socket. This mark before that stub tells the node not to forward for it.
UNDECIDED_MARK = "?:"


@dataclass(frozen=True)
class Listing:
    kind: str
    link: str = ""  # the publisher's socket for direct readers; empty while there is none
    subscribers: int = 0  # all clients of the endpoint count as one
    forwarded: bool = False  # the endpoint is passing it on
    ended: bool = False
    relayed: bool = False  # it is a copy, from another host or in another coding


@dataclass(frozen=True)
class Directory:
    control: str
    key: Address
    topics: dict[str, Listing] = field(default_factory=dict)
    finished: bool = False
    # The newest message in each topic's history. It changes too often to count as news.
    latest: dict[str, Position] | None = field(default=None, compare=False)

    def has_ended(self, topic: str) -> bool:
        return self.finished or (topic in self.topics and self.topics[topic].ended)

    @property
    def forwarded(self) -> frozenset[str]:
        return frozenset(topic for topic, listing in self.topics.items() if listing.forwarded)

    def for_network(self, control: str) -> "Directory":
        """Less the ways in that work only on the node's own machine."""
        listings = {topic: replace(listing, link="") for topic, listing in self.topics.items()}
        return replace(self, control=control, key=Address(0, 0, self.key.name), topics=listings)

    def to_message(self) -> State:
        return State(topics.DIRECTORY, asdict(self), time.time_ns())

    @classmethod
    def from_message(cls, message: Message, endpoint: Endpoint) -> "Directory":
        """As seen through `endpoint`: its rig's topics, and its way to the control socket."""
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
        """What direct links ask for. Only the node's own user, on its machine, can read it."""
        try:
            with self.key.map() as memory:
                return memory[:]
        except OSError:
            return None


def connect(endpoint: Endpoint, prefixes: Iterable[str] = ()) -> Socket:
    """A SUB socket on `endpoint`. The directory arrives once the node knows of `prefixes`."""
    socket = endpoint.connect(zmq.SUB, reconnect_ivl=25, rcvhwm=16)
    for prefix in (*prefixes, topics.DIRECTORY):
        socket.subscribe(prefix)
    return socket


def read_directory(endpoint: str = DEFAULT_ENDPOINT, timeout_s: float = 2.0) -> Directory:
    node = Endpoint.parse(endpoint)
    with connect(node) as socket:
        if not socket.poll(round(timeout_s * 1000)):
            raise node.no_answer()
        return Directory.from_message(codec.from_frames(socket.recv_multipart()), node)
