"""Requests to a node's control socket."""

from collections.abc import Sequence
from typing import Any

import zmq

from fusewire import codec
from fusewire.directory import read_directory
from fusewire.endpoint import Endpoint
from fusewire.errors import WireError
from fusewire.messages import Message

_TIMEOUT_MS = 5000


def request(
    address: str, operation: str, frames: Sequence[codec.Bytes] = (), **arguments: Any
) -> tuple[dict[str, Any], list[bytes]]:
    """Sends one request, as docs/reference/wire.md describes, and waits for the reply.

    Args:
        address: The control socket's address, from the directory.
        operation: The request's `op`.
        frames: Further ZeroMQ frames to send.
        **arguments: The request's other keys.

    Returns:
        The reply's map, and the frames that follow it.

    Raises:
        TimeoutError: No reply came in 5 seconds.
        WireError: The node refused the request.
    """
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


def fetch_finals(topic: str, *, endpoint: str | None = None) -> list[Message]:
    """Fetches a topic's recent final hypotheses from the node.

    Args:
        topic: A topic of hypotheses, such as `speech/hypothesis`.
        endpoint: The node's address. The default is FUSENODE_ENDPOINT, or else `DEFAULT_ENDPOINT`.

    Returns:
        Up to 256 hypotheses, the oldest first.

    Raises:
        TimeoutError: The node does not answer.
        WireError: The endpoint is invalid.
    """
    _, frames = request(read_directory(endpoint).control, "finals", topic=topic)
    return codec.messages_from_frames(frames)
