"""Keeps what a worker has learned, for when it or the whole node starts again."""

import json
import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from fusenode.core.files import replacing
from fusenode.core.parts import THIS_RUN
from fusenode.core.state_saver import StateSaver

log = logging.getLogger(__name__)

VERSION = 1
_SAVE_PERIOD_NS = 60 * 10**9


class SavedState:
    """What a part last gave from `Part.learned`. Without a `path`, it lasts as long as the node."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.state = self._saved = _read(path) if path else None
        self._saver = StateSaver(path or "", _SAVE_PERIOD_NS)

    def save(self, *, now: bool = False) -> None:
        """Saves a changed state if that is due. With `now`, it saves at once and waits."""
        if now:
            self._saver.finish(self.save)
        elif self._path and self.state != self._saved:
            self._saver.save_if_due(partial(self._write, self._path), time.monotonic_ns())

    def _write(self, path: Path) -> None:
        state = self.state
        lasting = {key: value for key, value in (state or {}).items() if key != THIS_RUN}
        with replacing(path, private=True) as file:
            file.write_text(json.dumps({"version": VERSION, "state": lasting}))
        self._saved = state


def _read(path: Path) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] == VERSION:
            return dict(stored["state"])
    except FileNotFoundError:
        return None
    except (OSError, LookupError, TypeError, ValueError, RecursionError):
        pass
    log.warning("cannot read %s, so that part starts afresh", path)
    return None
