"""Puts a bag's pictures and sound on one time line.

Header stamps say when something was captured, but by the sensor's clock, which may be years
from the recorder's and from the next sensor's. So topics that share a clock keep their stamps'
differences exactly, and log times only say how one clock lies against another.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fusenode.sync.clock_jumps import ClockJumps
from fusewire.bags.bag import Bag
from fusewire.errors import WireError
from fusewire.ros import pictures, sound
from fusewire.ros.serial import Fields, deserialize, stamp_of

_SAME_CLOCK_NS = 2_000_000_000  # more than a driver's delay
_STEP_NS = 5_000_000_000
_SAMPLED = 5  # messages, as the first often waited for the recorder


class Moment(NamedTuple):
    time_ns: int  # from the start of the bag's first picture or sound
    fields: Fields


class _Start(NamedTuple):
    stamp_ns: int
    lag_ns: int  # log time less stamp

    def shares_clock(self, other: "_Start") -> bool:
        """Either will do: a bag that was converted topic by topic has useless log times."""
        return any(abs(a - b) < _SAME_CLOCK_NS for a, b in zip(self, other, strict=True))


class Timeline:
    """Every process that opens the same bag gets the same times."""

    def __init__(self, bag: Bag) -> None:
        self.jumps = ClockJumps()  # those of the latest `read`
        self._bag = bag
        self._starts: dict[str, _Start] = {}
        for name, topic in bag.topics.items():
            if topic.messages and topic.typename in pictures.TYPES + sound.TYPES:
                with suppress(WireError):  # it is reported if somebody plays that topic
                    first = list(islice(self._stamped(name), _SAMPLED))
                    lags_ns = [log_ns - stamp_ns for stamp_ns, log_ns, _ in first]
                    if first:
                        near = [lag for lag in lags_ns if abs(lag - lags_ns[0]) < _SAME_CLOCK_NS]
                        self._starts[name] = _Start(first[0][0], min(near))
        self._offsets_ns = {name: self._offset_ns(start) for name, start in self._starts.items()}
        self.origin_ns = min(
            (start.stamp_ns + self._offsets_ns[name] for name, start in self._starts.items()),
            default=bag.first_ns,
        )

    def disagreement(self, topic: str) -> str | None:
        """What to tell the user if the topic's clock is not that of another."""
        own = self._starts.get(topic)
        for name, start in self._starts.items():
            if own and own.lag_ns and start.lag_ns and not own.shares_clock(start):
                names = " and ".join(sorted([topic, name]))
                apart_s = abs(own.lag_ns - start.lag_ns) / 1e9
                return (
                    f"the stamps of {names} are {apart_s:.1f} s apart, "
                    "so they are matched by when they were recorded; "
                    "for exact pairs, give the sensors one clock"
                )
        return None

    def read(self, topic: str) -> Iterator[Moment]:
        """Times always advance, even where the sensor's clock stands still or is set."""
        offset_ns = self._offsets_ns.get(topic, 0) - self.origin_ns
        self.jumps = jumps = ClockJumps(back_ns=_SAME_CLOCK_NS, ahead_ns=_STEP_NS)
        for stamp_ns, log_ns, fields in self._stamped(topic):
            yield Moment(jumps.correct(topic, stamp_ns, log_ns) + offset_ns, fields)

    def span_ns(self, topic: str) -> tuple[int, int]:
        """The times of its first and last message. Only an irregular topic is read through."""
        first_ns = next(self.read(topic), Moment(0, {})).time_ns
        window_ns, tail = 10**8, None
        while tail is None and window_ns <= 10 * (self._bag.last_ns - self._bag.first_ns + 10**8):
            for stamp_ns, log_ns, _ in self._stamped(topic, max(self._bag.last_ns - window_ns, 0)):
                tail = _Start(stamp_ns, log_ns - stamp_ns)
            window_ns *= 10
        start = self._starts.get(topic)
        steady = start and tail and abs(tail.lag_ns - start.lag_ns) < _SAME_CLOCK_NS
        if start and tail and steady and tail.stamp_ns > start.stamp_ns:
            return first_ns, first_ns + tail.stamp_ns - start.stamp_ns
        return first_ns, max((moment.time_ns for moment in self.read(topic)), default=0)

    def _offset_ns(self, start: _Start) -> int:
        """What turns the topic's stamps into the recorder's time."""
        lag_ns = min(other.lag_ns for other in self._starts.values() if start.shares_clock(other))
        return 0 if abs(lag_ns) < _SAME_CLOCK_NS else lag_ns

    def _stamped(
        self, topic: str, start_ns: int | None = None
    ) -> Iterator[tuple[int, int, Fields]]:
        """Each message's stamp, log time and fields. The log time stands in for a missing stamp."""
        encoding = self._bag.topics[topic].encoding
        for entry in self._bag.read([topic], start_ns):
            try:
                fields = deserialize(entry.typename, entry.data, encoding)
            except WireError as error:
                raise WireError(f"{topic}: {error}; check the program that wrote it") from error
            yield stamp_of(fields) or entry.log_time_ns, entry.log_time_ns, fields
