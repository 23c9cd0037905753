"""The conditions of a rule. Each holds, does not hold, or cannot be judged.

Durations are measured with the messages' stamps. Only silence is measured with `now_ns`, which is
the node's time, or the recording's.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from fusenode.events.rules.part_health import PartHealth
from fusenode.events.rules.settings import INTENT_HOLDS_S, ConditionSettings
from fusenode.events.rules.visits import Box
from fusenode.events.zones.scene import Scene
from fusenode.sync.cadence import Cadence
from fusewire import Audio, Health, Hypothesis, Image, Message

Evidence = dict[str, Any]

SILENCE_NS = 3_000_000_000  # or three periods of a slower stream


@dataclass(frozen=True)
class Context:
    """What the conditions of one rule share."""

    scene: Scene
    health: PartHealth
    zone: str | None = None
    min_score: float = 0.0


class Condition:
    """Keeps the newest evidence of each of its topics.

    Attributes:
        stamp_ns: The stamp up to which it has been observed.
    """

    def __init__(self, settings: ConditionSettings, context: Context) -> None:
        self.settings, self._context = settings, context
        self.inputs = list(settings.topics)
        self.stamp_ns = 0
        self._steady = list(settings.topics)  # The silence of any of these is a fault.
        self._doubt = settings.doubt
        self._found: dict[str, Evidence | None] = {}
        self._silent_at_ns: dict[str, int] = {}
        self._cadences = {topic: Cadence() for topic in settings.topics}

    def observe(self, message: Message, now_ns: int) -> bool:
        """Takes any message, and returns whether it says something about this condition."""
        if message.topic not in self.settings.topics or not self._is_observation(message):
            return False
        self._found[message.topic] = self._find(message)
        self._note_publisher()
        self.stamp_ns = message.stamp_ns
        (cadence := self._cadences[message.topic]).add(now_ns)
        self._silent_at_ns[message.topic] = now_ns + max(SILENCE_NS, cadence.stall_ns)
        return True

    def evidence(self, now_ns: int) -> Evidence | None:
        """What shows that it holds, or None."""
        fresh = (each for topic, each in self._found.items() if now_ns < self._silent_at_ns[topic])
        return next(filter(None, fresh), None)

    def start_ns(self) -> int:
        """When what has just been observed began."""
        return self.stamp_ns

    def is_silent(self, now_ns: int) -> bool:
        return now_ns >= max(self._silent_at_ns.values(), default=now_ns)

    def blindness(self, now_ns: int) -> str | None:
        """Why it might hold without being noticed, or None."""
        health = self._context.health
        for name, topic in self.settings.sensors.items():
            if fault := health.sensor_fault(name, topic):
                return f"the sensor {name} is out of order ({fault})"
        for name in self.settings.parts:
            if state := health.recognizer_fault(name):
                return f"the recogniser {name} is out of order ({state})"
        if self._doubt and not self._has_been_taught():
            return self._doubt
        silent = [topic for topic in self._steady if now_ns >= self._silent_at_ns.get(topic, 0)]
        return f"nothing comes on {' or '.join(silent)}" if silent else None

    def _has_been_taught(self) -> bool:
        parts, health = self.settings.parts, self._context.health
        known = {label.casefold() for name in parts for label in health.labels(name)}
        return bool(known) and known.issuperset(map(str.casefold, self.settings.wanted))

    def _is_observation(self, message: Message) -> bool:
        raise NotImplementedError

    def _find(self, message: Message) -> Evidence | None:
        raise NotImplementedError

    def _evidence_from(self, message: Message, keys: Mapping[str, Any]) -> Evidence:
        origin = {"topic": message.topic, "stamp_ns": message.stamp_ns}
        return {"condition": self.settings.key, **origin, **keys}

    def _note_publisher(self) -> None:
        if not self.settings.parts:  # The doubt was whether anything publishes the topic.
            self._doubt = None

    def _is_wanted(self, name: object, score: float = 1.0) -> bool:
        wanted = map(str.casefold, self.settings.wanted)
        is_named = isinstance(name, str) and name.casefold() in wanted
        return is_named and score >= self._context.min_score


class ObjectSeen(Condition):
    def __init__(self, settings: ConditionSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._inside: dict[str, dict[Hashable, Evidence]] = {}  # by topic and track
        self._visible: dict[str, dict[Hashable, Box | None]] = {}

    def tracks(self, now_ns: int) -> tuple[dict[Hashable, Evidence], dict[Hashable, Box | None]]:
        """Returns the evidence of each track in the zone, and the box of each in the picture.

        They are one recogniser's, since two may report the same object.
        """
        evidence = self.evidence(now_ns)
        topic = evidence["topic"] if evidence else next(iter(self._visible), "")
        inside = self._inside[topic] if evidence else {}
        return inside, self._visible.get(topic, {})

    def _is_observation(self, message: Message) -> bool:
        return isinstance(message, Hypothesis) and "objects" in message.data

    def _find(self, message: Message) -> Evidence | None:
        inside: dict[Hashable, Evidence] = {}
        visible: dict[Hashable, Box | None] = {}
        for each in sorted(message.data["objects"], key=lambda each: -each["score"]):
            if self._is_wanted(each["label"], each["score"]):
                visible.setdefault(track := (message.topic, each.get("track")), each.get("box"))
                if self._is_in_zone(each, message):
                    keys = {key: each.get(key) for key in ("label", "score", "track", "box")}
                    keys["size"] = message.meta.get("size")
                    inside.setdefault(track, self._evidence_from(message, keys))
        self._inside[message.topic], self._visible[message.topic] = inside, visible
        return next(iter(inside.values()), None)

    def _is_in_zone(self, found: Mapping[str, Any], message: Message) -> bool:
        if not (zone := self._context.zone):
            return True
        (width, height), imager = message.meta["size"], self.settings.topics[message.topic]
        return self._context.scene.stands_in(zone, found["box"], (width, height), imager)


class TemperatureLimit(Condition):
    """Compares the zone's hottest pixel with `above_celsius`, or its coldest with the other."""

    _lacks_readings = False

    def blindness(self, now_ns: int) -> str | None:
        missing = "the thermal picture has no temperatures there" if self._lacks_readings else None
        return super().blindness(now_ns) or missing

    def _is_observation(self, message: Message) -> bool:
        return isinstance(message, Image)

    def _find(self, message: Message) -> Evidence | None:
        measured, limit = self._context.scene.celsius(self._context.zone), self.settings.wanted
        self._lacks_readings = measured is None
        if measured is None:
            return None
        is_upper = self.settings.key == "above_celsius"
        celsius = measured["max" if is_upper else "min"]
        is_beyond = celsius > limit if is_upper else celsius < limit
        keys = {"celsius": celsius, "limit_celsius": limit}
        return self._evidence_from(message, keys) if is_beyond else None


class ActivitySeen(Condition):
    def _is_observation(self, message: Message) -> bool:
        if not (isinstance(message, Hypothesis) and "label" in message.data):
            return False
        # A final revision sets the end of a segment back, and says nothing about the present.
        return not (message.data["final"] and message.stamp_ns < self.stamp_ns)

    def _find(self, message: Message) -> Evidence | None:
        label, score = message.data["label"], message.data["confidence"]
        is_wanted = self._is_wanted(label, score)
        return self._evidence_from(message, {"label": label, "score": score}) if is_wanted else None


class IntentHeard(Condition):
    """A speech recogniser publishes nothing in a quiet room, so the sound itself is followed."""

    def __init__(self, settings: ConditionSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._microphones = list(settings.sensors.values())
        self.inputs += self._microphones
        self._steady = self._microphones or self._steady
        self._heard: Evidence | None = None
        self._began_ns = self._holds_until_ns = 0

    def observe(self, message: Message, now_ns: int) -> bool:
        if isinstance(message, Hypothesis) and message.topic in self.settings.topics:
            self._note_publisher()
            if heard := self._find(message):
                self._heard, self._began_ns = heard, message.data["start_ns"]
                self._holds_until_ns = now_ns + INTENT_HOLDS_S * 10**9
            self.stamp_ns = max(self.stamp_ns, message.stamp_ns)
        elif isinstance(message, Audio) and message.topic in self._microphones:
            self.stamp_ns = message.stamp_ns
        else:
            return False
        self._silent_at_ns[message.topic] = now_ns + SILENCE_NS
        return True

    def evidence(self, now_ns: int) -> Evidence | None:
        return self._heard if now_ns < self._holds_until_ns else None

    def start_ns(self) -> int:
        return self._began_ns

    def blindness(self, now_ns: int) -> str | None:
        for name in filter(self._context.health.is_on_another_host, self.settings.parts):
            return f"the health of {name} is unknown on this host; run `rules` on the same one"
        return super().blindness(now_ns)

    def _find(self, message: Message) -> Evidence | None:
        data = message.data
        if not (data["final"] and self._is_wanted(data.get("intent"), data["confidence"])):
            return None
        said = {key: data.get(key) for key in ("intent", "text", "slots")}
        return self._evidence_from(message, said | {"score": data["confidence"]})


class PartUnwell(Condition):
    def blindness(self, now_ns: int) -> str | None:
        if self.is_silent(now_ns):
            return "no health reports come"
        absent = [name for name in self.settings.wanted if name not in self._context.health]
        return f"the node has no part {absent[0]}" if absent else None

    def _is_observation(self, message: Message) -> bool:
        return isinstance(message, Health)

    def _find(self, message: Message) -> Evidence | None:
        for name in self.settings.wanted:
            if state := self._context.health.unwell(name):
                return self._evidence_from(message, {"part": name, "state": state})
        return None


CONDITIONS: dict[str, type[Condition]] = {
    "object": ObjectSeen,
    "above_celsius": TemperatureLimit,
    "below_celsius": TemperatureLimit,
    "activity": ActivitySeen,
    "intent": IntentHeard,
    "unwell": PartUnwell,
}
