"""Decides which visit each object belongs to.

A tracker often gives one person a new number. So a new track is a further visitor only if it has
been seen beside the known ones. Otherwise, it continues a visit whose own track has vanished.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from fusenode.events.rules.alarm import Alarm

Box = Sequence[float]  # x, y, width and height

MAX_VISITS = 6  # of one rule at a time, since each has a video to encode
_SAME_OBJECT_OVERLAP = 0.3  # of the smaller box


@dataclass(eq=False)
class Visit:
    """A time in which all the conditions hold for one visitor, apart from short breaks."""

    start_ns: int
    held_until_ns: int
    noticed_ns: int  # the `now_ns` at which they last held
    for_ns: int
    track: Hashable = None
    is_present: bool = True  # whether the visitor is in the newest frame's zone
    balance: int = 0  # the observations in which they held, less those in which they did not
    unbroken_from_ns: int | None = None  # since when they have held in every observation
    alarm: Alarm | None = None  # its first revision, once it has been raised

    @property
    def has_lasted(self) -> bool:
        """Whether they have held for `for_ns`: mostly since the start, or without a break."""
        from_ns = self.start_ns if self.balance > 0 else self.unbroken_from_ns
        return from_ns is not None and self.held_until_ns - from_ns >= self.for_ns


class Visitors:
    """Remembers which tracks have been seen side by side, and so are different objects."""

    def __init__(self) -> None:
        self._pairs: set[frozenset[Hashable]] = set()

    def follow(
        self,
        visits: Sequence[Visit],
        inside: Collection[Hashable],
        visible: Mapping[Hashable, Box | None],
    ) -> list[Hashable]:
        """Updates the visits for one frame, and returns the tracks of further visitors.

        Args:
            visits: The visits so far.
            inside: The tracks that are in the zone.
            visible: The box of every track in the picture.
        """
        current = {*visible, *(visit.track for visit in visits)}
        self._pairs = {pair for pair in self._pairs if pair <= current} | {
            frozenset(pair)
            for pair in combinations(visible, 2)
            if _are_apart(*map(visible.get, pair))
        }
        further: list[Hashable] = []
        for track in inside:
            known = [*(visit.track for visit in visits), *further]
            if track in known:
                continue
            maybe_same = {other for other in known if frozenset((track, other)) not in self._pairs}
            lost = (v for v in visits if v.track in maybe_same and v.track not in visible)
            if visit := max(lost, key=lambda visit: visit.held_until_ns, default=None):
                visit.track = track
            elif not maybe_same and len(known) < MAX_VISITS:
                further.append(track)
        for visit in visits:
            visit.is_present = visit.track in inside
        return further


def _are_apart(first: Box | None, second: Box | None) -> bool:
    if not (first and second):
        return False
    shared = 1.0
    for axis in (0, 1):
        ends = first[axis] + first[axis + 2], second[axis] + second[axis + 2]
        shared *= max(min(ends) - max(first[axis], second[axis]), 0)
    return shared < _SAME_OBJECT_OVERLAP * min(first[2] * first[3], second[2] * second[3])
