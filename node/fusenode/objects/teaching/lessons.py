"""A lesson: the views of an object that somebody turned inside a box, in a running node."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.parameters import TEACHING
from fusenode.objects.teaching.views import surroundings

_JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95)


class LessonView(NamedTuple):
    """The box with a margin around it. The field names are keys in the stored lessons."""

    jpeg: bytes
    box: Box  # in the pixels of that picture


class Lesson(NamedTuple):
    """A finished lesson. It is always learned from its stored views, so results are repeatable."""

    label: str
    stamp_ns: int
    views: tuple[LessonView, ...]

    def examples(self) -> list[Example]:
        """Decodes the views. Raises InputError if one is damaged."""
        examples = []
        for jpeg, box in self.views:
            pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_ANYCOLOR)
            if pixels is None:
                raise InputError(f"a view of {self.label!r} is damaged; teach it again")
            examples.append(Example(self.label, pixels, box=box))
        return examples


@dataclass
class RunningLesson:
    """Collects the distinct views that appear in a fixed box. `progress` goes from 0 to 1."""

    label: str
    box: Box
    duration_ns: int
    progress: float = 0.0

    def __post_init__(self) -> None:
        self._start_ns: int | None = None
        self._views: list[LessonView] = []
        self._thumbnails: list[Pixels] = []

    def watch(self, pixels: Pixels, stamp_ns: int) -> Lesson | None:
        """Keeps the picture if it shows a new view. Returns the lesson once its time is over."""
        self._start_ns = stamp_ns if self._start_ns is None else min(self._start_ns, stamp_ns)
        self.progress = min((stamp_ns - self._start_ns) / self.duration_ns, 1.0)
        x, y, width, height = map(round, self.box)
        inside = pixels[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
        if not inside.size:
            raise InputError("the box lies outside the picture; draw it again")
        if len(self._views) <= self.progress * TEACHING.lesson_views:
            small = cv2.resize(inside, (24, 24), interpolation=cv2.INTER_AREA)
            changes = (cv2.absdiff(small, other).mean() for other in self._thumbnails)
            if all(change > TEACHING.lesson_min_change for change in changes):
                crop, box = surroundings(pixels, self.box)
                self._thumbnails.append(small)
                self._views.append(LessonView(cv2.imencode(".jpg", crop, _JPEG)[1].tobytes(), box))
        return Lesson(self.label, stamp_ns, tuple(self._views)) if self.progress == 1 else None
