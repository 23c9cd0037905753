"""Keeps a topic's newest message for any number of browsers."""

import threading
import time

from fusewire import Message, Subscriber, topics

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
    """While a replay is paused, the message does not age, as no newer one can come."""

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
                subscriber = watch(self._topic, topics.CLOCK, endpoint=self._endpoint)
                threading.Thread(target=self._follow, args=[subscriber], daemon=True).start()
                self._is_following = True
            return self._changed.wait_for(
                lambda: (last := self._newest) and (last if tag_of(last) != seen_tag else None),
                timeout_s,
            )

    def _follow(self, subscriber: Subscriber) -> None:
        arrival_s = 0.0
        with subscriber:
            while True:
                messages = subscriber.receive_all(_FRESH_S)
                own = [message for message in messages if message.topic == self._topic]
                is_paused = any(m.topic == topics.CLOCK and m.data.get("paused") for m in messages)
                now_s = time.monotonic()
                if own or is_paused:
                    arrival_s = now_s
                with self._changed:
                    if now_s - self._asked_s > _IDLE_S and not is_paused:
                        self._newest, self._is_following = None, False
                        return
                    if own or now_s - arrival_s >= _FRESH_S:
                        self._newest = own[-1] if own else None
                        self._changed.notify_all()
