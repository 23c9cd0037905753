"""The sockets on which a node listens: XPUB for subscribers, and ROUTER for requests."""

import dataclasses
import errno
from collections.abc import Collection
from dataclasses import dataclass

import zmq

from fusewire import codec, keys
from fusewire.endpoint import TCP_KEEPALIVE_OPTIONS, Endpoint
from fusewire.errors import WireError
from fusewire.gateway.authentication import KeyAuthenticator, UserAuthenticator
from fusewire.gateway.local_users import LocalUsers
from fusewire.reactor import Socket, open_socket

CLIENT_QUEUE = 16  # messages; a stalled client holds this many in memory, and loses newer ones
_MAX_NETWORK_REQUEST_BYTES = 32 << 20
_NETWORK_BUFFER_BYTES = 256 << 10  # on a slow link, a larger buffer only adds latency


@dataclass(frozen=True)
class Network:
    """The settings for serving clients on other machines.

    Attributes:
        address: Where to listen, such as `tcp://0.0.0.0:7610`. The control socket takes the next
            port.
        allowed: The public keys to admit, besides those added with `fusenode keys allow`.
        insecure: Use no keys, so that anybody who can reach the address may subscribe and publish.
    """

    address: str
    allowed: Collection[str] = ()
    insecure: bool = False

    def admitted(self) -> set[str]:
        """Returns all public keys that are admitted now, as hex digits."""
        return {*self.allowed, *keys.allowed().values()}

    def check(self) -> None:
        """Checks the settings without listening.

        Raises:
            WireError: The address is invalid, this user has no key pair, or no client is admitted.
        """
        if not 0 < Endpoint.parse(self.address).port < 65535:
            raise WireError(f"cannot listen on {self.address}; give a port, such as 7610")
        if not self.insecure:
            keys.own_pair()
            if not self.admitted():
                raise WireError(
                    f"no client is allowed in at {self.address}; "
                    "add one with `fusenode keys allow NAME KEY`"
                )


class Listener:
    """Both sockets, in a ZeroMQ context of their own, as a context has one authenticator."""

    authenticator: KeyAuthenticator | UserAuthenticator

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
    """Raises WireError unless `endpoint` is a plain loopback address."""
    if not endpoint.is_loopback:
        raise WireError(
            f"{endpoint.address} would open the sensors to the network; "
            "keep the endpoint on 127.0.0.1, and add `--listen HOST:PORT`, which asks for keys"
        )
    if endpoint.rig or endpoint.key:
        raise WireError(f"a node's own endpoint has no rig or key; use {endpoint.address}")


class LoopbackListener(Listener):
    """Serves the admitted users of this machine."""

    authenticator: UserAuthenticator

    def __init__(self, endpoint: Endpoint, users: LocalUsers) -> None:
        check_loopback(endpoint)
        # ZeroMQ disconnects silently above its limit, so ours is lower and gives an error.
        super().__init__(2 * codec.MAX_ARRAY_BYTES, ipv6=endpoint.is_ipv6)
        self.authenticator = UserAuthenticator(self._context, users)
        self.authenticator.protect(self.clients)
        self.authenticator.protect(self.control)
        self._open(endpoint, dataclasses.replace(endpoint, port=0))

    def close(self) -> None:
        self.authenticator.close()
        super().close()


class NetworkListener(Listener):
    """Serves other machines. Call `enforce_revocations` regularly."""

    authenticator: KeyAuthenticator

    def __init__(self, network: Network) -> None:
        network.check()
        self._network, endpoint = network, Endpoint.parse(network.address)
        options: dict[str, int | bytes] = {"ipv6": endpoint.is_ipv6, **TCP_KEEPALIVE_OPTIONS}
        if not network.insecure:
            options |= {"curve_server": 1, "curve_secretkey": keys.own_pair()[1]}
        super().__init__(_MAX_NETWORK_REQUEST_BYTES, sndbuf=_NETWORK_BUFFER_BYTES, **options)
        self.authenticator = KeyAuthenticator(self._context, network.admitted)
        self._unbound: list[tuple[Socket, str]] = []
        self._open(endpoint, dataclasses.replace(endpoint, port=endpoint.port + 1))

    def enforce_revocations(self) -> None:
        """Disconnects all clients if a connected client's key has been revoked.

        ZeroMQ cannot disconnect a single client. Those that are still admitted reconnect.
        """
        while self._unbound:
            self._listen(*self._unbound[-1])
            self._unbound.pop()
        if (
            admitted := self.authenticator.admitted_keys
        ) and not admitted <= self._network.admitted():
            admitted.clear()
            self._unbound = [(self.clients, self.address), (self.control, self.control_address)]
            for socket, address in self._unbound:
                socket.unbind(address)  # the port is free only a moment later
