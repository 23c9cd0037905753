"""What the planning tells the rules about a condition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

INTENT_HOLDS_S = 5  # so that a command can coincide with the other conditions


@dataclass(frozen=True)
class ConditionSettings:
    """One condition, and where its evidence comes from.

    Attributes:
        key: The key of the rule's table, such as `object`.
        wanted: Its value: the limit in degrees Celsius, or the names of which any one will do.
        topics: The topics of its evidence. For objects, each maps to the picture's topic.
        sensors: The topics of the sensors that it depends on, by their names.
        parts: The recognisers that it depends on.
        doubt: Why nothing can meet it, as far as the launch file and the models tell.
    """

    key: str
    wanted: Any
    topics: Mapping[str, str]
    sensors: Mapping[str, str] = field(default_factory=dict)
    parts: Sequence[str] = ()
    doubt: str | None = None
