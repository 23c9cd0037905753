"""Corrects a file's tracks in hindsight, where they were hidden and could only be extrapolated."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fusenode.objects.detection import Detection

Extra = TypeVar("Extra")


class TrackedFrame(NamedTuple, Generic[Extra]):
    """`hidden` has the numbers of the tracks that were hidden, whether reported or not."""

    objects: list[Detection]
    hidden: Collection[int]
    extra: Extra


def with_gaps_filled(frames: Iterable[TrackedFrame[Extra]]) -> Iterator[TrackedFrame[Extra]]:
    """Moves a hidden track along the line from where it vanished to where it came out again.

    A frame is held back only while one of its tracks is still hidden.
    """
    held: deque[TrackedFrame[Extra]] = deque()
    gaps: dict[int, tuple[Detection, int]] = {}  # each track's last report, and the frames since
    before: dict[int | None, Detection] = {}
    for frame in frames:
        reports = {each.track: each for each in frame.objects}
        for number in [number for number in gaps if number not in frame.hidden]:
            first, count = gaps.pop(number)
            if last := reports.get(number):
                _interpolate(first, last, list(held)[-count:])
        gaps |= {n: (before[n], 0) for n in frame.hidden if n in before and n not in gaps}
        gaps = {number: (first, count + 1) for number, (first, count) in gaps.items()}
        before = reports
        held.append(frame)
        while len(held) > max((count for _, count in gaps.values()), default=0):
            yield held.popleft()
    yield from held


def _interpolate(first: Detection, last: Detection, between: list[TrackedFrame[Extra]]) -> None:
    boxes = np.linspace(np.array(first.box), np.array(last.box), len(between) + 2)[1:-1]
    for frame, box in zip(between, boxes.tolist(), strict=True):
        others = [each for each in frame.objects if each.track != first.track]
        own = replace(first, box=tuple(box))
        frame.objects[:] = sorted([*others, own], key=lambda each: -each.score)
