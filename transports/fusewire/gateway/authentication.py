"""Admits clients to ZeroMQ sockets, through its authentication protocol (ZAP, RFC 27).

ZeroMQ pauses each new connection's handshake until the context's authenticator has answered.
"""

import logging
import os
import socket
import struct
from collections.abc import Callable, Collection
from contextlib import suppress

import zmq

from fusewire.gateway.local_users import LocalUsers
from fusewire.log_throttle import LogThrottle
from fusewire.reactor import Reactor, Socket, open_socket, waiting_messages

log = logging.getLogger("fusewire")

_EVENT = struct.Struct("=Hi")  # a monitor's message: what happened, and to which file descriptor
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class _Authenticator:
    def __init__(self, context: "zmq.Context[Socket]") -> None:
        self._requests = open_socket(zmq.ROUTER, context)
        self._requests.bind("inproc://zeromq.zap.01")

    def _answer(self, request: list[memoryview], *, is_admitted: bool) -> None:
        status = b"200" if is_admitted else b"400"
        self._requests.send_multipart([*request[:4], status, b"", b"", b""])


class KeyAuthenticator(_Authenticator):
    """Admits the CURVE keys that `admitted` returns. By default ZeroMQ admits any key."""

    def __init__(
        self, context: "zmq.Context[Socket]", admitted: Callable[[], Collection[str]]
    ) -> None:
        super().__init__(context)
        self.admitted_keys: set[str] = set()
        self._admitted, self._refusals = admitted, LogThrottle()

    def serve_in(self, reactor: Reactor) -> None:
        reactor.watch(self._requests, self._check_keys)

    def _check_keys(self) -> None:
        for request in waiting_messages(self._requests):
            host, key = bytes(request[5]).decode(), b"".join(request[8:]).hex()
            if is_admitted := key in self._admitted():
                self.admitted_keys.add(key)
            elif self._refusals.should_log():
                remedy = f"if it is yours, run: fusenode keys allow NAME {key}"
                log.warning("refused a client at %s; %s", host, remedy)
            self._answer(request, is_admitted=is_admitted)


class UserAuthenticator(_Authenticator):
    """Admits the connections of some local users. The context must have one I/O thread.

    A ZAP request does not identify its connection, but the socket's monitor reports each new
    connection first. So this class shuts down the connections of other users, waits until ZeroMQ
    has dropped them, and then admits all remaining handshakes.
    """

    def __init__(self, context: "zmq.Context[Socket]", users: LocalUsers) -> None:
        super().__init__(context)
        self._context, self._users = context, users
        self._monitors: dict[Socket, Socket] = {}  # by the socket that each one watches
        self._waiting: list[list[memoryview]] = []
        self._refused: set[tuple[int, int]] = set()  # port and descriptor, until ZeroMQ drops it

    def protect(self, guarded: Socket) -> None:
        """Checks the clients of a socket. Call it before the socket is bound."""
        address = f"inproc://monitor-{len(self._monitors)}"
        guarded.zap_domain = b"local"
        guarded.monitor(address, zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self._monitors[guarded] = open_socket(zmq.PAIR, self._context, rcvhwm=0)
        self._monitors[guarded].connect(address)

    def serve_in(self, reactor: Reactor) -> None:
        for source in (self._requests, *self._monitors.values()):
            reactor.watch(source, self._check_users)

    def close(self) -> None:
        """Stops the monitors, since one that is not read blocks ZeroMQ's I/O thread."""
        for guarded in self._monitors:
            guarded.disable_monitor()

    def _check_users(self) -> None:
        self._waiting += waiting_messages(self._requests)
        for guarded, monitor in self._monitors.items():
            port = int(guarded.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
            while monitor.poll(0):
                event, fd = _EVENT.unpack(monitor.recv_multipart()[0])
                if event == zmq.EVENT_DISCONNECTED:
                    self._refused.discard((port, fd))
                elif not self._admit_or_disconnect(fd, port):
                    self._refused.add((port, fd))
        while self._waiting and not self._refused:
            self._answer(self._waiting.pop(0), is_admitted=True)

    def _admit_or_disconnect(self, fd: int, port: int) -> bool:
        """If the client has already left, `fd` may be closed or reused for another file."""
        with suppress(OSError):
            copy = os.dup(fd)
            try:
                connection = socket.socket(fileno=copy)
            except OSError:
                os.close(copy)
                raise
            with connection:
                is_tcp = connection.family in (socket.AF_INET, socket.AF_INET6)
                if is_tcp and connection.getsockname()[1] == port:
                    if not self._users.refusal(connection):
                        return True
                    # A reset leaves nothing in the kernel's table, however often it tries again.
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                    connection.shutdown(socket.SHUT_RD)
        return False
