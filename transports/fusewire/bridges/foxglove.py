"""The Foxglove bridge: the ROS bridge's outputs, over the Foxglove SDK's WebSocket server."""

import logging
import secrets
from collections.abc import Collection
from contextlib import ExitStack

import foxglove

from fusewire.bridges.gate import Gate
from fusewire.bridges.outputs import Output, Rig
from fusewire.bridges.relay import TICK_S, Channel, Relay
from fusewire.endpoint import is_loopback
from fusewire.errors import WireError
from fusewire.ros import types
from fusewire.ros.serial import Fields, serialize

log = logging.getLogger("fusewire")

# The web app, and the desktop app, whose pages are files.
ORIGINS = ("https://app.foxglove.dev", "file://")
_BACKLOG = 32  # messages for a slow client; the SDK's 1024 would be 6 GB of 1080p


def serve(endpoint: str, rig: Rig, host: str, port: int, origins: Collection[str]) -> None:
    """Runs until interrupted."""
    with ExitStack() as stack:
        relay = Relay(endpoint, rig, _open_channel)
        stack.callback(relay.close)
        # The SDK's server admits every web page. So it hides where none can find it by trying
        # ports, on one of loopback's 16 million addresses, and clients come through the gate.
        hiding_place = "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))
        server = foxglove.start_server(
            name="fusenode", host=hiding_place, port=0, message_backlog_size=_BACKLOG
        )
        stack.callback(server.stop)
        try:
            gate = Gate((host, port), (hiding_place, server.port), [*ORIGINS, *origins])
        except (OSError, OverflowError) as error:
            raise WireError(
                f"cannot listen on {host}:{port}: {error}; choose another --port or --host"
            ) from error
        stack.enter_context(gate)
        host, port = gate.socket.getsockname()
        if not is_loopback(host):
            log.warning("anybody who can reach %s can watch and listen, with no password", host)
        print(f"ws://{host}:{port}", flush=True)
        gate.timeout = TICK_S
        while True:
            relay.tick()
            gate.handle_request()


def _open_channel(output: Output) -> Channel:
    typename = output.typename
    schema = foxglove.Schema(
        name=typename, encoding="ros2msg", data=types.schema(typename).encode()
    )
    channel = foxglove.Channel("/" + output.name.lstrip("/"), schema=schema, message_encoding="cdr")

    def send(fields: Fields, stamp_ns: int) -> None:
        channel.log(serialize(typename, fields), log_time=max(stamp_ns, 0))

    return Channel(channel.has_sinks, send)
