"""Puts the streams of one network camera on the node's clock, in step with each other.

Each stream counts its own time t, from an origin that is new with every connection. Its RTCP
sender reports tie t to the camera's one clock, which may be wrong by any amount:

    offset  = min over the recent past of (arrival - t)
    report  = camera's time - t
    transit = offset - report         the stream's delay, plus the error of the camera's clock
    lag     = transit - base          base is the least transit among the camera's streams
    stamp   = t + offset - lag        which is the camera's time + base, in every stream

A stream with no report keeps the lag that it last had, and that is zero at first.
"""

import statistics
from dataclasses import dataclass

from fusenode.sync.clock_fit import LeastOffset


@dataclass(frozen=True)
class CameraClockParameters:
    """These values were chosen by reasoning about RTP and H.264, and were not fitted to data."""

    max_lag_ns: int = 2_000_000_000  # streams that are further apart do not share a clock
    min_step_ns: int = 10_000_000  # drift changes far less than this between two reports
    report_period_ns: int = 12_000_000_000  # cameras report about every 5 s, MediaMTX every 10 s
    max_reorder_ns: int = 1_000_000_000  # B-frames go back in time by less than this
    noticeable_lag_ns: int = 20_000_000
    settling_ns: int = 150_000_000  # time for a slow stream's next frame to arrive
    # The base rises gradually, as a jump would put the streams out of step for a while.
    slew_rate: float = 0.02
    drift_rate: float = 100e-6  # the limit instead, while one of the streams is disconnected


_PARAMETERS = CameraClockParameters()


class StreamClock:
    """Turns one stream's times into stamps."""

    def __init__(self, camera: "CameraClock") -> None:
        self.lag_ns = 0
        self.has_ever_reported = False
        self._camera = camera
        self.restart()

    def restart(self) -> None:
        """Forgets the stream's times. Call it when the connection has ended."""
        self.report_ns: int | None = None
        self.stepped_report_ns: int | None = None  # held back until the other streams have stepped
        self._least, self._offset_ns = LeastOffset(), 0
        self._newest_ns: int | None = None

    @property
    def transit_ns(self) -> int:
        assert self.report_ns is not None
        return self._offset_ns - self.report_ns

    def observe(self, time_ns: int, arrival_ns: int, report_ns: int | None = None) -> None:
        """Takes a packet's time, its arrival, and the stream's latest report, if it has one."""
        if self._newest_ns is not None and time_ns < self._newest_ns - _PARAMETERS.max_reorder_ns:
            self.restart()
        self._newest_ns = time_ns if self._newest_ns is None else max(time_ns, self._newest_ns)
        self._offset_ns = self._least.add(time_ns, arrival_ns)
        if report_ns is not None:
            self.has_ever_reported = True
            if self.report_ns is None:
                self.report_ns = report_ns
                self.stepped_report_ns = report_ns if self._camera.is_stepping else None
            elif (
                self.stepped_report_ns is not None
                or abs(report_ns - self.report_ns) > _PARAMETERS.min_step_ns
            ):
                self.stepped_report_ns = report_ns
            else:
                self.report_ns = report_ns
        self._camera.update(arrival_ns)

    def is_ahead(self, now_ns: int) -> bool:
        """Whether it has just lowered the base, so the other streams' stamps are still too late."""
        return now_ns < self._camera.settled_ns and self.lag_ns < _PARAMETERS.noticeable_lag_ns

    def stamp(self, time_ns: int) -> int:
        return time_ns + self._offset_ns - self.lag_ns


class CameraClock:
    """Finds the base that a camera's streams share, and sets the lag of each stream."""

    def __init__(self) -> None:
        self.settled_ns = 0
        self._streams: list[StreamClock] = []
        self._base_ns: int | None = None
        self._updated_ns = 0
        self._stepped_ns: int | None = None  # when the first stream reported a step

    @property
    def is_stepping(self) -> bool:
        return self._stepped_ns is not None

    def add_stream(self) -> StreamClock:
        self._streams.append(StreamClock(self))
        return self._streams[-1]

    def update(self, now_ns: int) -> None:
        elapsed_ns, self._updated_ns = max(now_ns - self._updated_ns, 0), now_ns
        reporting = [stream for stream in self._streams if stream.report_ns is not None]
        if not reporting:
            self._base_ns = self._stepped_ns = None
            return
        self._follow_step(reporting, now_ns)
        agreeing = _agreeing(reporting)
        least_ns = min(stream.transit_ns for stream in agreeing)
        if self._base_ns is None or abs(least_ns - self._base_ns) > _PARAMETERS.max_lag_ns:
            self._base_ns = min(stream.transit_ns - stream.lag_ns for stream in agreeing)
        if (fall_ns := self._base_ns - least_ns) > _PARAMETERS.noticeable_lag_ns:
            self.settled_ns = max(self.settled_ns, now_ns + fall_ns + _PARAMETERS.settling_ns)
        # The least delayed stream may be disconnected for the moment.
        complete = len(agreeing) == sum(stream.has_ever_reported for stream in self._streams)
        rise_ns = round(
            elapsed_ns * (_PARAMETERS.slew_rate if complete else _PARAMETERS.drift_rate)
        )
        self._base_ns = min(self._base_ns + rise_ns, least_ns)
        for stream in agreeing:
            stream.lag_ns = min(stream.transit_ns - self._base_ns, _PARAMETERS.max_lag_ns)

    def _follow_step(self, reporting: list[StreamClock], now_ns: int) -> None:
        """When the camera's clock is set, its streams report the step seconds apart."""
        stepped = [stream for stream in reporting if stream.stepped_report_ns is not None]
        if not stepped:
            self._stepped_ns = None
            return
        if self._stepped_ns is None:
            self._stepped_ns = now_ns
        if (
            len(stepped) == len(reporting)
            or now_ns - self._stepped_ns > _PARAMETERS.report_period_ns
        ):
            for stream in stepped:
                stream.report_ns, stream.stepped_report_ns = stream.stepped_report_ns, None
            self._base_ns = self._stepped_ns = None


def _agreeing(streams: list[StreamClock]) -> list[StreamClock]:
    """Returns the streams whose transit is near the median, and which thus share a clock."""
    middle_ns = statistics.median_low(stream.transit_ns for stream in streams)
    return [
        stream for stream in streams if abs(stream.transit_ns - middle_ns) <= _PARAMETERS.max_lag_ns
    ]
