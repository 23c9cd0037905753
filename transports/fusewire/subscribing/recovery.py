"""Finds what a subscriber has missed of one topic, and puts the fetched messages in their place.

It holds no socket, thread or clock. history.py is the node's side of it.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

from fusewire.gateway.history import MAX_MESSAGES, Position
from fusewire.local.inlet import Delivery
from fusewire.messages import Hypothesis, Message

_MAX_EPOCHS = 256


class Recovery:
    """Gives each message once and in order. Messages after a gap wait until it has been fetched.

    `run` names the node's run, and `latest` is where the topic stood when the subscriber joined.
    Nothing older is ever fetched, so a newcomer never acts on an old command.
    """

    def __init__(self, run: str, latest: Position | None) -> None:
        self._run, self._position = run, latest
        self._last_seq: dict[int, int] = dict([latest] if latest else [])  # by epoch
        self._held: deque[Delivery] = deque()
        self._expected: Position | None = None
        self._out_of_reach: Position | None = None
        self._has_delivered = False

    @property
    def is_behind(self) -> bool:
        return bool(self._held) or not (self._expected is None or self._has_had(self._expected))

    @property
    def request(self) -> dict[str, Any]:
        """The arguments of the request that fetches what is missing."""
        before = Position.of(self._held[0].message) if self._held else None
        return {"run": self._run, "after": self._position, "before": before}

    def expect(self, latest: Position) -> None:
        """The node has sent this message. Only that shows a loss after which nothing has come."""
        if not self.is_behind and latest != self._out_of_reach:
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
            ready += self._accept(self._held.popleft())  # the node has no more of that gap
        return ready + self._release()

    def give_up(self) -> list[Delivery]:
        """Returns all that was held. `missed` will mark the gaps."""
        self._stop_expecting()
        held, self._held = self._held, deque()
        return [ready for delivery in held for ready in self._accept(delivery)]

    def _stop_expecting(self) -> None:
        self._expected, self._out_of_reach = None, self._expected or self._out_of_reach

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
        return not (is_next or self._has_had(Position.of(message)))

    def _has_had(self, position: Position) -> bool:
        return position.seq <= self._last_seq.get(position.epoch, -1)

    def _accept(self, delivery: Delivery) -> list[Delivery]:
        position = Position.of(delivery.message)
        if self._has_had(position):
            return []
        self._position, self._has_delivered = position, True
        self._last_seq[position.epoch] = position.seq
        if len(self._last_seq) > _MAX_EPOCHS:
            del self._last_seq[next(iter(self._last_seq))]
        return [delivery]
