"""Lets a slow worker catch up, by skipping the input that has waited too long."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from fusewire.messages import Audio, Image, Message

MAX_BEHIND_NS = 3_000_000_000


class Backlog:
    """Skips old pictures and sound, and adds their number to the next message's `missed`."""

    def __init__(self) -> None:
        self._skipped: Counter[str] = Counter()

    def fresh(self, waiting: Sequence[Message], now_ns: Callable[[], int]) -> Iterator[Message]:
        """Ages are measured from each topic's newest message, as a replay's stamps are old."""
        taken_ns = now_ns()
        newest_ns = {message.topic: message.stamp_ns for message in waiting}
        for message in waiting:
            behind_ns = newest_ns[message.topic] - message.stamp_ns + now_ns() - taken_ns
            if behind_ns > MAX_BEHIND_NS and isinstance(message, Audio | Image):
                self._skipped[message.topic] += message.missed + 1
            else:
                message.missed += self._skipped.pop(message.topic, 0)
                yield message
