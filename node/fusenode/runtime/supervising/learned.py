"""Keeps what a worker has learned, for when it or the whole node starts again."""

import json
import logging
import math
import time
from pathlib import Path
from typing import Any

from fusenode.core.files import replacing
from fusenode.core.parts import THIS_RUN
from fusewire.tally import Tally

log = logging.getLogger(__name__)

VERSION = 1
_SAVE_PERIOD_S = 60.0  # an SD card wears out


class Learned:
    """Without a `path` it lasts as long as the node. A file that fails costs only a fresh start."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.state = self._saved = _read(path) if path else None
        self._saved_s = -math.inf
        self._failures = Tally()

    def save(self, *, now: bool = False) -> None:
        is_due = now or time.monotonic() - self._saved_s > _SAVE_PERIOD_S
        if self._path and is_due and self.state != self._saved:
            self._saved_s = time.monotonic()
            lasting = {key: value for key, value in (self.state or {}).items() if key != THIS_RUN}
            try:
                with replacing(self._path, private=True) as partial:
                    partial.write_text(json.dumps({"version": VERSION, "state": lasting}))
                self._saved = self.state
            except (OSError, TypeError) as error:
                if self._failures.is_news():
                    log.warning("cannot keep what was learned in %s: %s", self._path, error)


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
