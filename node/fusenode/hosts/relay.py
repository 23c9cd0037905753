"""The third kind of part: it offers copies of topics, and makes each only while it is read."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from fusenode.core.parts import Clock, Part
from fusewire import Message


class Route(NamedTuple):
    """Where a copy comes from. `convert` gives the copy, or None to leave a gap."""

    kind: type[Message]
    endpoint: str
    origin: str
    convert: Callable[[Message], Message | None]


class Relay(Part):
    def routes(self, clock: Clock) -> Mapping[str, Route]:
        """What it can offer now, by topic. It is called many times a second."""
        raise NotImplementedError
