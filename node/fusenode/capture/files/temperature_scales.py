"""Reads the temperature scale of recorded thermal pictures. ROS's Image has no field for it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fusewire import WireError
from fusewire.bags.bag import Bag
from fusewire.ros import cdr, types

_HEADERS = "/fusenode/header"  # see docs/guides/recording.md


class TemperatureScales:
    """Reads the headers that fusenode's own recordings store beside the pictures of `topic`."""

    def __init__(self, bag: Bag, topic: str) -> None:
        known = _HEADERS in bag.topics and bag.topics[topic].typename == types.IMAGE
        self._headers = _headers_of(bag, topic) if known else iter(())

    def at(self, stamp_ns: int | None) -> float | None:
        """Returns the kelvin per count of the picture with that stamp, or None if it has none.

        The headers are read once, so ask in the order of the recording.
        """
        header = next((h for h in self._headers if h.get("stamp_ns") == stamp_ns), {})
        scale = header.get("kelvin_per_count")
        return scale if isinstance(scale, float) else None


def _headers_of(bag: Bag, topic: str) -> Iterator[dict[str, Any]]:
    with suppress(WireError):  # reading the pictures reports the damage
        for entry in bag.read([_HEADERS]):
            header = cdr.payload(entry.typename, entry.data)
            if isinstance(header, dict) and cdr.ros_topic(str(header.get("topic"))) == topic:
                yield header
