"""Draws an inspector's picture: temperatures in a palette, the camera's detail, and a scale."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Size, size_of
from fusenode.imaging.thermal.palettes import colours
from fusenode.imaging.thermal.scale_bar import draw_hottest, draw_scale

_MIN_SPAN_CELSIUS = 1.0
_COLD_PERCENTILE = 0.5
_COLD_MARGIN = 0.12  # of the span. The palette starts with black, which would hide the detail.
_SPAN_RATE = 0.1  # the share of the way to a frame's own span that a video's scale moves
_DETAIL_SIGMA = 1 / 400  # as a share of the picture's longer side
_DETAIL_GAIN = 2.5
_MAX_DETAIL_LEVELS = 56.0
_SURROUNDINGS_BRIGHTNESS = 0.6


class InspectionPicture:
    """Draws temperatures in the ironbow palette, with a scale and the hottest spot.

    The camera adds only its edges, so that an area's colour can be read from the scale. Where there
    is no temperature, the camera's picture is shown in dim grey. Use one for each stream.

    Args:
        span_celsius: The lowest and the highest temperature of the scale. By default, they follow
            the scene.

    Raises:
        InputError: The span does not rise.
    """

    def __init__(self, span_celsius: tuple[float, float] | None = None) -> None:
        if span_celsius and not span_celsius[0] < span_celsius[1]:
            raise InputError(f"the span {span_celsius} does not rise; give the lower end first")
        self._span, self._is_fixed = span_celsius, span_celsius is not None
        self._maps: tuple[object, tuple[NDArray[Any], NDArray[Any]]] | None = None

    def draw(
        self,
        celsius: NDArray[Any],
        visible: NDArray[Any] | None = None,
        calibration: Calibration | None = None,
        *,
        size: Size | None = None,
        with_scale: bool = True,
    ) -> NDArray[np.uint8]:
        """Draws one frame, and returns it as BGR.

        Args:
            celsius: The temperatures, of shape (height, width), with NaN where there is none.
            visible: The camera's uint8 grey or BGR picture, if there is one.
            calibration: Where the temperatures lie in it. None means that both show the same view.
            size: The result's (width, height). By default, it is the camera's.
            with_scale: False leaves out the numbers, for values that are not temperatures.
        """
        size = size or size_of(celsius if visible is None else visible)
        calibration = calibration or Calibration.stretched(size, size_of(celsius))
        maps = self._maps_for(calibration, size, size_of(celsius))
        grey = np.zeros(size[::-1], np.uint8) if visible is None else _grey(visible, size)
        picture: NDArray[Any] = cv2.cvtColor(
            cv2.convertScaleAbs(grey, alpha=_SURROUNDINGS_BRIGHTNESS), cv2.COLOR_GRAY2BGR
        )
        is_measured = np.isfinite(celsius)
        if not is_measured.any():
            return picture
        low, high = self._span_for(celsius[is_measured])
        levels = np.nan_to_num((celsius - low) * (255 / (high - low))).clip(0, 255).astype("f4")
        levels = cv2.remap(levels, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        palette = colours("ironbow")
        painted = cv2.applyColorMap(cv2.convertScaleAbs(levels), palette[:, None])
        painted = cv2.add(painted, cv2.merge([_detail(grey)] * 3), dtype=cv2.CV_8U)
        covered = cv2.remap(is_measured.view(np.uint8), *maps, cv2.INTER_NEAREST)
        cv2.copyTo(painted, covered, picture)
        if with_scale:
            row, column = np.unravel_index(np.nanargmax(celsius), celsius.shape)
            spot = calibration.resized(size, size_of(celsius)).to_visible([column, row])
            draw_scale(picture, palette, low, high)
            draw_hottest(picture, spot, float(celsius[row, column]))
        return picture

    def _span_for(self, readings: NDArray[Any]) -> tuple[float, float]:
        if self._span and self._is_fixed:
            return self._span
        low, high = float(np.percentile(readings, _COLD_PERCENTILE)), float(readings.max())
        margin = max(_MIN_SPAN_CELSIUS - (high - low), 0) / 2
        low, high = low - max(margin, _COLD_MARGIN * (high - low)), high + margin
        if self._span:
            low, high = np.add(self._span, _SPAN_RATE * np.subtract((low, high), self._span))
        self._span = low, high
        return self._span

    def _maps_for(
        self, calibration: Calibration, size: Size, ir_size: Size
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        key = calibration, size, ir_size
        if self._maps is None or self._maps[0] != key:
            self._maps = key, calibration.ir_coordinates(size, ir_size)
        return self._maps[1]


def _grey(visible: NDArray[Any], size: Size) -> NDArray[Any]:
    grey = visible if visible.ndim == 2 else cv2.cvtColor(visible, cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _detail(grey: NDArray[Any]) -> NDArray[Any]:
    """Returns the picture's fine edges, whose mean is zero, as signed grey levels."""
    sigma = math.hypot(max(grey.shape) * _DETAIL_SIGMA, 0.8)
    values = grey.astype(np.float32)
    edges = cv2.GaussianBlur(values, (0, 0), sigma / 3) - cv2.GaussianBlur(values, (0, 0), sigma)
    limited: NDArray[Any] = _MAX_DETAIL_LEVELS * np.tanh(_DETAIL_GAIN / _MAX_DETAIL_LEVELS * edges)
    return limited.astype(np.int16)
