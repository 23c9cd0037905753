"""What a node says of itself on node/launch, and in its recordings."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fusenode.core.urls import without_secrets
from fusenode.runtime.planning.launch import Rig

_SECRET_NUMBER = re.compile(r"pass(?!band)|pwd|secret|token|(^|_)pin$|key$", re.IGNORECASE)
_HIDDEN = "***"
_ABOUT_THE_SITE = {"group", "hosts", "insecure", "listen", "rigs", "state", "users"}


def describe(
    rig: Rig, sensors: Sequence[str], parts: Mapping[str, Any], name: str = ""
) -> dict[str, Any]:
    """`parts` gives each part's `role`, `inputs` and `outputs`."""
    return {"launch": _shareable(rig), "sensors": list(sensors), "parts": dict(parts), "rig": name}


def _shareable(rig: Rig) -> dict[str, Any]:
    """Recordings get passed around, and any text for a command or a plug-in may be a password."""
    settings = rig.model_dump(mode="json", exclude_none=True, exclude=_ABOUT_THE_SITE)
    for sensor in filter(None, map(settings.get, ("camera", "ir", "mic"))):
        if "source" in sensor:
            sensor["source"] = without_secrets(sensor["source"])
        else:
            del sensor["command"][1:]
            sensor.pop("env", None)
    for plugin in (*settings["sources"].values(), *settings["workers"].values()):
        for key, value in plugin.items():
            if key != "use" and (not isinstance(value, int | float) or _SECRET_NUMBER.search(key)):
                plugin[key] = _HIDDEN
    return settings
