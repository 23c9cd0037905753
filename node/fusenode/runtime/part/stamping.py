"""Corrects a source's stamps when its clock jumps.

A stamp in the future need not be a jump. A source may schedule a message by stamping it ahead, as
a file or a simulation does, and the node then waits for that time.
"""

import copy
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import partial

from fusenode.core.parts import Clock
from fusenode.sync.cadence import Cadence
from fusenode.sync.clock_jumps import OTHER_CLOCK_NS, ClockJumps
from fusewire import Audio, Image, Message, Packet
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

_EARLY_NS = 5_000_000
_AHEAD_NS = 250_000_000
_LONGEST_SENSOR_DELAY_NS = 1_000_000_000
_LONGEST_PAUSE_NS = 300_000_000_000  # that a source may schedule, unless its period is longer
_PAUSE_PERIODS = 3
_LIVE_AFTER_MESSAGES = 3  # if none of these was stamped ahead, the source does not schedule
_MAX_PEEKED_MESSAGES = 8


class Stamping:
    """Iterates over a source's messages, with corrected stamps.

    A recording, which has a `duration_ns`, always schedules, and may start in the past.
    """

    def __init__(
        self, messages: Iterator[Message], clock: Clock, duration_ns: int | None, *, is_late: bool
    ) -> None:
        """`is_late` says that the node had been running for a while when the source started."""
        self.jumps = ClockJumps(ahead_ns=_AHEAD_NS)
        self._messages, self._clock, self._is_late = messages, clock, is_late
        self._is_live = duration_ns is None
        self._stamps_ahead = not self._is_live
        self._longest_pause_ns = max(duration_ns or 0, _LONGEST_PAUSE_NS)
        self._peeked: deque[Message] = deque()
        self._counts: Counter[str] = Counter()
        self._cadences: defaultdict[str, Cadence] = defaultdict(Cadence)
        self._delay_ns = 0
        self._waits = LogThrottle()

    def __iter__(self) -> Iterator[Message]:
        while taken := self._peeked.popleft() if self._peeked else next(self._messages, None):
            message = copy.copy(taken)  # the source may send its own object again
            now_ns, stated_ns = self._clock.now_ns(), int(message.stamp_ns)
            if not self._counts:
                self._note_first(stated_ns, now_ns)
            message.stamp_ns = stated_ns + self._delay_ns
            is_stream = isinstance(message, Audio | Image | Packet)
            correct = self._stream_stamp if is_stream else self._event_stamp
            message.stamp_ns = correct(message, now_ns)
            self._counts[message.topic] += 1
            self._cadences[message.topic].add(message.stamp_ns)
            wait_ns = message.stamp_ns - self._clock.now_ns()
            self._stamps_ahead |= wait_ns > _EARLY_NS and message.stamp_ns == stated_ns
            if self._is_live and wait_ns > OTHER_CLOCK_NS and self._waits.should_log():
                log.info("%s: waiting %.0f s for its next stamp", message.topic, wait_ns / 1e9)
            yield message

    def _note_first(self, stamp_ns: int, now_ns: int) -> None:
        """Delays a restarted source that counts from the node's start, as its stamps are past."""
        since_start_ns = stamp_ns - self._clock.start_ns
        self._stamps_ahead |= since_start_ns == 0
        age_ns = now_ns - stamp_ns
        counts_from_start = 0 <= since_start_ns < age_ns and age_ns > _LONGEST_SENSOR_DELAY_NS
        if self._is_live and self._is_late and counts_from_start:
            self._delay_ns, self._stamps_ahead = now_ns - self._clock.start_ns, True

    def _stream_stamp(self, message: Message, now_ns: int) -> int:
        topic, stamp_ns = message.topic, message.stamp_ns
        is_scheduled = partial(self._is_scheduled, message, now_ns)
        if not self.jumps.knows(topic):
            # A source that counts from the start may be slow to give its first message.
            is_recent = stamp_ns > now_ns - OTHER_CLOCK_NS or self._stamps_ahead
            is_old = stamp_ns < self._clock.start_ns - OTHER_CLOCK_NS or not is_recent
            if (self._is_live and is_old) or not is_scheduled(stamp_ns):
                return self.jumps.start_at(topic, stamp_ns, now_ns)
        return self.jumps.correct(topic, stamp_ns, now_ns, is_scheduled)

    def _event_stamp(self, message: Message, now_ns: int) -> int:
        """Events may be rare, out of order or about the past, so only absurd stamps are changed."""
        is_unix_time = now_ns // 2 < message.stamp_ns < 2 * now_ns
        is_ahead = message.stamp_ns > now_ns + self._longest_pause_ns
        if is_unix_time and (not is_ahead or self._may_schedule(message.topic)):
            return message.stamp_ns
        self.jumps.report(message.topic, "a stamp is not on the node's clock")
        return now_ns

    def _may_schedule(self, topic: str) -> bool:
        return self._stamps_ahead or self._counts[topic] < _LIVE_AFTER_MESSAGES

    def _is_scheduled(self, message: Message, now_ns: int, stamp_ns: int) -> bool:
        """Whether the node should wait for this stamp. The topic's next one helps to decide."""
        wait_ns = stamp_ns - now_ns
        if wait_ns <= _AHEAD_NS:
            return True
        if not self._may_schedule(message.topic):
            return False
        period_ns = self._cadences[message.topic].period_ns or 0
        if following := self._peek(message):
            period_ns = int(following.stamp_ns) + self._delay_ns - message.stamp_ns
        return period_ns >= 0 and wait_ns <= max(self._longest_pause_ns, _PAUSE_PERIODS * period_ns)

    def _peek(self, message: Message) -> Message | None:
        """Reads ahead to the topic's next message. It copies, as a source may reuse its arrays."""
        message.data = copy.deepcopy(message.data)
        while not (found := next((m for m in self._peeked if m.topic == message.topic), None)):
            if (
                len(self._peeked) == _MAX_PEEKED_MESSAGES
                or (following := next(self._messages, None)) is None
            ):
                break
            self._peeked.append(copy.deepcopy(following))
        return found
