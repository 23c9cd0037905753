"""Passes requests on replay/control, such as the viewer's, to a replay."""

import logging
import threading
from collections.abc import Callable

from fusewire import Event, Message, Subscriber, topics

log = logging.getLogger(__name__)

_MAX_POSITION_S = 1e9


def listen_to_requests(
    wait_for_endpoint: Callable[[], str], send: Callable[[str], object], *, loops: bool
) -> None:
    """Starts a thread that calls `send` with the replay's command for each request.

    After the first request, a replay that does not loop pauses at its end. Otherwise the node
    would stop, and take the viewer with it, while somebody is still studying the recording.
    """

    def listen() -> None:
        endpoint = wait_for_endpoint()
        for request in Subscriber(topics.REPLAY_CONTROL, endpoint=endpoint, quiet=True):
            if not (command := _command_for(request)):
                log.warning(
                    "ignored a request on %s; give action as pause, play, step, or seek with "
                    "position_s",
                    request.topic,
                )
                continue
            if not loops:
                send("stay")
            send(command)

    threading.Thread(target=listen, name="requests", daemon=True).start()


def _command_for(request: Message) -> str | None:
    match request.data if isinstance(request, Event) else None:
        case {"action": "pause" | "play" | "step" as action}:
            return str(action)
        case {"action": "seek", "position_s": int(seconds) | float(seconds)}:
            return f"seek {float(seconds)}" if abs(seconds) < _MAX_POSITION_S else None
    return None
