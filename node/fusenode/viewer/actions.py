"""Passes the page's requests to the node, as events."""

import json
import time

from fusenode.core.errors import InputError
from fusewire import Event, codec, control, read_directory

_NODE_WAIT_S = 3.0


def send_event(
    endpoint: str, topic: str, body: bytes, keys: tuple[str, ...], if_unread: str
) -> None:
    """Publishes the `keys` of a JSON body. Raises InputError(`if_unread`) if nothing subscribes.

    The worker that reads the event checks the values, and reports problems in its health.
    """
    try:
        request = {key: value for key, value in json.loads(body).items() if key in keys}
        frames = codec.to_frames(Event(topic, request, time.time_ns()))
    except (ValueError, AttributeError, TypeError, OverflowError, RecursionError):
        request = {}
    if not request:
        raise InputError(f"send a JSON map with keys from {', '.join(keys)}")
    address = read_directory(endpoint, _NODE_WAIT_S).control
    deadline_s, kinds = time.monotonic() + _NODE_WAIT_S, {topic: Event.kind}
    # The worker subscribes to a topic only once it has been advertised.
    while not control.request(address, "advertise", kinds=kinds)[0]["subscribers"][topic]:
        if time.monotonic() > deadline_s:
            raise InputError(if_unread)
        time.sleep(0.02)
    control.request(address, "publish", frames)
