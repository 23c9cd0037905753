"""Validates the lessons and expectations that clients send to a running node."""

from collections.abc import Mapping
from typing import Any, TypeVar

from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.teaching.lessons import RunningLesson

Value = TypeVar("Value")

_MAX_DURATION_S = 60


def lesson_in(request: Mapping[str, Any]) -> RunningLesson:
    label, box = label_in(request), box_in(request, "box")
    if not (label and box):
        raise InputError("a lesson needs a label and a box; send both")
    return RunningLesson(label, box, duration_ns_in(request, 8))


def required(value: Value | None) -> Value:
    if value is None:
        raise InputError("the request lacks a key; send `label`, and `to` for a new name")
    return value


def label_in(request: Mapping[str, Any], key: str = "label") -> str | None:
    if (label := request.get(key)) is None:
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
