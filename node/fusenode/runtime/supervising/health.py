"""Builds the health report from the parts' reports. docs/guides/deploying.md lists the keys."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import psutil


class Usage:
    """One process's CPU and memory use. `read` averages the CPU since the last call."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)

    def read(self) -> dict[str, float | None]:
        with contextlib.suppress(psutil.Error), self._process.oneshot():
            memory_mb = round(self._process.memory_info().rss / 1e6, 1)
            return {"cpu_percent": self._process.cpu_percent(), "memory_mb": memory_mb}
        return {"cpu_percent": None, "memory_mb": None}


def with_skips(parts: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Adds to each topic the number of its messages that its subscribers have skipped."""
    skipped: Counter[str] = Counter()
    for part in parts.values():
        skipped.update(part["skipped_of"])
    return {
        name: part
        | {"topics": {t: stats | {"skipped": skipped[t]} for t, stats in part["topics"].items()}}
        for name, part in parts.items()
    }


def within(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the entries whose names start with `prefix`, without that prefix."""
    return {name.removeprefix(prefix): named[name] for name in named if name.startswith(prefix)}


def parts_of_rig(prefix: str, parts: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The rig's own parts, and the links that bring it topics."""
    return {
        name.removeprefix(prefix): part
        | {"topics": topics, "skipped_of": within(prefix, part["skipped_of"])}
        for name, part in parts.items()
        if (topics := within(prefix, part["topics"])) or name.startswith(prefix)
    }
