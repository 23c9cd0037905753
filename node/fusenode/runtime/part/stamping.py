"""Tells a source whose clock has jumped from one that schedules its messages ahead."""

import copy
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import partial

from fusenode.core.parts import Clock
from fusenode.sync.cadence import Cadence
from fusenode.sync.clock_jumps import OTHER_CLOCK_NS, ClockJumps
from fusewire import Audio, Image, Message, Packet
from fusewire.tally import Tally

log = logging.getLogger(__name__)

_EARLY_NS = 5_000_000
_AHEAD_NS = 250_000_000
_LONGEST_PAUSE_NS = 300_000_000_000  # that a source may schedule in a quick stream
_PAUSE_PERIODS = 3
_HABIT = 3  # after this many messages that were not early, a source is known not to schedule
_PEEKED = 8  # messages


class Stamping:
    """Iterates over a source's messages, with sensible stamps.

    A recording, which has a `duration_ns`, is on schedule by nature and may start in the past.
    """

    def __init__(
        self, messages: Iterator[Message], clock: Clock, duration_ns: int | None, *, is_late: bool
    ) -> None:
        """`is_late` says that the node had been running for a while when the source started."""
        self.jumps = ClockJumps(ahead_ns=_AHEAD_NS)
        self._messages, self._clock, self._is_late = messages, clock, is_late
        self._is_live = duration_ns is None
        self._schedules = not self._is_live
        self._longest_pause_ns = max(duration_ns or 0, _LONGEST_PAUSE_NS)
        self._peeked: deque[Message] = deque()
        self._counts: Counter[str] = Counter()
        self._cadences: defaultdict[str, Cadence] = defaultdict(Cadence)
        self._delay_ns = 0
        self._waits = Tally()

    def __iter__(self) -> Iterator[Message]:
        while taken := self._peeked.popleft() if self._peeked else next(self._messages, None):
            message = copy.copy(taken)  # the source may send its own object again
            now_ns, stated_ns = self._clock.now_ns(), int(message.stamp_ns)
            if not self._counts:
                self._note_first(stated_ns, now_ns)
            message.stamp_ns = stated_ns + self._delay_ns
            is_steady = isinstance(message, Audio | Image | Packet)
            message.stamp_ns = (self._of_stream if is_steady else self._of_event)(message, now_ns)
            self._counts[message.topic] += 1
            self._cadences[message.topic].add(message.stamp_ns)
            wait_ns = message.stamp_ns - self._clock.now_ns()
            self._schedules |= wait_ns > _EARLY_NS and message.stamp_ns == stated_ns
            if self._is_live and wait_ns > OTHER_CLOCK_NS and self._waits.is_news():
                log.info("%s: waiting %.0f s for its next stamp", message.topic, wait_ns / 1e9)
            yield message

    def _note_first(self, stamp_ns: int, now_ns: int) -> None:
        """A restarted source that counts from the node's start would send all of the past again."""
        since_start_ns = stamp_ns - self._clock.start_ns
        self._schedules |= since_start_ns == 0
        if self._is_live and self._is_late and 0 <= since_start_ns < now_ns - stamp_ns:
            self._delay_ns, self._schedules = now_ns - self._clock.start_ns, True

    def _of_stream(self, message: Message, now_ns: int) -> int:
        topic, stamp_ns = message.topic, message.stamp_ns
        is_scheduled = partial(self._is_scheduled, message, now_ns)
        if not self.jumps.knows(topic):
            # A source that counts from the start may be slow to give its first message.
            is_recent = stamp_ns > now_ns - OTHER_CLOCK_NS or self._schedules
            is_old = stamp_ns < self._clock.start_ns - OTHER_CLOCK_NS or not is_recent
            if (self._is_live and is_old) or not is_scheduled(stamp_ns):
                return self.jumps.start_at(topic, stamp_ns, now_ns)
        return self.jumps.correct(topic, stamp_ns, now_ns, is_scheduled)

    def _of_event(self, message: Message, now_ns: int) -> int:
        """Events may be rare, out of order or about the past, so only absurd stamps are changed."""
        is_unix_time = now_ns // 2 < message.stamp_ns < 2 * now_ns
        is_ahead = message.stamp_ns > now_ns + self._longest_pause_ns
        if is_unix_time and (not is_ahead or self._may_schedule(message.topic)):
            return message.stamp_ns
        self.jumps.report(message.topic, "a stamp is not on the node's clock")
        return now_ns

    def _may_schedule(self, topic: str) -> bool:
        return self._schedules or self._counts[topic] < _HABIT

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
        """The source may reuse its arrays, so what is held meanwhile is copied."""
        message.data = copy.deepcopy(message.data)
        while not (found := next((m for m in self._peeked if m.topic == message.topic), None)):
            if len(self._peeked) == _PEEKED or (following := next(self._messages, None)) is None:
                break
            self._peeked.append(copy.deepcopy(following))
        return found
