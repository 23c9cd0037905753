"""What every recogniser's hypotheses have in common."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Envelope:
    """A later revision of an `id` replaces the earlier one. A final one never changes."""

    id: int
    revision: int
    final: bool
    start_ns: int
    end_ns: int
    confidence: float

    def to_dict(self) -> dict[str, Any]:
        """The payload on the wire."""
        return asdict(self)
