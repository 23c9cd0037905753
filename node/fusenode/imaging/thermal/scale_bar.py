"""Draws the temperature scale and the hottest spot onto an inspector's picture."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_MAX_TICKS = 7


def draw_scale(picture: NDArray[Any], palette: NDArray[Any], low: float, high: float) -> None:
    """Draws the BGR `palette` from `low` to `high` degrees Celsius along the right edge."""
    height, width = picture.shape[:2]
    unit = _text_height(picture)
    ticks = _ticks(low, high)
    text_width = max(_text_width(text, unit) for text in (*ticks, "00C"))
    top, bottom = height // 8 + 2 * unit, height - height // 8
    left, right = width - 2 * unit, width - unit
    panel_left = left - text_width - unit
    if panel_left < 0 or bottom - top < 2:
        return
    picture[top - 3 * unit + unit // 2 : bottom + unit, panel_left : right + unit // 2] //= 3
    levels = np.linspace(255, 0, bottom - top + 1).round().astype(int)
    picture[top : bottom + 1, left:right] = palette[levels, None]
    for text, celsius in ticks.items():
        y = round(bottom - (celsius - low) / (high - low) * (bottom - top))
        cv2.line(picture, (left - unit // 3, y), (left, y), _WHITE, _stroke(unit))
        _write(picture, text, left - unit // 2 - _text_width(text, unit), y + unit // 2, unit)
    _write_unit(picture, right - 3 * unit // 2, top - unit, unit)


def draw_hottest(picture: NDArray[Any], spot: NDArray[Any], celsius: float) -> None:
    """Rings the point `spot` if it is in the picture, and writes its temperature at the top."""
    unit, text = _text_height(picture), f"max {celsius:.1f}"
    end = unit + _text_width(text, unit) + unit // 3
    picture[unit // 2 : 5 * unit // 2, unit // 2 : end + 2 * unit] //= 3
    _write(picture, text, unit, 2 * unit, unit)
    _write_unit(picture, end, 2 * unit, unit)
    if ((spot > -1) & (spot < picture.shape[1::-1])).all():
        centre = round(spot[0]), round(spot[1])
        for colour, stroke in ((_BLACK, 3 * _stroke(unit)), (_WHITE, _stroke(unit))):
            cv2.circle(picture, centre, 2 * unit // 3, colour, stroke, cv2.LINE_AA)


def _ticks(low: float, high: float) -> dict[str, float]:
    """Returns round temperatures within the span, by their labels."""
    exponent = math.floor(math.log10((high - low) / _MAX_TICKS))
    steps = (factor * 10.0**exponent for factor in (1, 2, 5, 10))
    step = next(step for step in steps if (high - low) / step <= _MAX_TICKS)
    decimals = max(-math.floor(math.log10(step)), 0)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return {f"{n * step:.{decimals}f}": n * step for n in multiples}


def _text_height(picture: NDArray[Any]) -> int:
    return max(round(max(picture.shape[:2]) / 52), 8)


def _stroke(unit: int) -> int:
    return max(unit // 10, 1)


def _font_scale(unit: int) -> float:
    return unit / cv2.getTextSize("0", _FONT, 1, 1)[0][1]


def _text_width(text: str, unit: int) -> int:
    return cv2.getTextSize(text, _FONT, _font_scale(unit), _stroke(unit))[0][0]


def _write(picture: NDArray[Any], text: str, x: int, baseline: int, unit: int) -> None:
    scale = _font_scale(unit)
    cv2.putText(picture, text, (x, baseline), _FONT, scale, _WHITE, _stroke(unit), cv2.LINE_AA)


def _write_unit(picture: NDArray[Any], x: int, baseline: int, unit: int) -> None:
    """OpenCV 4's font has no degree sign, so that is drawn as a circle."""
    radius = max(unit // 6, 1)
    centre = x + radius, baseline - 3 * unit // 4 + radius
    cv2.circle(picture, centre, radius, _WHITE, _stroke(unit), cv2.LINE_AA)
    _write(picture, "C", x + 2 * radius + unit // 6, baseline, unit)
