"""Turns the time stamps of a file's track into times that continue when its clock restarts."""

from typing import Any

from fusenode.media.containers import frame_rate_hz

# These formats may be joined end to end, so their clocks may also jump forward by any amount.
JOINABLE_FORMATS = frozenset({"mpeg", "mpegts"})
_MAX_BACK_NS = 500_000_000
_MAX_REORDERED_FRAMES = 8  # B-frames go back in time by less than this.
_MAX_SOUND_OVERLAP_NS = 100_000_000
_MAX_PAUSE_NS = 10_000_000_000  # FFmpeg's own command has the same limit.
_MAX_PAUSE_FRAMES = 3  # for a time-lapse video


class TrackTimes:
    """Counts from the container's start, and not the track's, so that tracks stay in step.

    Attributes:
        end_ns: When the latest frame or packet ends.
        skipped_ns: By how much the clock has jumped forward in all.
    """

    def __init__(self, track: Any) -> None:
        self.end_ns = self.skipped_ns = 0
        self._tick_ns = track.time_base * 10**9
        self._shift_ns = -(track.container.start_time or 0) * 1000
        self._is_joinable = track.container.format.name in JOINABLE_FORMATS
        period_ns = round(1e9 / frame_rate_hz(track)) if track.type == "video" else 0
        self._max_back_ns = max(_MAX_BACK_NS, _MAX_REORDERED_FRAMES * period_ns)
        # A part that was joined on starts with a key frame, and those are never reordered.
        self._max_key_back_ns = self._max_back_ns
        if self._is_joinable:
            self._max_key_back_ns = round(1.5 * period_ns) or _MAX_SOUND_OVERLAP_NS
        self._max_pause_ns = max(_MAX_PAUSE_NS, _MAX_PAUSE_FRAMES * period_ns)
        self._has_started = False

    def add(self, ticks: int | None, length_ns: int, *, is_key: bool) -> int | None:
        """Returns the time of the next frame or packet, or None if it has no time stamp."""
        if ticks is None:
            self.end_ns += length_ns
            return None
        time_ns = int(round(ticks * self._tick_ns) + self._shift_ns)
        pause_ns = time_ns - self.end_ns
        is_jump = self._is_joinable and self._has_started and pause_ns > self._max_pause_ns
        if is_jump or pause_ns < -(self._max_key_back_ns if is_key else self._max_back_ns):
            self._shift_ns -= pause_ns
            self.skipped_ns += max(pause_ns, 0)
            time_ns = self.end_ns
        self.end_ns = max(self.end_ns, time_ns + length_ns)  # B-frames come after later pictures.
        self._has_started = True
        return time_ns
