"""Finds the evidence for each condition of a rule, or the reason why there can be none."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusenode.core.description import hypothesis_topic, picture_of_boxes
from fusenode.core.errors import suggestion
from fusenode.core.models import model_settings
from fusenode.core.recognizers import BUILT_IN
from fusenode.core.sensors import USUAL_STREAMS, Stream
from fusenode.core.urls import is_url
from fusenode.events.rules.settings import INTENT_HOLDS_S, ConditionSettings
from fusenode.media.suffixes import VIDEO_OUTPUT_SUFFIXES
from fusenode.runtime.planning.alarm_tables import Rule
from fusenode.runtime.planning.launch import Rig
from fusenode.runtime.planning.routing import Routing
from fusenode.runtime.planning.tables import Thermal
from fusewire import topics

_KINDS = {"object": "objects", "activity": "activity", "intent": "speech"}


@dataclass(frozen=True)
class _Recognizer:
    name: str
    kind: str  # empty if it is unknown here
    inputs: Sequence[str] = ()  # topics
    labels: Sequence[str] | None = None  # None if they are unknown here

    def may_know(self, label: str) -> bool:
        return self.labels is None or label.casefold() in map(str.casefold, self.labels)


class RuleInputs:
    """`recorded` are a recording's recognisers, as on node/launch. `health` is a topic.

    Attributes:
        thermal: The fused thermal camera, or the usual one if fusion would take its pictures.
    """

    def __init__(
        self, rig: Rig, routing: Routing, recorded: Mapping[str, Any], health: str
    ) -> None:
        self._rig, self._routing, self._health = rig, routing, health
        imagers = [*routing.fused, *(s for s in routing.others if s.topic in routing.imagers)]
        self.thermal = next((stream for stream in imagers if stream.kind == "thermal"), None)
        self._recognizers = {
            name: _Recognizer(name, each["kind"], each["inputs"]) for name, each in recorded.items()
        }
        for each in routing.recognizers:
            kind, inputs = each.kind.name if each.kind else "", [s.topic for s in each.inputs]
            labels = _labels_of(kind, each.model) if rig.rules and kind in BUILT_IN else None
            labels = each.options.get("only") or labels
            self._recognizers[each.name] = _Recognizer(each.name, kind, inputs, labels)

    def of(self, rule: Rule) -> Iterator[ConditionSettings]:
        for key, wanted in rule.conditions.items():
            if key in _KINDS:
                yield self._from_recognizers(key, wanted, rule)
            elif key == "unwell":
                yield ConditionSettings(key, wanted, {self._health: ""})
            else:
                yield self._from_thermal(key, wanted)

    def _from_thermal(self, key: str, limit: float) -> ConditionSettings:
        stream, doubt = self.thermal or USUAL_STREAMS["thermal"], None
        if stream not in self._routing.streams:
            doubt = "no thermal camera is fused; add one"
        elif _shows_no_temperatures(self._rig.all_sensors.get(stream.name)):
            doubt = f"the video of {stream.name} has no temperatures; give its profile or scale"
        sensors = self._sensors_behind([stream.topic])
        return ConditionSettings(key, limit, {stream.topic: ""}, sensors, doubt=doubt)

    def _from_recognizers(self, key: str, wanted: list[str], rule: Rule) -> ConditionSettings:
        kind, doubt = _KINDS[key], None
        found = self._candidates(kind, rule.recognizers)
        placed = [each for each in found if not (key == "object" and rule.zone) or self._sees(each)]
        knowing = [each for each in placed if any(map(each.may_know, wanted))]
        unknown = [label for label in wanted if not any(each.may_know(label) for each in placed)]
        if not found:
            doubt = f"no recogniser of {kind} runs; add a model for {kind}"
        elif not placed:
            doubt = f"{found[0].name} reads a sensor that is not fused; fuse it, or remove 'zone'"
        elif unknown:
            labels = [label for each in placed for label in each.labels or ()]
            remedy = suggestion(unknown[0], labels) if labels else "teach it"
            doubt = f"no recogniser knows the {key} {unknown[0]!r}; {remedy}"
        elif key == "intent" and rule.for_s > INTENT_HOLDS_S:
            doubt = f"a command counts for only {INTENT_HOLDS_S} s; lower 'for_s'"
        # A plug-in or another program may publish the usual topic.
        chosen = (placed if unknown else knowing) or ([] if found else [_Recognizer(kind, kind)])
        read = [topic for each in chosen for topic in each.inputs or self._usual_inputs(kind)]
        if key == "intent":  # The lips only help.
            sound = [s.topic for s in self._routing.streams if s.kind == "microphone"]
            read = [topic for topic in read if topic in sound]
        return ConditionSettings(
            key,
            wanted,
            {hypothesis_topic(each.name): self._picture_of(each) for each in chosen},
            self._sensors_behind(read),
            [each.name for each in chosen if each.name in self._recognizers],
            doubt,
        )

    def _candidates(self, kind: str, names: Sequence[str] | None) -> list[_Recognizer]:
        """Those of this kind, or else those of a kind that is not built in or not known."""
        named = [self._recognizers.get(name, _Recognizer(name, "")) for name in names or ()]
        for pool in (named, self._recognizers.values()):
            others = [each for each in pool if not each.kind or each in named]
            found = [each for each in pool if each.kind == kind]
            if found := found or [each for each in others if each.kind not in BUILT_IN]:
                return found
        return []

    def _sees(self, recognizer: _Recognizer) -> bool:
        """Whether its boxes can be placed in the fused picture."""
        imagers = (topics.FUSED, *self._routing.imagers)
        return not self._routing.fused or self._picture_of(recognizer) in imagers

    def _picture_of(self, recognizer: _Recognizer) -> str:
        return picture_of_boxes(recognizer.inputs, self._routing.imagers[:1])

    def _usual_inputs(self, kind: str) -> list[str]:
        sound = [stream.topic for stream in self._routing.streams if stream.kind == "microphone"]
        return sound[:1] if kind == "speech" else [topics.FUSED]

    def _sensors_behind(self, read: Sequence[str]) -> dict[str, str]:
        fused: Sequence[Stream] = self._routing.fused if topics.FUSED in read else ()
        return {s.name: s.topic for s in self._routing.streams if s.topic in read or s in fused}


def _labels_of(kind: str, model: str | None) -> list[str]:
    """Reads only the manifest, since the supervisor must not import a recogniser."""
    settings = model_settings(model) if model else {}
    if kind == "speech":
        return re.findall(r"public\s*<\s*([^>]*?)\s*>", settings.get("grammar") or "")
    views = (view["label"] for view in settings.get("views", ()))
    return list(dict.fromkeys([*settings.get("labels", ()), *views]))


def _shows_no_temperatures(sensor: object) -> bool:
    """A device, a still or a bag may state its own scale, but a video cannot."""
    if not isinstance(sensor, Thermal) or sensor.profile or sensor.radiometry or not sensor.source:
        return False
    return is_url(sensor.source) or Path(sensor.source).suffix.lower() in VIDEO_OUTPUT_SUFFIXES
