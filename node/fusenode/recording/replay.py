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
from fusewire import Audio, Hypothesis, Message, State, topics

log = logging.getLogger(__name__)

_TICK_NS = 20_000_000
_PAUSED_TICK_S = 0.1
_LONGEST_SILENCE_NS = 2_000_000_000  # as between the files of an event recording
_LOOP_GAP_NS = 33_333_333  # between a loop's end and its next start
_CATCH_UP_S = 0.1
_BLOCK_NS = 1_000_000_000  # a block of sound is due at most this long after its stamp
_SEEK_LEAD_NS = 300_000_000  # played before a paused seek's target, so every sensor has a frame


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
    """Yields the messages of the `wanted` topics whose stamps lie in `span`.

    A replaying node has a health of its own, so it asks for the recorded one by another name.
    """
    names = {_recorded_name(topic): topic for topic in wanted}
    # A corrected stamp may lie a little beyond the end that the recording states.
    end_ns = span[1] if span[1] <= recording.end_ns else math.inf
    for message in recording.messages(names, span[0]):
        if message.stamp_ns >= end_ns + _LONGEST_SILENCE_NS:
            return
        if message.stamp_ns < end_ns:
            message.topic = names.get(message.topic, message.topic)
            yield message


def _recorded_name(topic: str) -> str:
    return topics.HEALTH if topic == topics.RECORDED_HEALTH else topic


class Replay(Source):
    """Plays the topics `played` of the recording at `path`, between the two stamps of `span`.

    `rate` is a multiple of real time, and 0 means no waiting. `bag_topics` is as for
    `open_recording`. The commands for `control` are "pause", "play", "toggle", "step", "seek S"
    with S in seconds from the recording's start, and "stay", after which it pauses at the end.

    Stamps never go back. Each round of a loop, and each seek backwards, adds `duration_ns` to them.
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
        self.outputs = {topic: self._recording.outputs[_recorded_name(topic)] for topic in played}
        self.outputs[topics.CLOCK] = State
        self.duration_ns = span[1] - span[0] + _LOOP_GAP_NS
        self._stepped_topic = next(
            t for t in (*self._recording.node["sensors"], *played) if t in played
        )
        self._rate, self._paused, self._steps = rate, paused, 0
        self._stays_at_end = False
        self._seek_to_ns: int | None = None
        self._steps_from_ns = 0  # earlier frames do not count as steps
        self._commands: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._first_start_ns = 0
        self._position_ns = self._ticked_ns = span[0]
        self._position_due_s = 0.0
        self._shift_ns = 0  # added to the stamps, so that they keep rising
        self._last_played: tuple[int, list[str]] = 0, []  # a time, and its topics so far

    @property
    def clock_jumps(self) -> int:  # type: ignore[override]
        return self._recording.clock_jumps

    def status(self) -> dict[str, Any]:
        start_ns, end_ns = self._span
        return {
            "position_s": self._seconds_in(self._position_ns),
            "start_s": self._seconds_in(start_ns),
            "end_s": self._seconds_in(end_ns),
            "paused": self._paused,
            "rate": self._rate,
            "shift_ns": self._shift_ns,
            "round_start_ns": start_ns + self._shift_ns,
        }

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
        self._position_ns, self._ticked_ns = self._last_played[0] or self._span[0] - _LOOP_GAP_NS, 0
        self._steps_from_ns = 0
        yield from self._play(max(self._span[0], self.skip_to_ns))
        while True:
            if self._stays_at_end:
                yield from self._wait_at_end()
            if self._seek_to_ns is None:
                return
            yield from _marking_gaps(self._play(self._seek(self._seek_to_ns)))

    def _play(self, start_ns: int) -> Iterator[Message]:
        """Plays until the end, or until a seek is asked for."""
        resumed = self._last_played
        for message in excerpt(self._recording, self._played, (start_ns, self._span[1])):
            time_ns = due_ns(message)
            if time_ns < resumed[0] or (time_ns == resumed[0] and message.topic in resumed[1]):
                continue
            yield from self._advance_to(time_ns)
            if self._seek_to_ns is not None:
                return
            last_ns, sent = self._last_played
            if time_ns >= last_ns:
                self._last_played = time_ns, [*(sent if time_ns == last_ns else ()), message.topic]
            yield _shifted(message, self._shift_ns)
            is_step = message.topic == self._stepped_topic and time_ns >= self._steps_from_ns
            if self._paused and is_step:
                self._steps -= 1

    def _seek(self, target_ns: int) -> int:
        """Prepares to play from `target_ns`, or to step to it. Returns the first stamp to read."""
        start_ns = max(target_ns - (_SEEK_LEAD_NS if self._paused else 0), self._span[0])
        if start_ns <= self._position_ns:
            assert self.duration_ns is not None
            self._first_start_ns -= self.duration_ns
            self._shift_ns += self.duration_ns
        self._seek_to_ns, self._last_played = None, (0, [])
        self._position_ns, self._ticked_ns = start_ns, 0
        self._steps, self._steps_from_ns = int(self._paused), target_ns
        return start_ns

    def _wait_at_end(self) -> Iterator[Message]:
        """Waits until a seek is asked for. Playing on starts again from the beginning."""
        if self._seek_to_ns is None:
            self._paused = True
            log.info("paused at the end; press Ctrl-C to stop")
        while self._seek_to_ns is None:
            yield self._tick()
            self._handle_command(_PAUSED_TICK_S)
            if not self._paused:
                self._seek_to_ns = self._span[0]

    def _advance_to(self, time_ns: int) -> Iterator[Message]:
        """Waits until `time_ns` is due, and yields messages for node/clock meanwhile."""
        self._position_ns = max(self._position_ns, time_ns - _LONGEST_SILENCE_NS)
        while self._seek_to_ns is None:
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

    def _seconds_in(self, stamp_ns: int) -> float:
        return round((stamp_ns - self._recording.start_ns) / 1e9, 3)

    def _tick(self) -> State:
        self._ticked_ns = self._position_ns
        return State(topics.CLOCK, self.status(), self._position_ns + self._shift_ns)

    def _handle_command(self, wait_s: float) -> None:
        try:
            command = self._commands.get(timeout=wait_s)
        except queue.Empty:
            return
        self._position_due_s = time.monotonic()
        match command.split():
            case ["step"]:
                self._paused, self._steps = True, max(self._steps, 0) + 1
            case ["seek", seconds]:
                target_ns = self._recording.start_ns + round(float(seconds) * 1e9)
                self._seek_to_ns = min(max(target_ns, self._span[0]), self._span[1] - 1)
            case ["stay"]:
                self._stays_at_end = True
            case _:
                self._paused = not self._paused if command == "toggle" else command == "pause"
                self._steps = 0
                state = "paused" if self._paused else "playing on"
                log.info("%s at %.2f s", state, self._seconds_in(self._position_ns))


def _shifted(message: Message, shift_ns: int) -> Message:
    message.stamp_ns += shift_ns
    if isinstance(message, Hypothesis):
        times_ns = {key: message.data[key] + shift_ns for key in ("start_ns", "end_ns")}
        message.data = {**message.data, **times_ns}
    return message


def _marking_gaps(messages: Iterator[Message]) -> Iterator[Message]:
    """Marks each microphone's first block, which does not continue the sound before it."""
    marked = set()
    for message in messages:
        if isinstance(message, Audio) and message.topic not in marked:
            marked.add(message.topic)
            message.meta["gap"] = True
        yield message
