"""The Foxglove bridge, which serves the ROS bridge's outputs in Foxglove's WebSocket protocol.

Foxglove's SDK has such a server too, but it admits every web page and every local user. It also
gives all of a client's topics one queue, in which pictures displace sound and hypotheses.
"""

import json
import logging
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Collection
from contextlib import ExitStack, suppress
from http import HTTPStatus
from typing import Any

from websockets import ConnectionClosed, Request, Response, Subprotocol
from websockets.sync import server

from fusewire.bridges.forwarder import TICK_S, BridgeChannel, Forwarder
from fusewire.bridges.outputs import Output
from fusewire.bridges.sensors import Sensors
from fusewire.endpoint import is_loopback
from fusewire.errors import WireError
from fusewire.gateway.local_users import LocalUsers
from fusewire.log_throttle import LogThrottle
from fusewire.ros import types
from fusewire.ros.serial import Fields, serialize
from fusewire.subscribing.inbox import MAX_QUEUED

log = logging.getLogger("fusewire")

# The web app, and the desktop app, whose pages are files.
ORIGINS = ("https://app.foxglove.dev", "file://")
_SUBPROTOCOLS = [Subprotocol("foxglove.sdk.v1"), Subprotocol("foxglove.websocket.v1")]
_MESSAGE_DATA = struct.Struct("<BIQ")  # opcode 1, the subscription's id, and the time in ns
_QUEUED_PICTURES = 4


def serve(
    endpoint: str,
    sensors: Sensors,
    address: tuple[str, int],
    origins: Collection[str],
    users: LocalUsers,
) -> None:
    """Runs until interrupted. `users` applies only when `address` is a loopback address."""
    host, port = address
    try:
        listener = socket.create_server(address)
    except (OSError, OverflowError) as error:
        raise WireError(
            f"cannot listen on {host}:{port}: {error}; choose another --port or --host"
        ) from error
    host, port = listener.getsockname()
    if not is_loopback(host):
        log.warning("anybody who can reach %s can watch and listen, with no password", host)
    bridge = _Server([*ORIGINS, *origins], users if is_loopback(host) else None)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # it logs every connection
    with ExitStack() as stack:
        # Foxglove's image panel shows no picture beside a CameraInfo whose matrix is zero.
        forwarder = Forwarder(endpoint, sensors, bridge.open_channel, needs_lens=True)
        stack.callback(forwarder.close)
        websockets = server.serve(
            bridge.serve_client,
            sock=listener,
            subprotocols=_SUBPROTOCOLS,
            process_request=bridge.refusal,
            compression=None,
            ping_interval=None,  # a client that stalls keeps its connection, and its queues
        )
        threading.Thread(target=websockets.serve_forever, daemon=True).start()
        stack.callback(listener.close)
        stack.callback(bridge.disconnect_all)
        print(f"ws://{host}:{port}", flush=True)
        while True:
            forwarder.tick()
            time.sleep(TICK_S)


class _Client:
    """One WebSocket client. It has a queue for each channel, and sends from them in turn."""

    def __init__(self, connection: server.ServerConnection) -> None:
        self.connection = connection
        self.subscriptions: dict[int, int] = {}  # their ids, by channel
        self._queues: dict[int | None, deque[str | bytes]] = {}
        self._changed = threading.Condition()
        self._is_open = True

    def send_json(self, operation: str, **fields: Any) -> None:
        self.put(None, json.dumps({"op": operation, **fields}), MAX_QUEUED)

    def put(self, channel_id: int | None, frame: str | bytes, limit: int) -> None:
        with self._changed:
            self._queues.setdefault(channel_id, deque(maxlen=limit)).append(frame)
            self._changed.notify()

    def read_requests(self) -> None:
        """Handles the client's requests until it disconnects."""
        with suppress(ConnectionClosed):
            for text in self.connection:
                with suppress(LookupError, RecursionError, TypeError, ValueError):
                    self._handle_request(json.loads(text))
        with self._changed:
            self._is_open = False
            self._changed.notify()

    def send_queued(self) -> None:
        with suppress(ConnectionClosed):
            while self._is_open:
                with self._changed:
                    self._changed.wait_for(lambda: any(self._queues.values()) or not self._is_open)
                    frames = [queue.popleft() for queue in self._queues.values() if queue]
                for frame in frames:
                    self.connection.send(frame)

    def _handle_request(self, request: dict[str, Any]) -> None:
        if request["op"] == "subscribe":
            for subscription in request["subscriptions"]:
                self.subscriptions[int(subscription["channelId"])] = int(subscription["id"]) % 2**32
        elif request["op"] == "unsubscribe":
            ended = request["subscriptionIds"]
            self.subscriptions = {c: id for c, id in self.subscriptions.items() if id not in ended}


class _Server:
    """The advertised channels and the connected clients."""

    def __init__(self, origins: Collection[str], users: LocalUsers | None) -> None:
        self._origins, self._users = {_plain(origin) for origin in origins}, users
        self._channels: list[dict[str, Any]] = []
        self._clients: tuple[_Client, ...] = ()
        self._lock = threading.Lock()
        self._refusals = LogThrottle()

    def refusal(self, connection: server.ServerConnection, request: Request) -> Response | None:
        reason = self._users and self._users.refusal(connection.socket)
        # A browser lets any page open a WebSocket to localhost, but it sends the page's origin.
        for origin in request.headers.get_all("Origin"):
            if _plain(origin) not in self._origins:
                reason = f"refused the web page {origin!r:.80}; --allow-origin admits it"
                if self._refusals.should_log():
                    log.warning("%s", reason)
        return connection.respond(HTTPStatus.FORBIDDEN, reason) if reason else None

    def serve_client(self, connection: server.ServerConnection) -> None:
        client = _Client(connection)
        with self._lock:
            client.send_json("serverInfo", name="fusenode", capabilities=[])
            client.send_json("advertise", channels=self._channels)
            self._clients += (client,)
        threading.Thread(target=client.send_queued, daemon=True).start()
        client.read_requests()
        with self._lock:
            self._clients = tuple(other for other in self._clients if other is not client)

    def disconnect_all(self) -> None:
        for client in self._clients:
            with suppress(OSError):
                client.connection.socket.shutdown(socket.SHUT_RDWR)

    def open_channel(self, output: Output) -> BridgeChannel:
        typename, channel_id = output.typename, len(self._channels) + 1
        limit = _QUEUED_PICTURES if typename.endswith("Image") else MAX_QUEUED
        channel = {
            "id": channel_id,
            "topic": "/" + output.name.lstrip("/"),
            "encoding": "cdr",
            "schemaName": typename,
            "schemaEncoding": "ros2msg",
            "schema": types.schema(typename),
        }
        with self._lock:
            self._channels.append(channel)
            for client in self._clients:
                client.send_json("advertise", channels=[channel])

        def send(fields: Fields, stamp_ns: int) -> None:
            payload = serialize(typename, fields)
            for client in self._clients:
                if (subscription_id := client.subscriptions.get(channel_id)) is not None:
                    head = _MESSAGE_DATA.pack(1, subscription_id, max(stamp_ns, 0))
                    client.put(channel_id, head + payload, limit)

        return BridgeChannel(
            lambda: any(channel_id in c.subscriptions for c in self._clients), send
        )


def _plain(origin: str) -> str:
    return origin.strip().lower().rstrip("/")
