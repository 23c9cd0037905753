"""The tracker that all kinds of object model share.

It pairs what was found with the tracks, and starts, numbers and ends tracks. Each kind of model
supplies a `Track`, which predicts its object and weighs its evidence.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Found = TypeVar("Found")


class Track(ABC, Generic[Found]):
    """One object over time. The tracker gives it its `number`."""

    number = 0

    @abstractmethod
    def distance(self, found: Found) -> float:
        """Returns how badly `found` fits this track, or infinity if it is another object."""

    @abstractmethod
    def correct(self, found: Found | None, stamp_ns: int) -> bool:
        """Takes its match in a search, if it had one. Returns whether the track goes on."""


OwnTrack = TypeVar("OwnTrack", bound=Track[Any])


class Tracker(Generic[OwnTrack, Found]):
    """Holds the `tracks`, oldest first. A number is never used twice."""

    def __init__(self) -> None:
        self.tracks: list[OwnTrack] = []
        self._last_number = 0

    def keep(self, goes_on: Callable[[OwnTrack], bool]) -> None:
        """Ends the other tracks."""
        self.tracks = list(filter(goes_on, self.tracks))

    def matches(self, found: Sequence[Found]) -> list[Found | None]:
        """Returns each track's match. The nearest pairs are taken first."""
        pairs = sorted(
            (distance, row, column)
            for row, track in enumerate(self.tracks)
            for column, each in enumerate(found)
            if (distance := track.distance(each)) < math.inf
        )
        columns: dict[int, int] = {}
        for _, row, column in pairs:
            if row not in columns and column not in columns.values():
                columns[row] = column
        return [found[columns[row]] if row in columns else None for row in range(len(self.tracks))]

    def update(
        self, found: Sequence[Found], stamp_ns: int, start: Callable[[Found], OwnTrack | None]
    ) -> None:
        """Applies a search's results. `start` may make a track of each one that had no match."""
        matches = self.matches(found)
        pairs = zip(self.tracks, matches, strict=True)
        self.tracks = [track for track, match in pairs if track.correct(match, stamp_ns)]
        for each in found:
            if all(each is not match for match in matches) and (track := start(each)):
                track.number = self._last_number = self._last_number + 1
                self.tracks.append(track)
