"""Closes the jumps in sensors' clocks, for live sources, recordings and bags alike.

A stamp alone cannot show that its clock has jumped, so each comes with the time of a witness: the
node's clock for a live source, or the recorder's for a file. Only the witness's steps matter.
A stamp that goes back, stands still, or gets ahead of the witness is moved to where the witness
expects it. Later stamps keep that offset, and lose it when their clock comes back.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from fusewire.tally import Tally

log = logging.getLogger(__name__)

OTHER_CLOCK_NS = 10_000_000_000  # no sensor's delay is this long
_STANDSTILL_NS = 1_000_000  # what a frame's period looks like in another unit than nanoseconds


@dataclass
class _Stream:
    """The latest message of one topic."""

    stated_ns: int
    witness_ns: int
    corrected_ns: int
    offset_ns: int = 0
    stands_still: bool = False


class ClockJumps:
    """Each topic's corrected stamps always rise. Those of a well-behaved topic are not changed.

    A step may go back by `back_ns`, or outrun the witness by `ahead_ns`, without being a jump.
    """

    def __init__(
        self, *, back_ns: int = 200_000_000, ahead_ns: int = 1_000_000_000, quiet: bool = False
    ) -> None:
        self._back_ns, self._ahead_ns = back_ns, ahead_ns
        self._streams: dict[str, _Stream] = {}
        self._latest: _Stream | None = None
        self._tally = Tally()
        self._quiet = quiet  # jumps are counted, but not logged

    @property
    def count(self) -> int:
        return self._tally.count

    def knows(self, topic: str) -> bool:
        return topic in self._streams

    def start_at(self, topic: str, stamp_ns: int, true_ns: int) -> int:
        """Takes a topic's first stamp, in place of `correct`, if it is known to be wrong."""
        self.report(topic, f"its first stamp is off by {(stamp_ns - true_ns) / 1e9:+.1f} s")
        offset_ns = self._offset_for(stamp_ns, true_ns)
        stream = _Stream(stamp_ns, true_ns, stamp_ns + offset_ns, offset_ns)
        self._streams[topic] = self._latest = stream
        return stream.corrected_ns

    def correct(
        self,
        topic: str,
        stamp_ns: int,
        witness_ns: int,
        is_silence: Callable[[int], bool] = lambda stamp_ns: False,
    ) -> int:
        """`is_silence` may vouch for a stamp that is ahead of the witness: that time did pass."""
        if (stream := self._streams.get(topic)) is None:
            self._streams[topic] = self._latest = _Stream(stamp_ns, witness_ns, stamp_ns)
            return stamp_ns
        earliest_ns = stream.corrected_ns - self._back_ns
        expected_ns = stream.corrected_ns + max(witness_ns - stream.witness_ns, 1)
        step_ns = stamp_ns - stream.stated_ns
        stands_still = 0 <= step_ns < (_STANDSTILL_NS if stream.offset_ns else 1)
        if stands_still:
            if not stream.stands_still:
                self.report(topic, "its stamps stand still")
            corrected_ns = self._twin_of(stamp_ns, stream) or expected_ns
        else:
            error_ns = stamp_ns + stream.offset_ns - expected_ns
            if stamp_ns > earliest_ns and abs(stamp_ns - expected_ns) < abs(error_ns):
                stream.offset_ns = 0  # the clock has come back
            corrected_ns = stamp_ns + stream.offset_ns
            is_ahead = corrected_ns > expected_ns + self._ahead_ns
            if corrected_ns <= earliest_ns or (is_ahead and not is_silence(corrected_ns)):
                self.report(topic, f"its clock jumped by {error_ns / 1e9:+.1f} s")
                stream.offset_ns = self._offset_for(stamp_ns, expected_ns)
                corrected_ns = stamp_ns + stream.offset_ns
        stream.corrected_ns = max(corrected_ns, stream.corrected_ns + 1)
        stream.stated_ns, stream.witness_ns = stamp_ns, witness_ns
        stream.stands_still, self._latest = stands_still, stream
        return stream.corrected_ns

    def report(self, topic: str, what: str) -> None:
        if self._tally.is_news() and not self._quiet:
            log.warning("%s: %s; corrected clock jump number %d", topic, what, self.count)

    def _offset_for(self, stamp_ns: int, expected_ns: int) -> int:
        """Topics whose clock jumps as one get one offset, and so stay in step."""
        for stream in self._streams.values():
            if stream.offset_ns and abs(stamp_ns + stream.offset_ns - expected_ns) < self._back_ns:
                return stream.offset_ns
        return expected_ns - stamp_ns

    def _twin_of(self, stamp_ns: int, stream: _Stream) -> int | None:
        """A picture and its packet share a stamp, and must go on sharing one."""
        twin = self._latest
        if twin and twin.stated_ns == stamp_ns and twin.corrected_ns > stream.corrected_ns:
            return twin.corrected_ns
        return None
