"""Corrects the clock jumps in a recording.

MCAP's log times cannot show when a message arrived: each is the highest stamp so far, so one wrong
stamp spoils all later ones. But messages are stored in the order of their arrival. So the messages
around a jump show whether that much time really passed.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fusenode.sync.cadence import Cadence
from fusenode.sync.clock_jumps import ClockJumps
from fusewire import Audio, Health, Image, Message, Packet, topics
from fusewire.bags.entries import Entry

_STREAM_KINDS = (Image.kind, Audio.kind, Packet.kind)
_SAME_CLOCK_NS = 5_000_000_000  # topics that arrive together have stamps nearer than this
_MAX_RESULT_DELAY_NS = 60_000_000_000  # no result comes this long after its input
_OTHER_CLOCK_NS = 300_000_000_000  # the packets that lead into a file are not this old
_KEPT_CORRECTIONS = 2048
_HEALTH_STEP_NS = 1_000_000_000  # health comes twice a second, so it cannot time shorter steps
_USUAL_PERIOD_NS = 33_333_333
_LOOK_AHEAD_COUNT, _LOOK_AHEAD_BYTES = 200, 96 << 20


class Stored(NamedTuple):
    """One message's header, as it is stored in the file at `path`."""

    path: Path
    log_ns: int
    header: dict[str, Any]
    entry: Entry | None  # the message itself, if it was asked for


@dataclass
class _Topic:
    """The state of a topic at its latest message."""

    corrected_ns: int = 0
    arrival_ns: int = 0  # estimated
    number: tuple[int, int] = (0, 0)  # the epoch and seq
    others_ns: dict[str, int] = field(default_factory=dict)
    cadence: Cadence = field(default_factory=Cadence)


class CorrectedHeaders:
    """Iterates over `stored`, and corrects each header's `stamp_ns` in place."""

    def __init__(self, stored: Iterator[Stored], jumps: ClockJumps) -> None:
        self._stored, self._jumps = stored, jumps
        self._peeked: deque[Stored] = deque()
        self._topics: dict[str, _Topic] = {}
        self._latest_ns: dict[str, int] = {}  # of each stream, and of health
        self._present_ns = 0
        self._corrections_ns: dict[tuple[str, int], int] = {}  # by topic and stated stamp

    def __iter__(self) -> Iterator[Stored]:
        while stored := self._peeked.popleft() if self._peeked else next(self._stored, None):
            header = stored.header
            if header.get("kind") in _STREAM_KINDS:
                header["stamp_ns"] = self._stream_stamp_ns(header)
                self._present_ns = max(self._present_ns, header["stamp_ns"])
            elif self._jumps.count and not header["topic"].startswith("node/"):
                header["stamp_ns"] = self._result_stamp_ns(header["stamp_ns"])
            if keeps_time(header):
                self._latest_ns[header["topic"]] = header["stamp_ns"]
            yield stored

    def correct_trace(self, trace: Message) -> None:
        """Updates a worker's trace, which identifies its inputs by their uncorrected stamps."""
        for call in trace.data.get("calls", ()) if self._corrections_ns else ():
            if call[0] == "update":
                call[3] = self._corrections_ns.get((call[2], call[3]), call[3])

    def _stream_stamp_ns(self, header: dict[str, Any]) -> int:
        name, stamp_ns = header["topic"], header["stamp_ns"]
        topic = self._topics.setdefault(name, _Topic())
        if not self._jumps.knows(name) and (true_ns := self._true_start_ns(header)) is not None:
            topic.arrival_ns = true_ns
            corrected_ns = self._jumps.start_at(name, stamp_ns, true_ns)
        else:
            health_ns = self._latest_ns.get(topics.HEALTH, 0)
            passed_ns = health_ns - topic.others_ns.get(topics.HEALTH, health_ns)
            period_ns = topic.cadence.period_ns or _USUAL_PERIOD_NS
            topic.arrival_ns += passed_ns if passed_ns > _HEALTH_STEP_NS else period_ns
            is_real_gap = partial(self._is_real_gap, header, topic)
            corrected_ns = self._jumps.correct(name, stamp_ns, topic.arrival_ns, is_real_gap)
        if corrected_ns != stamp_ns:
            self._corrections_ns[topics.pictures_of(name), stamp_ns] = corrected_ns
            if len(self._corrections_ns) > _KEPT_CORRECTIONS:
                del self._corrections_ns[next(iter(self._corrections_ns))]
        topic.cadence.add(corrected_ns)
        topic.corrected_ns, topic.number = corrected_ns, (header["epoch"], header["seq"])
        topic.others_ns = dict(self._latest_ns)
        return corrected_ns

    def _result_stamp_ns(self, stamp_ns: int) -> int:
        """A result inherits the wrong stamp of its input, so it is moved to the present."""
        is_near = -_MAX_RESULT_DELAY_NS < stamp_ns - self._present_ns < _SAME_CLOCK_NS
        is_near |= abs(stamp_ns - self._latest_ns.get(topics.HEALTH, 0)) < _SAME_CLOCK_NS
        return stamp_ns if is_near else self._present_ns

    def _true_start_ns(self, header: dict[str, Any]) -> int | None:
        """Estimates a topic's first stamp if it is far from its second, or from other topics."""
        stamp_ns, next_ns = header["stamp_ns"], dict[str, int]()
        for following in filter(keeps_time, self._following()):
            next_ns.setdefault(following["topic"], following["stamp_ns"])
        second_ns = next_ns.pop(header["topic"], stamp_ns)
        if stamp_ns - second_ns > _HEALTH_STEP_NS:
            return int(second_ns) - _USUAL_PERIOD_NS
        others_ns = [*next_ns.values(), *self._latest_ns.values()]
        if any(abs(stamp_ns - other_ns) < _OTHER_CLOCK_NS for other_ns in others_ns):
            return None
        # Health has the node's stamps, so it tells which of the other topics have the right clock.
        near_ns = next_ns | self._latest_ns
        health_ns = near_ns.pop(topics.HEALTH, 0)
        return next((ns for ns in near_ns.values() if abs(ns - health_ns) < _SAME_CLOCK_NS), None)

    def _is_real_gap(self, header: dict[str, Any], topic: _Topic, stamp_ns: int) -> bool:
        """Whether the time up to `stamp_ns` really passed, so that the clock did not jump."""
        if (header["epoch"], header["seq"] - 1) != topic.number:
            return True  # messages were left out, as between the files of an event recording
        name, jump_ns = header["topic"], stamp_ns - topic.corrected_ns
        later_ns = {h["topic"]: h["stamp_ns"] for h in self._following() if keeps_time(h)}
        own = next((h for h in self._following() if h["topic"] == name), header)
        if min(own["stamp_ns"], later_ns.pop(name, own["stamp_ns"])) < header["stamp_ns"]:
            return False
        return not any(  # Did another topic on the same clock carry on without the jump?
            abs(before_ns - topic.corrected_ns) < _SAME_CLOCK_NS
            and 0 <= later_ns[other] - before_ns < jump_ns - _SAME_CLOCK_NS
            for other, before_ns in topic.others_ns.items()
            if other in later_ns
        )

    def _following(self) -> Iterator[dict[str, Any]]:
        """Yields the next headers without consuming them, as far as the memory limit allows."""
        held_bytes = 0
        for index in range(_LOOK_AHEAD_COUNT):
            if index == len(self._peeked):
                if held_bytes > _LOOK_AHEAD_BYTES or (stored := next(self._stored, None)) is None:
                    return
                self._peeked.append(stored)
            _, _, header, entry = self._peeked[index]
            held_bytes += len(entry.data) if entry else 0
            yield header


def keeps_time(header: dict[str, Any]) -> bool:
    """Whether the message belongs to a regular stream, whose stamps show time passing."""
    return header.get("kind") in (*_STREAM_KINDS, Health.kind)
