"""Plans the parts `rules` and `clips`."""

import re
import socket
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.secrets import Secrets
from fusenode.core.urls import Url, is_url
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.alarm_tables import CONDITION_KEYS
from fusenode.runtime.planning.launch import Rig
from fusenode.runtime.planning.routing import Routing
from fusenode.runtime.planning.rule_inputs import RuleInputs
from fusenode.runtime.planning.tables import Fusion
from fusewire import topics

RULES, CLIPS = "rules", "clips"
RULES_WORKER = "fusenode.events.worker:RulesWorker"


def plan_rules(
    rig: Rig,
    routing: Routing,
    recorded: Mapping[str, Any] | None = None,
    health: str = topics.HEALTH,
    **further: Any,
) -> PartSpec:
    """Returns a part that stores and delivers nothing, unless its `further` options say so.

    `recorded` and `health` are as for `RuleInputs`.
    """
    inputs = RuleInputs(rig, routing, recorded or {}, health)
    rules = {
        name: rule.model_dump(exclude={*CONDITION_KEYS, "recognizers"})
        | {"conditions": [asdict(condition) for condition in inputs.of(rule)]}
        for name, rule in rig.rules.items()
    }
    options = {
        "zones": {name: zone.points for name, zone in rig.zones.items()},
        "rules": rules,
        "scene": _scene(rig, routing, inputs.thermal.topic if inputs.thermal else None),
        "health": health,
    }
    return PartSpec(RULES, "worker", RULES_WORKER, options | further)


def plan_live_rules(
    rig: Rig, routing: Routing, folder: Path, state_file: Callable[[str], Path], title: str
) -> PartSpec:
    """Returns the rules of a live node. Raises InputError for a missing secret or a wrong URL.

    Args:
        rig: The rig's tables, for all hosts.
        routing: Its streams and their readers.
        folder: Where the paths of secrets start.
        state_file: Gives the path of a file in the state folder.
        title: What tells this rig from the others on its machine.
    """
    secrets = Secrets(folder)
    delivery: dict[str, Any] = {}
    if rig.webhook:
        delivery["webhook"] = webhook = _filled_in("webhook", rig.webhook.model_dump(), secrets)
        _check_webhook(webhook)
        secrets.values += [webhook["url"], *webhook["headers"].values()]
    if mqtt := rig.mqtt:
        name = mqtt.name or f"{socket.gethostname().partition('.')[0]}-{title}"
        picture = _picture_topic(routing) if mqtt.snapshot and rig.rules else None
        table = mqtt.model_dump() | mqtt.connection | {"name": name, "snapshot": bool(picture)}
        delivery |= {"mqtt": _filled_in("mqtt", table, secrets), "picture": picture}
        secrets.values += filter(None, [delivery["mqtt"]["password"]])
    if delivery:
        delivery["queue_file"] = str(state_file("alarms.sqlite"))
    edits_file, background = str(state_file("zones.json")), not rig.has_rules_part
    spec = plan_rules(rig, routing, edits_file=edits_file, delivery=delivery, background=background)
    return replace(spec, secrets=secrets.values)


def plan_clips(rig: Rig, routing: Routing) -> Iterator[PartSpec]:
    if rig.clips:
        sound = next((s.topic for s in routing.streams if s.kind == "microphone"), None)
        options = rig.clips.model_dump() | {"picture": _picture_topic(routing), "sound": sound}
        yield PartSpec(CLIPS, "worker", "fusenode.events.clips.worker:ClipsWorker", options)


def _picture_topic(routing: Routing) -> str | None:
    return topics.FUSED if routing.fused else None


def _scene(rig: Rig, routing: Routing, thermal: str | None) -> dict[str, Any]:
    """Returns the arguments of `Scene`."""
    if not routing.fused:
        return {"thermal": topics.IR if rig.rules else None}
    view, *others = routing.imagers
    settings = dict(zip(others, (rig.fusion or Fusion()).settings_of(routing.others), strict=True))
    aligned = {topic: each.get("calibration") for topic, each in settings.items() if topic}
    return {
        "view": view,
        "aligned": aligned if routing.fused[0].topic == view else {},
        "thermal": thermal,
        "masks": settings.get(thermal, {}).get("masks", ()),
    }


def _filled_in(name: str, table: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    try:
        return dict(secrets.fill_in(table))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _check_webhook(webhook: Mapping[str, Any]) -> None:
    """The messages quote nothing, since any part may be a secret."""
    url = Url.parse_web(webhook["url"]) if is_url(webhook["url"]) else None
    if not (url and url.scheme in ("http://", "https://") and url.host):
        raise InputError(
            "webhook.url: this is not a web address; start it with http:// or https://"
        )
    if url.rest[:1] not in "/?" or int(url.port[1:] or 0) > 65535:
        raise InputError("webhook.url: its host or its port is malformed; correct it")
    for name, value in webhook["headers"].items():
        if not re.fullmatch(r"[ -~]*", value):
            raise InputError(f"webhook.headers.{name}: this is not one line of ASCII; correct it")
