"""Decides when learned state is written to disk, for every part that learns while it runs.

There are two formats. Small state, from `Part.learned`, is a JSON file that belongs to one node.
A speech model's statistics are megabytes of arrays in its folder, which several nodes may share.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from threading import Thread

from fusenode.core.errors import InputError

log = logging.getLogger(__name__)


class StateSaver:
    """Writes at most once a period, because memory cards wear out, and once more at the end.

    It writes on a thread, so that a slow disk delays nothing. A failure is only a warning.
    """

    def __init__(self, place: str | Path, period_ns: int) -> None:
        self._place, self._period_ns = place, period_ns
        self._due_ns = 0
        self._writer: Thread | None = None
        self._is_failing = False

    @property
    def is_writing(self) -> bool:
        return bool(self._writer and self._writer.is_alive())

    def save_if_due(self, write: Callable[[], None], now_ns: int) -> None:
        """Call it whenever there is unsaved state."""
        if now_ns >= self._due_ns and not self.is_writing:
            self._due_ns = now_ns + self._period_ns
            self._writer = Thread(target=self._write, args=(write,))
            self._writer.start()

    def end_period(self) -> None:
        """Makes the next save due at once."""
        self._due_ns = 0

    def finish(self, save_changes: Callable[[], None]) -> None:
        """Lets `save_changes` call `save_if_due` one last time, and waits for the writing."""
        self._wait()
        self.end_period()
        save_changes()
        self._wait()

    def _wait(self) -> None:
        if self._writer:
            self._writer.join()

    def _write(self, write: Callable[[], None]) -> None:
        try:
            write()
            self._is_failing = False
        except (InputError, OSError, TypeError) as error:  # TypeError: a value that is not plain
            if not self._is_failing:
                log.warning("cannot keep what was learned in %s: %s", self._place, error)
            self._is_failing = True
