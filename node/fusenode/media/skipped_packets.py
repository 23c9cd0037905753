"""Logs the packets of a stream that could not be decoded."""

import logging

from fusewire.limits import OverLimit
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)


class SkippedPackets:
    """Counts them by cause, and logs only the 1st, 2nd, 4th, 8th and so on of each cause."""

    def __init__(self) -> None:
        self._damaged, self._too_large = LogThrottle(), LogThrottle()

    def add(self, name: str, error: Exception | None = None) -> None:
        """Counts a packet of the stream `name`: as too large for OverLimit, or else as damaged."""
        if isinstance(error, OverLimit):
            if self._too_large.should_log():
                log.warning("%s: refused picture number %d: %s", name, self._too_large.count, error)
        elif self._damaged.should_log():
            log.warning("%s: skipped damaged packet number %d", name, self._damaged.count)
