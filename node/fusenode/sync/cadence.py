"""Estimates a stream's period, and how long a silence means that it has stalled."""

import statistics
from collections import deque
from dataclasses import dataclass


@dataclass(frozen=True)
class CadenceParameters:
    """These values were chosen by reasoning, and were not fitted to data."""

    recent_gaps: int = 9  # the period is the median of this many gaps between messages
    stall_periods: int = 3
    min_stall_ns: int = 250_000_000
    first_stall_ns: int = 1_500_000_000  # while the rate is unknown; it may be one frame a second


_PARAMETERS = CadenceParameters()


class Cadence:
    def __init__(self) -> None:
        self.period_ns: int | None = None
        self._gaps_ns: deque[int] = deque(maxlen=_PARAMETERS.recent_gaps)
        self._latest_ns: int | None = None

    def add(self, stamp_ns: int, missed: int = 0) -> None:
        if self._latest_ns is not None and stamp_ns > self._latest_ns:
            self._gaps_ns.append((stamp_ns - self._latest_ns) // (missed + 1))
            self.period_ns = statistics.median_low(self._gaps_ns)
        self._latest_ns = stamp_ns

    @property
    def stall_ns(self) -> int:
        """A silence longer than this is a stall."""
        if self.period_ns is None:
            return _PARAMETERS.first_stall_ns
        return max(_PARAMETERS.stall_periods * self.period_ns, _PARAMETERS.min_stall_ns)
