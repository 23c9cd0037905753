"""Selects the messages around events, by their stamps. It uses no socket, thread or clock.

Topics and events arrive with different delays. So the order of arrival decides only when a clip's
file can be closed, and never which messages belong in it.
"""

import copy
import logging
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from fusenode.recording.pre_roll import PreRoll
from fusewire import Hypothesis, Message, Packet, topics
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

# A clip is closed when no message has arrived for it for _QUIET_NS. If pictures or sound have not
# reached its end yet, a timeout applies instead, which is shorter if another clip waits in memory.
_QUIET_NS = 2_000_000_000
_TIMEOUT_NS, _TIMEOUT_IF_QUEUED_NS = 120_000_000_000, 10_000_000_000
_REMEMBERED_CLIPS = 1000


@dataclass
class _Clip:
    start_ns: int
    end_ns: int
    is_remainder: bool = False  # it holds messages that arrived after their clip was closed
    last_arrival_ns: int = 0
    topics: set[str] = field(default_factory=set)
    waiting: deque[Message] = field(default_factory=deque)


class ClipCutter:
    """Makes a clip from `pre_roll_s` before each event to `post_roll_s` after it.

    Every message on a topic in `triggers` is an event, except that a hypothesis starts a clip only
    when it is final and was not withdrawn, and an alarm's clip spans the whole alarm. The methods
    yield the messages to write, one clip after the other, with None at the end of each clip.
    """

    def __init__(self, triggers: Collection[str], pre_roll_s: float, post_roll_s: float) -> None:
        self._triggers = triggers
        self._pre_roll_ns, self._post_roll_ns = round(pre_roll_s * 1e9), round(post_roll_s * 1e9)
        self._pre_roll = PreRoll(self._pre_roll_ns)
        self._clips: deque[_Clip] = deque()
        self._ended: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED_CLIPS)
        self._ended_until_ns = -1
        self._streams_ns: dict[str, int] = {}  # the latest stamp of each picture or sound topic
        self._truncations = LogThrottle()
        self._open_alarms: set[str] = set()
        self._now_ns = 0

    def add(self, message: Message, now_ns: int) -> Iterator[Message | None]:
        """Takes a message that arrived at `now_ns`, and yields what can be written now."""
        self._now_ns = now_ns
        is_alarm = message.topic == topics.ALARM and isinstance(message, Hypothesis)
        if is_alarm and topics.ALARM in self._triggers:
            self._follow_alarm(message)
        elif self._open_alarms and message.array_bytes and self._clips:
            self._cover(min(message.stamp_ns, self._clips[-1].end_ns), message.stamp_ns)
        if not is_alarm and self._is_event(message):
            self._cover(message.stamp_ns - self._pre_roll_ns, message.stamp_ns + self._post_roll_ns)
        for clip in self._clips_at(message.stamp_ns):
            self._append(clip, [message])
        self._pre_roll.add(message)
        if message.array_bytes:
            self._streams_ns[message.topic] = message.stamp_ns
        return self.poll(now_ns)

    def poll(self, now_ns: int) -> Iterator[Message | None]:
        """Yields what can be written at `now_ns`, and closes the clips that are complete."""
        while self._clips:
            clip = self._clips[0]
            while clip.waiting:
                yield clip.waiting.popleft()
            if now_ns - clip.last_arrival_ns < self._timeout_ns(clip):
                return
            self._clips.popleft()
            self._ended.append((clip.start_ns, clip.end_ns))
            self._ended_until_ns = max(self._ended_until_ns, clip.end_ns)
            yield None

    def finish(self) -> Iterator[Message | None]:
        """Yields all that remains, and closes every clip."""
        return self.poll(self._now_ns + _TIMEOUT_NS)

    def _follow_alarm(self, alarm: Message) -> None:
        """An alarm's clip lasts from its start to its end, however long that is."""
        from_ns = (
            alarm.stamp_ns if alarm.data["id"] in self._open_alarms else alarm.data["start_ns"]
        )
        self._cover(from_ns - self._pre_roll_ns, alarm.stamp_ns + self._post_roll_ns)
        if alarm.data["final"]:
            self._open_alarms.discard(alarm.data["id"])
        else:
            self._open_alarms.add(alarm.data["id"])

    def _is_event(self, message: Message) -> bool:
        if message.topic in self._triggers and isinstance(message, Hypothesis):
            return bool(message.data["final"] and message.data["confidence"] > 0)
        return message.topic in self._triggers

    def _timeout_ns(self, clip: _Clip) -> int:
        if min(self._streams_ns.values(), default=-1) > clip.end_ns:
            return _QUIET_NS
        return _TIMEOUT_IF_QUEUED_NS if len(self._clips) > 1 else _TIMEOUT_NS

    def _cover(self, start_ns: int, end_ns: int) -> None:
        """Extends an open clip to cover the interval, or else starts a new clip."""
        for clip in self._clips:
            if clip.start_ns <= start_ns <= clip.end_ns and not clip.is_remainder:
                start_ns, clip.end_ns = clip.end_ns + 1, max(clip.end_ns, end_ns)
                break
        else:
            self._clips.append(clip := _Clip(start_ns, end_ns))
        if start_ns <= end_ns:
            self._append(clip, self._from_pre_roll(start_ns, end_ns))

    def _from_pre_roll(self, start_ns: int, end_ns: int) -> Iterator[Message]:
        cut = {topic for topic, ns in self._pre_roll.forgotten_ns.items() if ns >= start_ns}
        if cut and self._truncations.should_log():
            log.warning(
                "a clip lacks its first %s, as memory does not reach back so far; "
                "shorten the pre-roll, or set compression",
                " and ".join(sorted(cut)),
            )
        for message in self._pre_roll.between(start_ns, end_ns):
            if message.topic in cut:
                cut.remove(message.topic)
                if not isinstance(message, Packet) or message.key:  # a gap would void its lead-in
                    message = copy.copy(message)
                    message.missed += 1
            yield message

    def _clips_at(self, stamp_ns: int) -> list[_Clip]:
        clips = [clip for clip in self._clips if clip.start_ns <= stamp_ns <= clip.end_ns]
        if not clips and stamp_ns <= self._ended_until_ns:
            for start_ns, end_ns in reversed(self._ended):
                if start_ns <= stamp_ns <= end_ns:
                    self._clips.append(_Clip(start_ns, end_ns, is_remainder=True))
                    return [self._clips[-1]]
        return clips

    def _append(self, clip: _Clip, messages: Iterable[Message]) -> None:
        clip.last_arrival_ns = self._now_ns
        for message in messages:
            if message.topic not in clip.topics:
                clip.topics.add(message.topic)
                clip.waiting.extend(self._pre_roll.lead_in_to(message))
            clip.waiting.append(message)
