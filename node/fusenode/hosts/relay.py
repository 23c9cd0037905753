"""A relay is a part that republishes topics, each only while it has a subscriber."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from fusenode.core.parts import Clock, Part
from fusewire import Message


class Route(NamedTuple):
    """The origin of a republished topic. `convert` returns the new message, or None to drop it."""

    kind: type[Message]
    endpoint: str
    origin: str
    convert: Callable[[Message], Message | None]


class Relay(Part):
    def routes(self, clock: Clock) -> Mapping[str, Route]:
        """Returns the topics that it can offer now. It is called many times a second."""
        raise NotImplementedError
