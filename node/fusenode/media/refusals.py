"""Counts the pictures of a stream that were too large, and tells of them ever more rarely."""

import logging

from fusewire.limits import OverLimit
from fusewire.tally import Tally

log = logging.getLogger(__name__)


class Refusals:
    def __init__(self) -> None:
        self._tally = Tally()

    def count(self, name: str, error: OverLimit) -> None:
        if self._tally.is_news():
            log.warning("%s: refused picture number %d: %s", name, self._tally.count, error)
