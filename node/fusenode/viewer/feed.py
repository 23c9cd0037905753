"""Keeps a topic's newest message for any number of browsers."""

import threading
import time

from fusewire import Message, Subscriber

_FRESH_S = 2.0  # an older message is forgotten
_IDLE_S = 3.0  # a feed unsubscribes when no browser has asked for this long


def watch(*topics: str, endpoint: str) -> Subscriber:
    """Subscribes in a way that survives restarts of the node, and never slows a replay down."""
    return Subscriber(
        *topics, endpoint=endpoint, borrow=True, across_runs=True, set_pace=False, quiet=True
    )


def tag_of(message: Message) -> str:
    """Identifies a message within its topic, as an HTTP ETag would."""
    return f"{message.epoch}-{message.seq}"


class Feed:
    def __init__(self, topic: str, endpoint: str) -> None:
        self._topic, self._endpoint = topic, endpoint
        self._newest: Message | None = None
        self._asked_s = 0.0
        self._is_following = False
        self._changed = threading.Condition()

    def newest(self, timeout_s: float, seen_tag: str = "") -> Message | None:
        """Waits for a message whose tag is not `seen_tag`. Returns None on a timeout."""
        with self._changed:
            self._asked_s = time.monotonic()
            if not self._is_following:
                subscriber = watch(self._topic, endpoint=self._endpoint)
                threading.Thread(target=self._follow, args=[subscriber], daemon=True).start()
                self._is_following = True
            return self._changed.wait_for(
                lambda: (last := self._newest) and (last if tag_of(last) != seen_tag else None),
                timeout_s,
            )

    def _follow(self, subscriber: Subscriber) -> None:
        with subscriber:
            while True:
                messages = subscriber.receive_all(_FRESH_S)
                with self._changed:
                    if time.monotonic() - self._asked_s > _IDLE_S:
                        self._newest, self._is_following = None, False
                        return
                    self._newest = messages[-1] if messages else None
                    self._changed.notify_all()
