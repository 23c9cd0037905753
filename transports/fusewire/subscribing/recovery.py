"""Finds what a subscriber has missed of one topic, and puts the fetched messages in order.

It does no I/O. The node's side of this is gateway/history.py.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

from fusewire.gateway.history import MAX_MESSAGES
from fusewire.local.receiver import Delivery
from fusewire.messages import Hypothesis, Message, Position

_MAX_EPOCHS = 256


class Recovery:
    """Delivers each message once and in order. Those after a gap wait until it is filled.

    `run` identifies the node's run, and `latest` is the topic's position when the subscriber
    joined. Nothing older is fetched, so a new subscriber never acts on an old command.
    """

    def __init__(self, run: str, latest: Position | None) -> None:
        self._run, self._position = run, latest
        self._last_seq: dict[int, int] = dict([latest] if latest else [])  # by epoch
        self._held: deque[Delivery] = deque()
        self._expected: Position | None = None
        self._unavailable: Position | None = None
        self._has_delivered = False

    @property
    def is_behind(self) -> bool:
        return bool(self._held) or not (
            self._expected is None or self._was_delivered(self._expected)
        )

    @property
    def request(self) -> dict[str, Any]:
        """The arguments of the request that fetches what is missing."""
        before = Position.of(self._held[0].message) if self._held else None
        return {"run": self._run, "after": self._position, "before": before}

    def expect(self, latest: Position) -> None:
        """Records the node's newest message, which reveals a loss that no message follows."""
        if not self.is_behind and latest != self._unavailable:
            self._expected = latest

    def add(self, delivery: Delivery) -> list[Delivery]:
        """Returns what can be delivered now."""
        self._held.append(delivery)
        return self.give_up() if len(self._held) > MAX_MESSAGES else self._release()

    def fill(
        self, request: dict[str, Any], run: str, fetched: Iterable[Message], *, more: bool
    ) -> list[Delivery]:
        """Takes the node's answer to `request`, and returns what can be delivered now."""
        self._run, ready = run, []
        for message in fetched:
            ready += self._accept(Delivery(message))
            self._position = Position.of(message)  # the next page starts here, even after a repeat
        if more:
            return ready
        if request["before"] is None:
            self._stop_expecting()
        elif self._held and request["before"] == Position.of(self._held[0].message):
            ready += self._accept(self._held.popleft())  # the node cannot fill the rest
        return ready + self._release()

    def give_up(self) -> list[Delivery]:
        """Stops waiting, and returns all held messages. Their `missed` will show the gaps."""
        self._stop_expecting()
        held, self._held = self._held, deque()
        return [ready for delivery in held for ready in self._accept(delivery)]

    def _stop_expecting(self) -> None:
        self._expected, self._unavailable = None, self._expected or self._unavailable

    def _release(self) -> list[Delivery]:
        ready = []
        while self._held and not self._follows_gap(self._held[0].message):
            ready += self._accept(self._held.popleft())
        return ready

    def _follows_gap(self, message: Message) -> bool:
        if not (self._has_delivered or isinstance(message, Hypothesis)):
            return False  # sound starts wherever the subscriber joins
        if self._position is None:
            return message.seq > 0
        is_next = Position.of(message) == (self._position.epoch, self._position.seq + 1)
        return not (is_next or self._was_delivered(Position.of(message)))

    def _was_delivered(self, position: Position) -> bool:
        return position.seq <= self._last_seq.get(position.epoch, -1)

    def _accept(self, delivery: Delivery) -> list[Delivery]:
        position = Position.of(delivery.message)
        if self._was_delivered(position):
            return []
        self._position, self._has_delivered = position, True
        self._last_seq[position.epoch] = position.seq
        if len(self._last_seq) > _MAX_EPOCHS:
            del self._last_seq[next(iter(self._last_seq))]
        return [delivery]
