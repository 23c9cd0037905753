"""The source that plays a recording, with its original stamps."""

import logging
import math
import queue
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Clock, Source
from fusenode.recording.foreign import AnyRecording, open_recording
from fusenode.sync.order import due_ns
from fusewire import Message, State, topics

log = logging.getLogger(__name__)

_TICK_NS = 20_000_000
_PAUSED_TICK_S = 0.1
_LONGEST_SILENCE_NS = 2_000_000_000  # as between the files of an event recording
_LOOP_GAP_NS = 33_333_333  # between a loop's end and its next start
_CATCH_UP_S = 0.1
_BLOCK_NS = 1_000_000_000  # a block of sound is due at most this long after its stamp


def span_ns(recording: AnyRecording, start_s: float, end_s: float | None) -> tuple[int, int]:
    """Converts seconds from the recording's start into a half-open interval of stamps.

    Raises InputError if the interval is empty or starts after the recording's end.
    """
    length_s = (recording.end_ns - recording.start_ns) / 1e9
    if start_s > length_s:
        raise InputError(f"the recording is {length_s:.1f} s long; give an earlier --start")
    if end_s is not None and end_s <= start_s:
        raise InputError("--end is not after --start; both count from the recording's beginning")
    end_ns = recording.end_ns + 1
    if end_s is not None:
        end_ns = min(recording.start_ns + round(end_s * 1e9), end_ns)
    return recording.start_ns + round(start_s * 1e9), end_ns


def excerpt(
    recording: AnyRecording, wanted: Sequence[str], span: tuple[int, int]
) -> Iterator[Message]:
    """Yields the messages of the `wanted` topics whose stamps lie in `span`."""
    # A corrected stamp may lie a little beyond the end that the recording states.
    end_ns = span[1] if span[1] <= recording.end_ns else math.inf
    for message in recording.messages(wanted, span[0]):
        if message.stamp_ns >= end_ns + _LONGEST_SILENCE_NS:
            return
        if message.stamp_ns < end_ns:
            yield message


class Replay(Source):
    """Plays the topics `played` of the recording at `path`, between the two stamps of `span`.

    `rate` is a multiple of real time, and 0 means no waiting. `bag_topics` is as for
    `open_recording`. The commands for `control` are "pause", which also resumes, and "step".
    """

    paces_itself = True

    def __init__(
        self,
        path: str,
        bag_topics: Mapping[str, str],
        played: Sequence[str],
        rate: float,
        span: Sequence[int],
        paused: bool,
    ) -> None:
        self._recording = open_recording(Path(path), bag_topics)
        self._played, self._span = played, (span[0], span[1])
        self.outputs = {topic: self._recording.outputs[topic] for topic in played}
        self.outputs[topics.CLOCK] = State
        self.duration_ns = span[1] - span[0] + _LOOP_GAP_NS
        self._stepped_topic = next(
            t for t in (*self._recording.node["sensors"], *played) if t in played
        )
        self._rate, self._paused, self._steps = rate, paused, 0
        self._commands: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._first_start_ns: int | None = None
        self._position_ns = self._ticked_ns = span[0]
        self._position_due_s = 0.0
        self._shift_ns = 0  # added to the stamps, so that they keep rising in a loop
        self._last_played: tuple[int, list[str]] = 0, []  # a time, and its topics so far

    @property
    def clock_jumps(self) -> int:  # type: ignore[override]
        return self._recording.clock_jumps

    def status(self) -> dict[str, Any]:
        position_s = (self._position_ns - self._recording.start_ns) / 1e9
        return {"position_s": round(position_s, 3), "paused": self._paused}

    def learned(self) -> dict[str, Any]:
        return {"played": self._last_played, "shift_ns": self._shift_ns, "paused": self._paused}

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._last_played = learned["played"][0], learned["played"][1]
        self._shift_ns, self._paused = learned["shift_ns"], learned["paused"]
        self.skip_to_ns = self._last_played[0] and max(self._last_played[0] - _BLOCK_NS, 1)

    def control(self, command: str) -> None:
        self._commands.put(command)

    def read(self, clock: Clock) -> Iterator[Message]:
        self._first_start_ns = self._first_start_ns or clock.start_ns - self._shift_ns
        self._shift_ns = clock.start_ns - self._first_start_ns
        if not self.skip_to_ns:
            self._last_played = 0, []
        resumed = self._last_played
        self._position_ns, self._ticked_ns = resumed[0] or self._span[0] - _LOOP_GAP_NS, 0
        span = max(self._span[0], self.skip_to_ns), self._span[1]
        for message in excerpt(self._recording, self._played, span):
            time_ns = due_ns(message)
            if time_ns < resumed[0] or (time_ns == resumed[0] and message.topic in resumed[1]):
                continue
            yield from self._advance_to(time_ns)
            last_ns, sent = self._last_played
            if time_ns >= last_ns:
                self._last_played = time_ns, [*(sent if time_ns == last_ns else ()), message.topic]
            message.stamp_ns += self._shift_ns
            yield message
            if self._paused and message.topic == self._stepped_topic:
                self._steps -= 1

    def _advance_to(self, time_ns: int) -> Iterator[Message]:
        """Waits until `time_ns` is due, and yields messages for node/clock meanwhile."""
        self._position_ns = max(self._position_ns, time_ns - _LONGEST_SILENCE_NS)
        while True:
            if self._paused and self._steps <= 0:
                self._handle_command(_PAUSED_TICK_S)
                yield self._tick()
                continue
            step_ns = min(max(time_ns - self._position_ns, 0), _TICK_NS)
            now_s = time.monotonic()
            if self._rate and not self._paused:
                wait_s = step_ns / 1e9 / self._rate
                self._position_due_s = max(self._position_due_s + wait_s, now_s - _CATCH_UP_S)
            self._handle_command(max(self._position_due_s - now_s, 0))
            self._position_ns += step_ns
            if self._position_ns - self._ticked_ns >= _TICK_NS:
                yield self._tick()
            if self._position_ns >= time_ns:
                return

    def _tick(self) -> State:
        self._ticked_ns = self._position_ns
        return State(topics.CLOCK, self.status(), self._position_ns + self._shift_ns)

    def _handle_command(self, wait_s: float) -> None:
        try:
            command = self._commands.get(timeout=wait_s)
        except queue.Empty:
            return
        self._position_due_s = time.monotonic()
        if command == "step":
            self._paused, self._steps = True, max(self._steps, 0) + 1
        else:
            self._paused, self._steps = not self._paused, 0
            state = "paused" if self._paused else "playing on"
            log.info("%s at %.2f s", state, self.status()["position_s"])
