"""A rule, which makes one alarm of each visit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fusenode.events.rules import alarm
from fusenode.events.rules.alarm import Alarm
from fusenode.events.rules.conditions import Condition
from fusewire import Message

_DROPOUT_NS = 500_000_000  # A detector may miss an object for this long while `for_s` counts.
_JUMP_BACK_NS = 5_000_000_000


@dataclass
class _Visit:
    """A time in which all the conditions hold, apart from short breaks."""

    start_ns: int
    held_until_ns: int
    noticed_ns: int  # the `now_ns` at which they last held
    balance: int = 0  # the observations in which they held, less those in which they did not


class Rule:
    """Raises an alarm once all `conditions` have held for `for_s`, in most observations.

    The alarm ends once they have not held for `cooldown_s`. A return before that is the same visit.

    Attributes:
        alarm: The first revision of the alarm that is open, if any.
    """

    def __init__(
        self,
        name: str,
        conditions: Sequence[Condition],
        zone: str | None,
        for_s: float,
        cooldown_s: float,
    ) -> None:
        self.name, self._conditions, self._zone = name, conditions, zone
        self.inputs = [topic for condition in conditions for topic in condition.inputs]
        self._for_ns, self._cooldown_ns = round(for_s * 1e9), round(cooldown_s * 1e9)
        self.alarm: Alarm | None = None
        self._visit: _Visit | None = None
        self._stamps_ns: dict[str, int] = {}
        self._last_start_ms: int | None = None

    def status(self, now_ns: int) -> dict[str, Any]:
        reason = self._blindness(now_ns)
        quiet_state = "blind" if reason else "pending" if self._visit else "clear"
        return {
            "state": "alarm" if self.alarm else quiet_state,
            "reason": reason,
            "zone": self._zone,
            "alarm": self.alarm and self.alarm["id"],
        }

    def update(self, message: Message, now_ns: int) -> Iterator[Alarm]:
        """Takes any message, and yields the revisions of alarms that follow from it."""
        yield from self.poll(now_ns)
        if not sum(condition.observe(message, now_ns) for condition in self._conditions):
            return
        if message.stamp_ns < self._stamps_ns.get(message.topic, 0) - _JUMP_BACK_NS:
            yield from self.stop()
        self._stamps_ns[message.topic] = message.stamp_ns
        evidence = [each for c in self._conditions if (each := c.evidence(now_ns))]
        if len(evidence) == len(self._conditions):
            yield from self._continue_visit(evidence, now_ns)
        elif self._visit:
            self._visit.balance -= 1
            yield from self.poll(now_ns)

    def poll(self, now_ns: int) -> Iterator[Alarm]:
        """Ends the visit if a condition has not held for long enough."""
        if not (visit := self._visit):
            return
        absences_ns = [
            now_ns - visit.noticed_ns if c.is_silent(now_ns) else c.stamp_ns - visit.held_until_ns
            for c in self._conditions
            if not c.evidence(now_ns)
        ]
        if absences_ns and max(absences_ns) >= (self._cooldown_ns if self.alarm else _DROPOUT_NS):
            yield from self.stop("blind" if self._blindness(now_ns) else "clear")

    def stop(self, how: str = "stopped") -> Iterator[Alarm]:
        """Ends the visit at once."""
        visit, opened, self._visit, self.alarm = self._visit, self.alarm, None, None
        if visit and opened:
            yield alarm.ended(opened, how, visit.held_until_ns)

    def _continue_visit(self, evidence: list[dict[str, Any]], now_ns: int) -> Iterator[Alarm]:
        if not self._visit:
            start_ns = max(condition.start_ns() for condition in self._conditions)
            if start_ns // 10**6 == self._last_start_ms:  # The id would be the same.
                start_ns += 10**6
            self._visit = _Visit(start_ns, start_ns, now_ns)
        visit = self._visit
        # Streams arrive with different delays, and only the slowest shows how long all have held.
        observed_ns = min(condition.stamp_ns for condition in self._conditions)
        visit.held_until_ns, visit.noticed_ns = max(visit.held_until_ns, observed_ns), now_ns
        visit.balance += 1
        has_lasted = visit.held_until_ns - visit.start_ns >= self._for_ns and visit.balance > 0
        if has_lasted and not self.alarm:
            self._last_start_ms = visit.start_ns // 10**6
            times_ns = visit.start_ns, visit.held_until_ns
            self.alarm = alarm.raised(self.name, self._zone, *times_ns, evidence)
            yield self.alarm

    def _blindness(self, now_ns: int) -> str | None:
        return next(filter(None, (c.blindness(now_ns) for c in self._conditions)), None)
