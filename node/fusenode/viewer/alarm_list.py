"""Lists the alarms in the clips folder, a page at a time."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from fusenode.events.archive import Archive

PAGE_SIZE = 24
# Every time zone's days start on a quarter hour, so the browser can add these up into its own.
_BIN_MS = 15 * 60 * 1000


class AlarmList:
    """Without a `folder`, the list is empty."""

    def __init__(self, folder: str | None) -> None:
        self._archive = Archive(folder) if folder else None

    def version(self) -> str | None:
        """Returns a text that changes whenever a file is added, replaced or deleted."""
        try:
            return str(self._archive.folder.stat().st_mtime_ns) if self._archive else None
        except OSError:  # the first alarm creates the folder
            return ""

    def page(
        self, rule: str | None, from_ms: int = 0, to_ms: float = math.inf, skip: int = 0
    ) -> dict[str, Any]:
        """Returns a page of the alarms that match, newest first, and a summary of all alarms.

        The summary has each rule's `latest_ms`, and its `counts` as [start of a bin in ms, count].
        """
        entries = self._archive.entries() if self._archive else []
        latest_ms: dict[str, int] = {}
        counts: dict[str, Counter[int]] = {}
        matching = []
        for entry in entries:
            start_ms = entry.start_ns // 1_000_000
            if entry.rule not in counts:
                latest_ms[entry.rule], counts[entry.rule] = start_ms, Counter()
            counts[entry.rule][start_ms - start_ms % _BIN_MS] += 1
            if rule in (None, entry.rule) and from_ms <= start_ms < to_ms:
                matching.append(entry.id)
        shown = matching[max(skip, 0) :][:PAGE_SIZE]
        return {
            "alarms": list(filter(None, map(self._archive.read, shown))) if self._archive else [],
            "total": len(matching),
            "page_size": PAGE_SIZE,
            "summary": [
                {"rule": name, "latest_ms": latest_ms[name], "counts": list(bins.items())}
                for name, bins in counts.items()
            ],
        }

    def file(self, alarm_id: str, suffix: str) -> Path | None:
        """Returns an alarm's file, if it exists. It is always inside the folder."""
        return self._archive.path(alarm_id, suffix) if self._archive else None
