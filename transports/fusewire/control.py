"""Requests to a node's control socket."""

from collections.abc import Sequence
from typing import Any

import zmq

from fusewire import codec
from fusewire.directory import read_directory
from fusewire.endpoint import DEFAULT_ENDPOINT, Endpoint
from fusewire.errors import WireError
from fusewire.messages import Message

_TIMEOUT_MS = 5000


def request(
    address: str, operation: str, frames: Sequence[codec.Bytes] = (), **arguments: Any
) -> tuple[dict[str, Any], list[bytes]]:
    """The reply's map, and the frames that follow it."""
    node = Endpoint.parse(address)
    with node.connect(zmq.REQ) as socket:
        socket.send_multipart(
            [codec.pack({"op": operation, "rig": node.rig, **arguments}), *frames]
        )
        if not socket.poll(_TIMEOUT_MS):
            raise TimeoutError(f"the node's control socket at {node.address} does not answer")
        packed, *attached = socket.recv_multipart()
    reply = codec.unpack_map(packed)
    if "error" in reply:
        raise WireError(reply["error"])
    return reply, attached


def fetch_finals(topic: str, *, endpoint: str = DEFAULT_ENDPOINT) -> list[Message]:
    """The last 256 final hypotheses of `topic`, oldest first."""
    _, frames = request(read_directory(endpoint).control, "finals", topic=topic)
    return codec.from_runs_of_frames(frames)
