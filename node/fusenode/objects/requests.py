"""Validates the lessons and expectations that clients send to a running node."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cv2

from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.parameters import TEACHING

_MAX_DURATION_S = 60


@dataclass
class Lesson:
    """Collects the distinct views of an object that is being turned inside a fixed box."""

    label: str
    box: Box
    duration_ns: int
    start_ns: int | None = None
    examples: list[Example] = field(default_factory=list)
    _thumbnails: list[Pixels] = field(default_factory=list)

    @classmethod
    def from_request(cls, request: Mapping[str, Any]) -> "Lesson":
        label, box = label_in(request), box_in(request, "box")
        if not (label and box):
            raise InputError("a lesson needs a label and a box; send both")
        return cls(label, box, duration_ns_in(request, 8))

    def watch(self, pixels: Pixels, stamp_ns: int) -> float:
        """Keeps the picture if it shows a new view, and returns the elapsed part of the lesson."""
        self.start_ns = stamp_ns if self.start_ns is None else min(self.start_ns, stamp_ns)
        progress = (stamp_ns - self.start_ns) / self.duration_ns
        x, y, width, height = map(round, self.box)
        crop = pixels[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)]
        if not crop.size:
            raise InputError("the box lies outside the picture; draw it again")
        if len(self.examples) <= progress * TEACHING.lesson_views:
            small = cv2.resize(crop, (24, 24), interpolation=cv2.INTER_AREA)
            if all(
                cv2.absdiff(small, other).mean() > TEACHING.lesson_min_change
                for other in self._thumbnails
            ):
                self._thumbnails.append(small)
                self.examples.append(Example(self.label, pixels.copy(), box=self.box))
        return progress


def label_in(request: Mapping[str, Any]) -> str | None:
    if (label := request.get("label")) is None:
        return None
    if not (isinstance(label, str) and 0 < len(label.strip()) <= 64 and label.isprintable()):
        raise InputError("a label is text of 1 to 64 characters; send another")
    return label.strip()


def box_in(request: Mapping[str, Any], key: str) -> Box | None:
    match request.get(key):
        case None:
            return None
        case [x, y, width, height] if (
            all(isinstance(side, int | float) and abs(side) < 1e5 for side in (x, y, width, height))
            and min(width, height) >= 1
        ):
            return x, y, width, height
    raise InputError(f"{key} is unusable; send x, y, width and height in pixels")


def duration_ns_in(request: Mapping[str, Any], default_s: float) -> int:
    duration_s = request.get("duration_s", default_s)
    if not (isinstance(duration_s, int | float) and 0.001 <= duration_s <= _MAX_DURATION_S):
        raise InputError(
            f"duration_s is unusable; send a number of seconds up to {_MAX_DURATION_S}"
        )
    return round(duration_s * 1e9)
