"""A node's address: `tcp://[KEY@]HOST:PORT[/RIG]`."""

import contextlib
import ipaddress
import os
import re
from dataclasses import dataclass

import zmq

from fusewire import keys, topics
from fusewire.errors import WireError
from fusewire.local.socket_owners import other_user_listening
from fusewire.reactor import Socket, open_socket

DEFAULT_ENDPOINT = "tcp://127.0.0.1:7600"
"""The address of a node that was not given another."""
# By default, TCP takes hours to notice a dead peer, and waits longer after each failed attempt.
TCP_KEEPALIVE_OPTIONS = {
    "tcp_keepalive": 1,
    "tcp_keepalive_idle": 1,
    "tcp_keepalive_intvl": 1,
    "tcp_maxrt": 2500,
    "connect_timeout": 1000,
    "handshake_ivl": 3000,
}
RECONNECT_AFTER_S = 4.0
_FORM = re.compile(
    r"tcp://(?:(?P<key>\w+)@)?(?P<host>[\w.*-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})(?:/(?P<rig>[\w-]*)/?)?",
    re.ASCII,
)


def default_endpoint() -> str:
    """Returns the environment variable FUSENODE_ENDPOINT, or `DEFAULT_ENDPOINT` if it is unset."""
    return os.environ.get("FUSENODE_ENDPOINT") or DEFAULT_ENDPOINT


def is_loopback(host: str) -> bool:
    """Returns whether only this machine can reach `host`. IPv6 may be in brackets."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Endpoint:
    """A parsed address. If it has a `rig`, topic names are relative to that rig."""

    host: str
    port: int
    rig: str = ""
    key: str = ""  # the node's public key

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        """Raises WireError unless `text` has the form `tcp://[KEY@]HOST:PORT[/RIG]`."""
        parts = _FORM.fullmatch(text.strip())
        if not parts or int(parts["port"]) > 65535:
            raise WireError(f"{text!r:.140} is not an endpoint; use one like {DEFAULT_ENDPOINT}")
        host = "127.0.0.1" if parts["host"].lower() == "localhost" else parts["host"]
        key = keys.parse(parts["key"]) if parts["key"] else ""
        return cls(host, int(parts["port"]), parts["rig"] or "", key)

    def __str__(self) -> str:
        key, rig = self.key and f"{self.key}@", self.rig and f"/{self.rig}"
        return f"tcp://{key}{self.host}:{self.port}{rig}"

    @property
    def address(self) -> str:
        """The address without the key and the rig, as ZeroMQ takes it."""
        return f"tcp://{self.host}:{self.port}"

    @property
    def prefix(self) -> str:
        return topics.prefix_of(self.rig)

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def is_ipv6(self) -> bool:
        return self.host.startswith("[")

    def connect(self, kind: int, **options: int) -> Socket:
        """Returns a connected ZeroMQ socket of the type `kind`, with CURVE if there is a key."""
        settings: dict[str, int | bytes] = {"ipv6": self.is_ipv6, **options}
        if not self.is_loopback:
            settings |= TCP_KEEPALIVE_OPTIONS
        if self.key:
            public, secret = keys.own_pair()
            settings |= {"curve_publickey": public, "curve_secretkey": secret}
            settings["curve_serverkey"] = bytes.fromhex(self.key)
        socket = open_socket(kind, None, **settings)
        try:
            socket.connect(self.address)
        except zmq.ZMQError as error:
            socket.close()
            raise WireError(f"cannot connect to {self.address}; name the node's host") from error
        return socket

    def reconnect(self, socket: Socket) -> None:
        """Connects again. ZeroMQ does that by itself, except after a refused handshake."""
        with contextlib.suppress(zmq.ZMQError):
            socket.disconnect(self.address)
        socket.connect(self.address)

    def no_answer(self) -> TimeoutError:
        """Returns the error for a node that does not answer, with the likely remedy."""
        if self.key:
            remedy = "check that it runs, that this is its key, and that it allows ours"
        elif self.is_loopback and (owner := other_user_listening(self.host.strip("[]"), self.port)):
            remedy = f"the one there belongs to {owner}, and its log says how to admit this user"
        elif self.is_loopback:
            remedy = "start one, or name its endpoint"
        else:
            remedy = f"check that it runs, and put its key before its name, as in KEY@{self.host}"
        return TimeoutError(f"no node answers at {self.address}; {remedy}")
