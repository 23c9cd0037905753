"""Runs an `OffloadingWorker`'s task beside its loop."""

import contextlib
import threading
import time
from collections.abc import Callable

from fusenode.core.offloading import OffloadingWorker

_PATIENCE_FACTOR = 6  # a task may take this many times as long as a call


class TaskThread:
    def __init__(self, worker: OffloadingWorker) -> None:
        self.worker = worker
        self._task: Callable[[], object] | None = None
        self._thread: threading.Thread | None = None
        self._started_s = 0.0

    def is_done(self) -> bool:
        """Starts the worker's task if it is new. Raises TimeoutError if a task hangs."""
        if self._thread and self._thread.is_alive():
            limit_s = _PATIENCE_FACTOR * self.worker.patience_s
            if time.monotonic() - self._started_s > limit_s:
                raise TimeoutError(f"its task has hung for {limit_s:g} s")
            return False
        if (task := self.worker.task) and task is not self._task:
            self._task, self._started_s = task, time.monotonic()
            self._thread = threading.Thread(target=_run, args=(task,), name="task", daemon=True)
            self._thread.start()
            return False
        return bool(task)


def _run(task: Callable[[], object]) -> None:
    with contextlib.suppress(Exception):  # `collect` runs it again, and then reports the error
        task()
