"""Distinguishes a part that hangs from one that is only short of CPU."""

import contextlib
from pathlib import Path


class Watchdog:
    """It counts its own calls and reads no clock, so a pause of the whole machine is no hang."""

    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._steps: int | None = None
        self._idle_s = self._queued_then_s = 0.0

    def stuck_s(self, steps: int | None) -> float:
        """Returns how long `steps` has not changed, minus waits for a core. None resets it."""
        queued_s = _queued_s()
        if steps is None or steps != self._steps:
            self._steps, self._idle_s, self._queued_then_s = steps, 0.0, queued_s
        else:
            self._idle_s += self._period_s
        return self._idle_s - (queued_s - self._queued_then_s)


def _queued_s() -> float:
    """How long the main thread has waited for a core, if the kernel keeps count."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/schedstat").read_text().split()[1]) / 1e9
    return 0.0
