"""Counts the packets that would not decode, and tells of them ever more rarely."""

import logging

from fusewire.tally import Tally

log = logging.getLogger(__name__)


class Damage:
    def __init__(self) -> None:
        self._tally = Tally()

    def count(self, name: str) -> None:
        if self._tally.is_news():
            log.warning("%s: skipped damaged packet number %d", name, self._tally.count)
