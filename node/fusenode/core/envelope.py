"""The fields that every recogniser's hypotheses have in common."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Envelope:
    """The base class of every hypothesis. Derive a frozen dataclass from it to add fields.

    Attributes:
        id: Identifies one event, such as one spoken command.
        revision: Counts from 0. A higher revision of the same `id` replaces a lower one.
        final: True if the hypothesis will not be revised.
        start_ns: When the event began, in nanoseconds on the clock of the input's stamps.
        end_ns: When it ended, or how far it has been observed, on the same clock.
        confidence: From 0 to 1.
    """

    id: int
    revision: int
    final: bool
    start_ns: int
    end_ns: int
    confidence: float

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields as plain values, as they are published and printed."""
        return asdict(self, dict_factory=_without_numpy)


def _without_numpy(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in fields}
