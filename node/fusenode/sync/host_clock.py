"""Maps another host's stamps onto our clock, from round trips that ask it the time."""

import bisect
from collections import deque
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class HostClockParameters:
    """Chosen by reasoning. docs/guides/hosts.md gives their accuracy on simulated links."""

    max_trips: int = 1200  # two minutes of round trips
    min_trips: int = 12
    quantile: float = 0.05  # the share of the trips, the quickest ones, that a line is fitted to
    # These two form a prior, which keeps the drift small while there are few trips.
    jitter_s: float = 0.002
    likely_drift: float = 100e-6
    max_drift: float = 1000e-6
    bisections: int = 13
    lead_ns: int = 500_000_000  # the mapping reaches a new estimate after this long
    max_knots: int = 1200


_PARAMETERS = HostClockParameters()


class HostClock:
    """A request leaves at our time `sent`, reads their time `theirs`, and returns at `back`. So

        sent - theirs  <=  ours - theirs = offset + drift * theirs  <=  back - theirs.

    Queues only add delay, so two parallel lines are fitted to the quickest trips in each direction,
    and the truth is taken to lie midway. If one direction is always slower, the offset is wrong
    by half of the difference.

    The mapping is piecewise linear, and each estimate adds a knot slightly in the future. So it
    has no steps, and a stamp that several messages share maps to one value.
    """

    def __init__(self) -> None:
        self.offset_ns = 0  # ours minus theirs
        self.drift = 0.0
        self.round_trip_ns = 0
        self._trips: deque[tuple[int, int, int]] = deque(maxlen=_PARAMETERS.max_trips)
        self._knots: tuple[tuple[int, int], ...] = ()  # their time, and the offset then

    @property
    def is_set(self) -> bool:
        return bool(self._knots)

    def add(self, sent_ns: int, theirs_ns: int, back_ns: int) -> None:
        self._trips.append((sent_ns, theirs_ns, back_ns))
        is_due = not self._knots or theirs_ns > self._knots[-1][0] - _PARAMETERS.lead_ns // 2
        if is_due and len(self._trips) >= _PARAMETERS.min_trips:
            self._estimate()
            knot = (
                theirs_ns + _PARAMETERS.lead_ns,
                self.offset_ns + round(self.drift * _PARAMETERS.lead_ns),
            )
            self._knots = (*self._knots[-_PARAMETERS.max_knots :], knot)

    def ours(self, theirs_ns: int) -> int:
        """Converts their stamp to our clock. It is thread-safe, and needs `is_set`."""
        knots = self._knots
        index = bisect.bisect(knots, (theirs_ns,))
        if index in (0, len(knots)):
            return theirs_ns + knots[max(index - 1, 0)][1]
        (start_ns, before_ns), (end_ns, after_ns) = knots[index - 1 : index + 1]
        change_ns = (after_ns - before_ns) * (theirs_ns - start_ns) // (end_ns - start_ns)
        return theirs_ns + before_ns + change_ns

    def _estimate(self) -> None:
        sent, theirs, back = np.array(self._trips, np.int64).T
        base_ns = int(back[-1] - theirs[-1])  # float64 is too coarse for absolute stamps
        time_s = (theirs - theirs[-1]) / 1e9
        centred_s = time_s - time_s.mean()
        signs = np.array([[-1], [1]])
        bounds_s = (np.stack([sent, back]) - theirs - base_ns) / 1e9
        count = max(round(_PARAMETERS.quantile * len(time_s)), 2)
        # Quantile regression. Its loss is convex in the drift, so bisect on the slope's sign.
        least, most = -_PARAMETERS.max_drift, _PARAMETERS.max_drift
        for _ in range(_PARAMETERS.bisections):
            self.drift = (least + most) / 2
            delays_s = signs * (bounds_s - self.drift * time_s)
            quickest = np.argpartition(delays_s, count)[:, :count]
            slope = (signs * centred_s[quickest]).sum() / _PARAMETERS.jitter_s
            slope += self.drift / _PARAMETERS.likely_drift**2
            least, most = (least, self.drift) if slope > 0 else (self.drift, most)
        low_s, high_s = (signs * np.take_along_axis(delays_s, quickest, 1)).mean(1)
        self.offset_ns = base_ns + round((low_s + high_s) / 2 * 1e9)
        self.round_trip_ns = round((high_s - low_s) * 1e9)
