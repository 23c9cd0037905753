"""Corrects jumps in sensors' clocks, for live sources, recordings and bags alike.

A stamp alone cannot show that its clock has jumped, so each comes with a reference time: the
node's clock for a live source, or the recorder's for a file. Only differences of the reference
time matter. A stamp that goes back, stands still, or gets ahead of the reference is moved to where
the reference predicts it. Later stamps keep that offset, until their clock jumps back.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

OTHER_CLOCK_NS = 10_000_000_000  # a larger difference is another clock, and not a sensor's delay


@dataclass(frozen=True)
class ClockJumpParameters:
    """These values were chosen by reasoning, and were not fitted to data."""

    back_ns: int = 200_000_000
    ahead_ns: int = 1_000_000_000
    standstill_ns: int = 1_000_000  # frames stamped in a coarser unit than ns seem closer than this


_PARAMETERS = ClockJumpParameters()


@dataclass
class _TopicState:
    """The latest message of one topic."""

    stated_ns: int
    reference_ns: int
    corrected_ns: int
    offset_ns: int = 0
    stands_still: bool = False


class ClockJumps:
    """Each topic's corrected stamps always rise. Those of a well-behaved topic are not changed.

    A step may go back by `back_ns`, or outrun the reference by `ahead_ns`, without being a jump.
    """

    def __init__(
        self,
        *,
        back_ns: int = _PARAMETERS.back_ns,
        ahead_ns: int = _PARAMETERS.ahead_ns,
        quiet: bool = False,
    ) -> None:
        self._back_ns, self._ahead_ns = back_ns, ahead_ns
        self._streams: dict[str, _TopicState] = {}
        self._latest: _TopicState | None = None
        self._jumps = LogThrottle()
        self._quiet = quiet  # jumps are counted, but not logged

    @property
    def count(self) -> int:
        return self._jumps.count

    def knows(self, topic: str) -> bool:
        return topic in self._streams

    def start_at(self, topic: str, stamp_ns: int, true_ns: int) -> int:
        """Takes a topic's first stamp, in place of `correct`, if it is known to be wrong."""
        self.report(topic, f"its first stamp is off by {(stamp_ns - true_ns) / 1e9:+.1f} s")
        offset_ns = self._offset_for(stamp_ns, true_ns)
        stream = _TopicState(stamp_ns, true_ns, stamp_ns + offset_ns, offset_ns)
        self._streams[topic] = self._latest = stream
        return stream.corrected_ns

    def correct(
        self,
        topic: str,
        stamp_ns: int,
        reference_ns: int,
        is_silence: Callable[[int], bool] = lambda stamp_ns: False,
    ) -> int:
        """Returns the corrected stamp.

        A stamp that is ahead of the reference is kept if `is_silence` says that the stream paused.
        """
        if (stream := self._streams.get(topic)) is None:
            self._streams[topic] = self._latest = _TopicState(stamp_ns, reference_ns, stamp_ns)
            return stamp_ns
        earliest_ns = stream.corrected_ns - self._back_ns
        expected_ns = stream.corrected_ns + max(reference_ns - stream.reference_ns, 1)
        step_ns = stamp_ns - stream.stated_ns
        stands_still = 0 <= step_ns < (_PARAMETERS.standstill_ns if stream.offset_ns else 1)
        if stands_still:
            if not stream.stands_still:
                self.report(topic, "its stamps stand still")
            corrected_ns = self._shared_stamp(stamp_ns, stream) or expected_ns
        else:
            error_ns = stamp_ns + stream.offset_ns - expected_ns
            if stamp_ns > earliest_ns and abs(stamp_ns - expected_ns) < abs(error_ns):
                stream.offset_ns = 0  # the clock has jumped back to the right time
            corrected_ns = stamp_ns + stream.offset_ns
            is_ahead = corrected_ns > expected_ns + self._ahead_ns
            if corrected_ns <= earliest_ns or (is_ahead and not is_silence(corrected_ns)):
                self.report(topic, f"its clock jumped by {error_ns / 1e9:+.1f} s")
                stream.offset_ns = self._offset_for(stamp_ns, expected_ns)
                corrected_ns = stamp_ns + stream.offset_ns
        stream.corrected_ns = max(corrected_ns, stream.corrected_ns + 1)
        stream.stated_ns, stream.reference_ns = stamp_ns, reference_ns
        stream.stands_still, self._latest = stands_still, stream
        return stream.corrected_ns

    def report(self, topic: str, what: str) -> None:
        if self._jumps.should_log() and not self._quiet:
            log.warning("%s: %s; corrected clock jump number %d", topic, what, self.count)

    def _offset_for(self, stamp_ns: int, expected_ns: int) -> int:
        """Topics whose clocks jump together get the same offset, so that they stay in step."""
        for stream in self._streams.values():
            if stream.offset_ns and abs(stamp_ns + stream.offset_ns - expected_ns) < self._back_ns:
                return stream.offset_ns
        return expected_ns - stamp_ns

    def _shared_stamp(self, stamp_ns: int, stream: _TopicState) -> int | None:
        """A picture and its packet share a stamp, and must share the corrected one too."""
        other = self._latest
        if other and other.stated_ns == stamp_ns and other.corrected_ns > stream.corrected_ns:
            return other.corrected_ns
        return None
