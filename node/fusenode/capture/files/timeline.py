"""Puts a bag's pictures and sound on one time line.

A message has two times. Its header stamp is the time of capture by the sensor's clock, which may
differ by years from other clocks. Its log time is when the recorder received it. Topics that share
a clock keep the exact differences between their stamps. Log times are used only to find the offset
between different clocks.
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
_SAMPLED = 5  # Several messages are compared, since the first is often logged late.


class TimedMessage(NamedTuple):
    """A deserialised message of a bag, and its place on the time line."""

    time_ns: int  # from the start of the bag's first picture or sound
    fields: Fields


class _ClockSample(NamedTuple):
    stamp_ns: int
    lag_ns: int  # the log time minus the stamp

    def shares_clock(self, other: "_ClockSample") -> bool:
        """Compares stamps and lags. Either may agree, since converting a bag spoils log times."""
        return any(abs(a - b) < _SAME_CLOCK_NS for a, b in zip(self, other, strict=True))


class Timeline:
    """The times of a bag's messages. Every process that opens the same bag gets the same times.

    Attributes:
        origin_ns: The start of the time line, by the recorder's clock.
        jumps: The clock jumps that the latest `read` has corrected.
    """

    def __init__(self, bag: Bag) -> None:
        self.jumps = ClockJumps()
        self._bag = bag
        self._starts: dict[str, _ClockSample] = {}
        for name, topic in bag.topics.items():
            if topic.messages and topic.typename in pictures.TYPES + sound.TYPES:
                with suppress(WireError):  # it is reported if somebody plays that topic
                    first = list(islice(self._stamped(name), _SAMPLED))
                    lags_ns = [log_ns - stamp_ns for stamp_ns, log_ns, _ in first]
                    if first:
                        near = [lag for lag in lags_ns if abs(lag - lags_ns[0]) < _SAME_CLOCK_NS]
                        self._starts[name] = _ClockSample(first[0][0], min(near))
        self._offsets_ns = {name: self._offset_ns(start) for name, start in self._starts.items()}
        self.origin_ns = min(
            (start.stamp_ns + self._offsets_ns[name] for name, start in self._starts.items()),
            default=bag.first_ns,
        )

    def clock_warning(self, topic: str) -> str | None:
        """Returns a warning for the user if another topic was stamped by a different clock."""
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

    def read(self, topic: str) -> Iterator[TimedMessage]:
        """Yields a topic's messages. Times always rise, even if its clock stops or is set."""
        offset_ns = self._offsets_ns.get(topic, 0) - self.origin_ns
        self.jumps = jumps = ClockJumps(back_ns=_SAME_CLOCK_NS, ahead_ns=_STEP_NS)
        for stamp_ns, log_ns, fields in self._stamped(topic):
            yield TimedMessage(jumps.correct(topic, stamp_ns, log_ns) + offset_ns, fields)

    def span_ns(self, topic: str) -> tuple[int, int]:
        """Returns the times of a topic's first and last message.

        It reads only the two ends of the bag, unless the topic's clock has jumped between them.
        """
        first_ns = next(self.read(topic), TimedMessage(0, {})).time_ns
        window_ns, tail = 10**8, None
        while tail is None and window_ns <= 10 * (self._bag.last_ns - self._bag.first_ns + 10**8):
            for stamp_ns, log_ns, _ in self._stamped(topic, max(self._bag.last_ns - window_ns, 0)):
                tail = _ClockSample(stamp_ns, log_ns - stamp_ns)
            window_ns *= 10
        start = self._starts.get(topic)
        steady = start and tail and abs(tail.lag_ns - start.lag_ns) < _SAME_CLOCK_NS
        if start and tail and steady and tail.stamp_ns > start.stamp_ns:
            return first_ns, first_ns + tail.stamp_ns - start.stamp_ns
        return first_ns, max((message.time_ns for message in self.read(topic)), default=0)

    def _offset_ns(self, start: _ClockSample) -> int:
        """Returns what to add to the topic's stamps to get the recorder's time."""
        lag_ns = min(other.lag_ns for other in self._starts.values() if start.shares_clock(other))
        return 0 if abs(lag_ns) < _SAME_CLOCK_NS else lag_ns

    def _stamped(
        self, topic: str, start_ns: int | None = None
    ) -> Iterator[tuple[int, int, Fields]]:
        """Yields each message's stamp (or its log time, if it has none), log time and fields."""
        encoding = self._bag.topics[topic].encoding
        for entry in self._bag.read([topic], start_ns):
            try:
                fields = deserialize(entry.typename, entry.data, encoding)
            except WireError as error:
                raise WireError(f"{topic}: {error}; check the program that wrote it") from error
            yield stamp_of(fields) or entry.log_time_ns, entry.log_time_ns, fields
