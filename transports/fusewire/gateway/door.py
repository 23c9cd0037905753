"""Where clients come in: a socket to subscribe at, one for requests, and their guard."""

import dataclasses
import errno
from collections.abc import Collection
from dataclasses import dataclass

import zmq

from fusewire import codec, keys
from fusewire.endpoint import WATCHFUL_TCP, Endpoint
from fusewire.errors import WireError
from fusewire.gateway.guards import KeyGuard, UserGuard
from fusewire.gateway.local_users import LocalUsers
from fusewire.reactor import Socket, open_socket

CLIENT_QUEUE = 16  # messages; a stalled client pins this many frames, then loses the newest
_MAX_NETWORK_REQUEST_BYTES = 32 << 20
_NETWORK_BUFFER_BYTES = 256 << 10  # on a slow link, all that is buffered is latency


@dataclass(frozen=True)
class Network:
    """How to listen beyond loopback. The control socket takes the port after `address`'s."""

    address: str
    allowed: Collection[str] = ()  # public keys, besides those of `fusenode keys allow`
    insecure: bool = False  # no keys: anybody who can reach it may watch, listen and publish

    def admitted(self) -> set[str]:
        return {*self.allowed, *keys.allowed().values()}

    def check(self) -> None:
        if not 0 < Endpoint.parse(self.address).port < 65535:
            raise WireError(f"cannot listen on {self.address}; give a port, such as 7610")
        if not self.insecure:
            keys.own_pair()
            if not self.admitted():
                raise WireError(
                    f"no client is allowed in at {self.address}; "
                    "add one with `fusenode keys allow NAME KEY`"
                )


class Door:
    """Each has a ZeroMQ context of its own, since a context has only one guard."""

    guard: KeyGuard | UserGuard

    def __init__(self, max_request_bytes: int, **options: int | bytes) -> None:
        context: zmq.Context[Socket] = zmq.Context()
        self._context = context
        queues = {"sndhwm": CLIENT_QUEUE, **options}
        self.clients = open_socket(
            zmq.XPUB, context, xpub_verbose=1, maxmsgsize=1024, linger=1000, **queues
        )
        self.control = open_socket(
            zmq.ROUTER, context, rcvhwm=4, maxmsgsize=max_request_bytes, **queues
        )

    def close(self) -> None:
        self._context.destroy()

    def _open(self, clients: Endpoint, control: Endpoint) -> None:
        try:
            self.address = self._listen(self.clients, clients.address)
            self.control_address = self._listen(self.control, control.address)
        except WireError:
            self.close()
            raise

    def _listen(self, socket: Socket, address: str) -> str:
        try:
            socket.bind(address)
        except zmq.ZMQError as error:
            remedy = {
                errno.EADDRINUSE: "the port is taken; stop the other node, or choose another port",
                errno.EACCES: "no permission; choose a port above 1023",
            }.get(error.errno or 0, "this machine has no such address; 0.0.0.0 stands for all")
            raise WireError(f"cannot listen on {address}: {remedy}") from error
        return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def check_loopback(endpoint: Endpoint) -> None:
    """Camera and microphone must not reach the network unasked."""
    if not endpoint.is_loopback:
        raise WireError(
            f"{endpoint.address} would open the sensors to the network; "
            "keep the endpoint on 127.0.0.1, and add `--listen HOST:PORT`, which asks for keys"
        )
    if endpoint.rig or endpoint.key:
        raise WireError(f"a node's own endpoint has no rig or key; use {endpoint.address}")


class LoopbackDoor(Door):
    guard: UserGuard

    def __init__(self, endpoint: Endpoint, users: LocalUsers) -> None:
        check_loopback(endpoint)
        # Past its limit ZeroMQ hangs up without reading; up to it, we can say what is wrong.
        super().__init__(2 * codec.MAX_ARRAY_BYTES, ipv6=endpoint.is_ipv6)
        self.guard = UserGuard(self._context, users)
        self.guard.protect(self.clients)
        self.guard.protect(self.control)
        self._open(endpoint, dataclasses.replace(endpoint, port=0))

    def close(self) -> None:
        self.guard.close()
        super().close()


class NetworkDoor(Door):
    """Call `enforce_revocations` now and then."""

    guard: KeyGuard

    def __init__(self, network: Network) -> None:
        network.check()
        self._network, endpoint = network, Endpoint.parse(network.address)
        options: dict[str, int | bytes] = {"ipv6": endpoint.is_ipv6, **WATCHFUL_TCP}
        if not network.insecure:
            options |= {"curve_server": 1, "curve_secretkey": keys.own_pair()[1]}
        super().__init__(_MAX_NETWORK_REQUEST_BYTES, sndbuf=_NETWORK_BUFFER_BYTES, **options)
        self.guard = KeyGuard(self._context, network.admitted)
        self._shut: list[tuple[Socket, str]] = []
        self._open(endpoint, dataclasses.replace(endpoint, port=endpoint.port + 1))

    def enforce_revocations(self) -> None:
        """ZeroMQ cannot hang up on one client, so all are cut off, and the allowed ones return."""
        while self._shut:
            self._listen(*self._shut[-1])
            self._shut.pop()
        if (let_in := self.guard.keys_let_in) and not let_in <= self._network.admitted():
            let_in.clear()
            self._shut = [(self.clients, self.address), (self.control, self.control_address)]
            for socket, address in self._shut:
                socket.unbind(address)  # the port is free only a moment later
