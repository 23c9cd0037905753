"""The part `rules`, which publishes rules/alarm and rules/status."""

import logging
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import THIS_RUN, Worker
from fusenode.events.delivery.dispatcher import Dispatcher
from fusenode.events.rules.alarm import Alarm, ended
from fusenode.events.rules.conditions import CONDITIONS, SILENCE_NS, Context
from fusenode.events.rules.part_health import PartHealth
from fusenode.events.rules.rule import Rule
from fusenode.events.rules.settings import ConditionSettings
from fusenode.events.zones.layout import ZoneLayout
from fusenode.events.zones.outline import Points
from fusenode.events.zones.scene import Scene
from fusewire import Event, Health, Hypothesis, Message, State, topics

log = logging.getLogger(__name__)

_STATUS_PERIOD_NS = 1_000_000_000
_START_NS = 10_000_000_000  # Every rule is blind at first, which is not worth a warning.


class RulesWorker(Worker):
    """Applies the rules. An alarm is queued on disk for its receivers before it is published.

    Args:
        zones: The launch file's zones.
        rules: For each rule, the arguments of `Rule`, with `ConditionSettings` as plain maps.
        scene: The arguments of `Scene`.
        health: The topic of the health reports to judge.
        rerun: The recognisers that run again on a recording.
        edits_file: Where a live node keeps the edits of zones.
        edits: The edits that were in force at the start of a recording.
        delivery: The arguments of `Dispatcher`, in a live node.
        further_inputs: In a replay, its clock. When a live run is repeated, all that it read.
        background: True if it only waits for zones from the page, and so must hold nothing up.
    """

    sheds = False

    def __init__(
        self,
        zones: Mapping[str, Points],
        rules: Mapping[str, Mapping[str, Any]],
        scene: Mapping[str, Any],
        health: str = topics.HEALTH,
        rerun: Collection[str] = (),
        edits_file: str | None = None,
        edits: Mapping[str, Points] | None = None,
        delivery: Mapping[str, Any] | None = None,
        further_inputs: Iterable[str] = (),
        background: bool = False,
    ) -> None:
        self.background = background
        self._layout = ZoneLayout(zones, edits_file)
        self._layout.warn_of_edits()
        self._layout.forget_outdated_edits()
        self._layout.edits |= edits or {}
        self._scene, self._health = Scene(self._layout, **scene), PartHealth(rerun)
        self._health_topic, self._thermal = health, scene.get("thermal")
        self._rules = [self._make_rule(name, **rule) for name, rule in rules.items()]
        self._dispatcher = Dispatcher(list(rules), list(zones), **delivery) if delivery else None
        self._left_open = self._dispatcher.left_open if self._dispatcher else []
        read = [*self._scene.inputs, *(topic for rule in self._rules for topic in rule.inputs)]
        read += self._dispatcher.inputs if self._dispatcher else ()
        self.inputs = list(dict.fromkeys([topics.ZONE_EDIT, health, *read, *further_inputs]))
        self.outputs = {topics.ALARM: Hypothesis, topics.RULES: State}
        self._replay_ns: int | None = None
        self._thermal_seen_ns = self._status_due_ns = 0
        self._warn_from_ns: int | None = None
        self._edit: dict[str, Any] | None = None
        self._published: object = None
        self._blind: set[str] = set()
        self._warned_of: set[str] = set()

    @property
    def fault(self) -> str | None:  # type: ignore[override]
        return (self._dispatcher and self._dispatcher.fault) or ("blind" if self._blind else None)

    def status(self) -> dict[str, Any]:
        delivery = {"delivery": self._dispatcher.status()} if self._dispatcher else {}
        return {"blind": sorted(self._blind), **delivery}

    def learned(self) -> dict[str, Any] | None:
        """Without a queue on disk, this lets a restarted part end the alarms that it left open."""
        if self._dispatcher or not self._rules:
            return None
        return {THIS_RUN: [alarm for rule in self._rules for alarm in rule.alarms]}

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._left_open = list(learned[THIS_RUN])

    def update(self, message: Message, now_ns: int) -> list[Message]:
        if message.topic == topics.CLOCK:
            self._replay_ns = message.stamp_ns
            return []
        time_ns = self._replay_ns or now_ns
        alarms = list[Alarm]()
        try:
            self._take_note(message, time_ns)
            for rule in self._rules:
                if message.topic in rule.inputs:
                    alarms += rule.update(message, time_ns)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            if not alarms:  # Another program may publish anything.
                raise InputError(
                    f"cannot use a message of {message.topic} ({error!r:.80}); "
                    "give it the keys and the header that a built-in part gives"
                ) from None
        return self._publish(alarms, now_ns) if alarms else []

    def poll(self, now_ns: int) -> list[Message]:
        alarms = [ended(alarm, "stopped") for alarm in self._left_open]
        self._left_open = []
        alarms += (alarm for rule in self._rules for alarm in rule.poll(self._replay_ns or now_ns))
        return self._publish(alarms, now_ns)

    def finish(self) -> Iterable[Message]:
        alarms = [alarm for rule in self._rules for alarm in rule.stop()]
        self._announce(alarms, None)
        yield from map(_as_message, alarms)
        if self._dispatcher:
            self._dispatcher.close()

    def _make_rule(
        self,
        name: str,
        conditions: Iterable[Mapping[str, Any]],
        zone: str | None,
        min_score: float,
        **keys: Any,
    ) -> Rule:
        context = Context(self._scene, self._health, zone, min_score)
        made = [CONDITIONS[each["key"]](ConditionSettings(**each), context) for each in conditions]
        for doubt in filter(None, (each.settings.doubt for each in made)):
            log.warning("nothing may trigger the rule %r: %s", name, doubt)
        return Rule(name, made, zone, **keys)

    def _take_note(self, message: Message, time_ns: int) -> None:
        if isinstance(message, Health) and message.topic == self._health_topic:
            self._health.update(message)
        elif isinstance(message, Event) and message.topic == topics.ZONE_EDIT:
            self._edit_zone(message.data)
        else:
            self._scene.update(message)
            if message.topic == self._thermal:
                self._thermal_seen_ns = time_ns
            if self._dispatcher:
                self._dispatcher.see(message)

    def _edit_zone(self, request: Mapping[str, Any]) -> None:
        self._edit = {"request": request.get("request"), "error": None}
        try:
            self._layout.edit(request.get("zone"), request.get("points", ()))
        except InputError as error:
            self._edit["error"] = str(error)
            log.warning("a zone's edit failed: %s", error)
        else:
            name = request["zone"]
            log.info("the zone %r is now %s", name, self._layout.zones.get(name, "removed"))
        self._status_due_ns = 0

    def _publish(self, alarms: list[Alarm], now_ns: int) -> list[Message]:
        time_ns = self._replay_ns or now_ns
        rules = {rule.name: rule.status(time_ns) for rule in self._rules}
        if not alarms and rules == self._published and now_ns < self._status_due_ns:
            return []
        self._published, self._status_due_ns = rules, now_ns + _STATUS_PERIOD_NS
        status = {"rules": rules, "zones": self._zones_status(time_ns), "edit": self._edit}
        self._announce(alarms, status)
        self._note_blindness(rules, now_ns)
        return [*map(_as_message, alarms), State(topics.RULES, status, time_ns)]

    def _announce(self, alarms: list[Alarm], status: Mapping[str, Any] | None) -> None:
        if self._dispatcher:
            self._dispatcher.send(alarms, status)
        for alarm in alarms:
            if alarm["final"]:
                length_s = (alarm["end_ns"] - alarm["start_ns"]) / 1e9
                log.info("%s ended after %.1f s: %s", alarm["id"], length_s, alarm["ended"])
            else:
                log.info("alarm %s: %s", alarm["id"], alarm["text"])

    def _zones_status(self, time_ns: int) -> dict[str, Any]:
        is_fresh = time_ns - self._thermal_seen_ns < SILENCE_NS
        return {
            name: {
                "points": points,
                "edited": name in self._layout.edits,
                "celsius": self._scene.celsius(name) if is_fresh else None,
            }
            for name, points in self._layout.zones.items()
        }

    def _note_blindness(self, rules: Mapping[str, Mapping[str, Any]], now_ns: int) -> None:
        self._blind = {name for name, rule in rules.items() if rule["reason"]}
        self._warn_from_ns = self._warn_from_ns or now_ns + _START_NS
        if now_ns >= self._warn_from_ns:
            for name in sorted(self._blind - self._warned_of):
                log.warning("the rule %r is blind: %s", name, rules[name]["reason"])
            for name in sorted(self._warned_of - self._blind):
                log.info("the rule %r is no longer blind", name)
            self._warned_of = self._blind


def _as_message(alarm: Alarm) -> Hypothesis:
    return Hypothesis(topics.ALARM, alarm, alarm["end_ns"])
