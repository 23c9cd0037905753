"""Builds the description that a node publishes on node/launch, and stores in its recordings."""

import re
from collections.abc import Mapping
from typing import Any

from fusenode.core.description import completed, hypothesis_topic
from fusenode.core.urls import without_secrets
from fusenode.runtime.planning.launch import SHORT_SENSOR_TABLES, Rig
from fusenode.runtime.planning.routing import Routing

_SECRET_NUMBER = re.compile(r"pass(?!band)|pwd|secret|token|(^|_)pin$|key$", re.IGNORECASE)
_HIDDEN = "***"
_UNPUBLISHED_KEYS = {"group", "hosts", "insecure", "listen", "rigs", "state", "users"}


def describe(
    rig: Rig, routing: Routing, parts: Mapping[str, Any], name: str = ""
) -> dict[str, Any]:
    """Describes the rig called `name`. `parts` gives each part's `role`, `inputs` and `outputs`.

    Topics are given without the rig's prefix. `sensors` lists those that fusion waits for.
    """
    node = {
        "launch": _without_secrets(rig),
        "sensors": [stream.topic for stream in routing.fused],
        "streams": {s.name: {"kind": s.kind, "topic": s.topic} for s in routing.streams},
        "recognizers": {
            each.name: {
                "kind": each.kind.name if each.kind else "",
                "topic": hypothesis_topic(each.name),
                "inputs": [stream.topic for stream in each.inputs],
            }
            for each in routing.recognizers
        },
        "parts": dict(parts),
        "rig": name,
    }
    return completed(node, [topic for part in parts.values() for topic in part["outputs"]])


def _without_secrets(rig: Rig) -> dict[str, Any]:
    """Recordings are shared, and any text given to a command or a plug-in may be a password."""
    settings = rig.model_dump(mode="json", exclude_none=True, exclude=_UNPUBLISHED_KEYS)
    # A receiver's address and login are nobody else's concern.
    settings |= {table: {} for table in ("webhook", "mqtt") if table in settings}
    for table in ("zones", "rules"):
        if not settings[table]:
            del settings[table]
    short = filter(None, map(settings.get, SHORT_SENSOR_TABLES))
    for sensor in (*short, *settings["sensors"].values()):
        if "source" in sensor:
            sensor["source"] = without_secrets(sensor["source"])
        elif "command" in sensor:
            del sensor["command"][1:]
            sensor.pop("env", None)
    for plugin in (*settings["sources"].values(), *settings["workers"].values()):
        for key, value in plugin.items():
            if key != "use" and (not isinstance(value, int | float) or _SECRET_NUMBER.search(key)):
                plugin[key] = _HIDDEN
    return settings
