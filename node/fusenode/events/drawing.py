"""Draws zones, boxes and captions on pictures, for snapshots, thumbnails and exported videos."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.events.zones.outline import Points

Pixels = NDArray[Any]
Colour = tuple[int, int, int]  # blue, green, red

ALARM_COLOUR, ZONE_COLOUR, OBJECT_COLOUR = (60, 60, 255), (255, 200, 60), (60, 230, 255)
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_JPEG_QUALITY = 85
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def scaled_down(pixels: Pixels, max_side: int) -> Pixels:
    """Returns the picture within `max_side`, with even sides, which browsers need in a video."""
    height, width = pixels.shape[:2]
    scale = min(max_side / max(width, height), 1)
    size = [max(round(side * scale) // 2 * 2, 2) for side in (width, height)]
    if size == [width, height]:
        return pixels
    if scale == 1 and min(width, height) > 1:
        return pixels[: size[1], : size[0]]
    # Averaging by other factors than a half is slow, and matters only for much smaller pictures.
    return cv2.resize(
        pixels, size, interpolation=cv2.INTER_AREA if scale < 0.4 else cv2.INTER_LINEAR
    )


def as_jpeg(pixels: Pixels) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def canvas_of(pixels: Pixels) -> Pixels:
    """Returns a copy in colour, to draw on."""
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels.copy()


def snapshot(
    pixels: Pixels, alarm: Mapping[str, Any], zones: Mapping[str, Any], max_side: int
) -> bytes:
    """Returns a JPEG with the alarm's zone and object. `zones` is as on rules/status."""
    canvas = canvas_of(scaled_down(pixels, max_side))
    if zone := zones.get(alarm["zone"]):
        draw_zone(canvas, zone["points"], ZONE_COLOUR)
    for evidence in alarm["evidence"]:
        if evidence.get("box") and evidence.get("size"):
            # Another program's malformed box must not cost the alarm.
            with suppress(TypeError, ValueError, cv2.error):
                draw_box(canvas, evidence["box"], evidence["size"], ALARM_COLOUR)
    return as_jpeg(canvas)


def draw_zone(canvas: Pixels, points: Points, colour: Colour, label: str = "") -> None:
    corners = (np.array(points) * np.subtract(canvas.shape[1::-1], 1)).round().astype(np.int32)
    cv2.polylines(canvas, [corners], True, colour, _thickness(canvas), cv2.LINE_AA)
    if label:
        x, y = min(corners.tolist(), key=lambda corner: corner[::-1])
        _write(canvas, label, x, y, colour)


def draw_box(
    canvas: Pixels, box: Sequence[float], size: Sequence[int], colour: Colour, label: str = ""
) -> None:
    """`box` is x, y, width and height in a picture of this `size`."""
    x, y, width, height = (np.divide(box, [*size, *size]) * (canvas.shape[1::-1] * 2)).astype(int)
    cv2.rectangle(canvas, (x, y), (x + width, y + height), colour, _thickness(canvas))
    if label:
        _write(canvas, label, x, y - _line_height(canvas), colour)


def draw_captions(canvas: Pixels, lines: Iterable[tuple[str, Colour | None]]) -> None:
    """Writes lines of text at the top left. They are white unless they have a colour."""
    for number, (text, colour) in enumerate(lines):
        _write(canvas, text, 0, number * _line_height(canvas), colour or _WHITE)


def _thickness(canvas: Pixels) -> int:
    return max(round(max(canvas.shape) / 400), 1)


def _line_height(canvas: Pixels) -> int:
    return max(max(canvas.shape) // 32, 14)


def _write(canvas: Pixels, text: str, left: int, top: int, colour: Colour) -> None:
    """Writes on black, and moves the text into the picture."""
    height = _line_height(canvas)
    scale, margin = height / 40, height // 4
    width = cv2.getTextSize(text, _FONT, scale, 1)[0][0] + 2 * margin
    left = max(min(left, canvas.shape[1] - width), 0)
    top = max(min(top, canvas.shape[0] - height), 0)
    cv2.rectangle(canvas, (left, top), (left + width, top + height - 1), _BLACK, cv2.FILLED)
    origin = left + margin, top + height - margin
    cv2.putText(canvas, text, origin, _FONT, scale, colour, 1, cv2.LINE_AA)
