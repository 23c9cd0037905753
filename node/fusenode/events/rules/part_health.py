"""Reads from the node's health reports which parts and sensors are out of order."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from fusewire import Message

_WELL = {"running", "skipping", "finishing", "finished"}  # A recogniser often skips frames.
_LASTING_NS = 900_000_000  # three reports, since a busy machine makes any sensor stall briefly
_START_NS = 10_000_000_000  # for a part that has not been well yet


class PartHealth:
    """A trouble counts once it has lasted. A part such as `camera+ir` is found by either name.

    `rerun` names the recognisers that run again on a recording, whose recorded faults are past.
    """

    def __init__(self, rerun: Collection[str] = ()) -> None:
        self._rerun = rerun
        self._parts: dict[str, Mapping[str, Any]] = {}
        self._troubles: dict[str, tuple[str, int]] = {}  # of parts and topics, with their starts
        self._has_been_well: set[str] = set()
        self._stamp_ns = 0

    def update(self, health: Message) -> None:
        parts = health.data["parts"]
        self._parts = {each: parts[name] for name in parts for each in (name, *name.split("+"))}
        self._stamp_ns = stamp_ns = health.stamp_ns
        self._troubles = {
            key: (state, self._troubles.get(key, ("", stamp_ns))[1])
            for key, state in self._find_troubles()
        }
        self._has_been_well |= self._parts.keys() - self._troubles.keys()

    def __contains__(self, part: str) -> bool:
        return part in self._parts

    def unwell(self, part: str) -> str | None:
        """The part's state, if it is out of order."""
        return self._lasting(part, _LASTING_NS if part in self._has_been_well else _START_NS)

    def recognizer_fault(self, name: str) -> str | None:
        return None if name in self._rerun else self.unwell(name)

    def is_on_another_host(self, recognizer: str) -> bool:
        return bool(self._parts) and recognizer not in (*self._parts, *self._rerun)

    def sensor_fault(self, name: str, topic: str) -> str | None:
        """What is wrong with a sensor, in a word or two."""
        part = self._parts.get(name)
        if part and topic not in part["topics"]:  # It has never started.
            return str(part["state"])
        return self._lasting(topic, _LASTING_NS)

    def labels(self, recognizer: str) -> list[str]:
        """The labels that a recogniser knows now, if it reports them."""
        return list(self._parts.get(recognizer, {}).get("status", {}).get("labels", ()))

    def _lasting(self, key: str, duration_ns: int) -> str | None:
        state, since_ns = self._troubles.get(key, (None, 0))
        return state if self._stamp_ns - since_ns >= duration_ns else None

    def _find_troubles(self) -> Iterator[tuple[str, str]]:
        """Of two troubles with one key, the later is the more exact."""
        # Only fusion notices the silence of a sensor that is not a part of this node.
        for topic in self._parts.get("fusion", {}).get("status", {}).get("stalled", ()):
            yield topic, "stalled"
        for name, part in self._parts.items():
            state = part.get("state", part["phase"])
            if state not in _WELL:
                yield name, state
            for topic, flow in {} if part.get("is_relay") else part["topics"].items():
                if flow.get("fault") or not flow["rate_hz"]:
                    yield topic, flow.get("fault") or ("stalled" if state in _WELL else state)
