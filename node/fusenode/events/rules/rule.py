"""A rule, which makes one alarm of each visit."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from fusenode.events.rules import alarm
from fusenode.events.rules.alarm import Alarm
from fusenode.events.rules.conditions import Condition, Evidence, ObjectSeen
from fusenode.events.rules.visits import MAX_VISITS, Visit, Visitors
from fusewire import Message

_DROPOUT_NS = 500_000_000  # A detector may miss an object for this long while `for_s` counts.
_FURTHER_VISITOR_NS = 500_000_000  # A detector may report one object twice for this long.
_JUMP_BACK_NS = 5_000_000_000


class Rule:
    """Raises an alarm once all `conditions` have held for `for_s`, in most observations.

    The alarm ends once they have not held for `cooldown_s`. A return before that is the same visit.
    With `per_object`, objects that are seen side by side have an alarm each.
    """

    def __init__(
        self,
        name: str,
        conditions: Sequence[Condition],
        zone: str | None,
        for_s: float,
        cooldown_s: float,
        per_object: bool,
    ) -> None:
        self.name, self._conditions, self._zone = name, conditions, zone
        self.inputs = [topic for condition in conditions for topic in condition.inputs]
        self._for_ns, self._cooldown_ns = round(for_s * 1e9), round(cooldown_s * 1e9)
        objects = (each for each in conditions if isinstance(each, ObjectSeen))
        self._objects = next(objects, None) if per_object else None
        self._visits: list[Visit] = []
        self._visitors = Visitors()
        self._stamps_ns: dict[str, int] = {}
        self._starts_ms: deque[int] = deque(maxlen=2 * MAX_VISITS)

    @property
    def alarms(self) -> list[Alarm]:
        """The first revisions of the alarms that are open."""
        return [visit.alarm for visit in self._visits if visit.alarm]

    def status(self, now_ns: int) -> dict[str, Any]:
        reason, ids = self._blindness(now_ns), [each["id"] for each in self.alarms]
        quiet_state = "blind" if reason else "pending" if self._visits else "clear"
        return {
            "state": "alarm" if ids else quiet_state,
            "reason": reason,
            "zone": self._zone,
            "alarms": ids,
        }

    def update(self, message: Message, now_ns: int) -> Iterator[Alarm]:
        """Takes any message, and yields the revisions of alarms that follow from it."""
        yield from self.poll(now_ns)
        if not sum(condition.observe(message, now_ns) for condition in self._conditions):
            return
        if message.stamp_ns < self._stamps_ns.get(message.topic, 0) - _JUMP_BACK_NS:
            yield from self.stop()
        self._stamps_ns[message.topic] = message.stamp_ns
        evidence = {c: each for c in self._conditions if (each := c.evidence(now_ns))}
        all_hold = len(evidence) == len(self._conditions)
        inside, visible = (
            self._objects.tracks(now_ns) if self._objects else ({None: {}}, {None: None})
        )
        for track in self._visitors.follow(self._visits, inside, visible):
            if all_hold:
                self._begin_visit(track, now_ns)
        for visit in self._visits:
            if all_hold and visit.is_present:
                own = {self._objects: inside[visit.track]} if self._objects else {}
                yield from self._continue(visit, list((evidence | own).values()), now_ns)
            else:
                visit.balance, visit.unbroken_from_ns = visit.balance - 1, None
        yield from self.poll(now_ns)

    def poll(self, now_ns: int) -> Iterator[Alarm]:
        """Ends the visits for which a condition has not held for long enough."""
        for visit in list(self._visits):
            absences_ns = [
                now_ns - visit.noticed_ns
                if c.is_silent(now_ns)
                else c.stamp_ns - visit.held_until_ns
                for c in self._conditions
                if not c.evidence(now_ns) or (c is self._objects and not visit.is_present)
            ]
            if max(absences_ns, default=-1) >= (self._cooldown_ns if visit.alarm else _DROPOUT_NS):
                yield from self._end(visit, "blind" if self._blindness(now_ns) else "clear")

    def stop(self) -> Iterator[Alarm]:
        """Ends all visits at once."""
        for visit in list(self._visits):
            yield from self._end(visit, "stopped")

    def _begin_visit(self, track: Hashable, now_ns: int) -> None:
        start_ns = max(condition.start_ns() for condition in self._conditions)
        for_ns = max(self._for_ns, _FURTHER_VISITOR_NS if self._visits else 0)
        self._visits.append(Visit(start_ns, start_ns, now_ns, for_ns, track))

    def _continue(self, visit: Visit, evidence: list[Evidence], now_ns: int) -> Iterator[Alarm]:
        # Streams arrive with different delays, and only the slowest shows how long all have held.
        observed_ns = min(condition.stamp_ns for condition in self._conditions)
        visit.held_until_ns, visit.noticed_ns = max(visit.held_until_ns, observed_ns), now_ns
        visit.balance += 1
        visit.unbroken_from_ns = visit.unbroken_from_ns or visit.held_until_ns
        if visit.has_lasted and not visit.alarm:
            while visit.start_ns // 10**6 in self._starts_ms:  # The id would be the same.
                visit.start_ns += 10**6
            self._starts_ms.append(visit.start_ns // 10**6)
            times_ns = visit.start_ns, max(visit.start_ns, visit.held_until_ns)
            visit.alarm = alarm.raised(self.name, self._zone, *times_ns, evidence)
            yield visit.alarm

    def _end(self, visit: Visit, how: str) -> Iterator[Alarm]:
        self._visits.remove(visit)
        if visit.alarm:
            yield alarm.ended(visit.alarm, how, visit.held_until_ns)

    def _blindness(self, now_ns: int) -> str | None:
        return next(filter(None, (c.blindness(now_ns) for c in self._conditions)), None)
