"""The two revisions of an alarm. docs/reference/alarms.md describes their keys."""

from collections.abc import Mapping, Sequence
from typing import Any

from fusenode.events.names import alarm_id, parse_id
from fusewire.codec import fit_for_json

Alarm = dict[str, Any]

_PHRASES = {
    "object": "{label}",
    "above_celsius": "{celsius:.1f} °C",
    "below_celsius": "{celsius:.1f} °C",
    "activity": "{label}",
    "intent": '"{text}"',
    "unwell": "{part}: {state}",
}


def raised(
    rule: str,
    zone: str | None,
    start_ns: int,
    raised_ns: int,
    evidence: Sequence[Mapping[str, Any]],
) -> Alarm:
    """Returns the first revision."""
    phrases = dict.fromkeys(_PHRASES[each["condition"]].format_map(each) for each in evidence)
    return {
        "id": alarm_id(rule, start_ns),
        "revision": 0,
        "final": False,
        "start_ns": start_ns,
        "end_ns": raised_ns,
        "confidence": float(min((each.get("score", 1.0) for each in evidence), default=1.0)),
        "rule": rule,
        "zone": zone,
        "text": " and ".join(phrases) + (f" in {zone}" if zone else ""),
        "raised_ns": raised_ns,
        "ended": None,
        "evidence": fit_for_json(evidence),
    }


def from_id(known_id: str, rule: str, zone: str | None) -> Alarm:
    """Returns a first revision without evidence, for an alarm whose own was missed."""
    parsed = parse_id(known_id)
    assert parsed, "the rules made this id"
    start_ns = round(parsed[0].timestamp() * 1000) * 10**6
    return raised(rule, zone, start_ns, start_ns, []) | {"text": "alarm"}


def ended(alarm: Mapping[str, Any], how: str, end_ns: int = 0) -> Alarm:
    """Returns the final revision. `how` is "clear", "blind" or "stopped"."""
    end_ns = max(end_ns, alarm["end_ns"])
    return {**alarm, "revision": 1, "final": True, "end_ns": end_ns, "ended": how}
