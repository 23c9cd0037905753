"""The base class of workers that have one slow task beside their quick calls."""

from collections.abc import Callable, Iterable

from fusenode.core.parts import Worker
from fusewire import Message


class OffloadingWorker(Worker):
    """A live node runs `task` on another thread, and calls `collect` once it has returned.

    That call is in the worker's trace, so the task's duration is a recorded input. Offline and in
    lockstep, `collect` is called at once, and must then run the task itself.
    """

    @property
    def task(self) -> Callable[[], object] | None:
        """The slow work that is waiting to be collected, if any."""
        raise NotImplementedError

    def collect(self) -> Iterable[Message]:
        """Uses the task's result, and gives messages to publish."""
        raise NotImplementedError
