"""Resizes and warps the input pictures onto the output's pixel grid."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Size, size_of
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import double, repeat_edges
from fusenode.imaging.thermal import ThermalFrame
from fusenode.jit.planes import Plane, halved, plane

WHOLE_VIEW = np.ones((1, 1), np.float32)


class PlacedFrame(NamedTuple):
    """One imager's frame, and its place on the output's pixel grid."""

    draw: Callable[[Plane], object]  # Writes the grey picture into a plane of the output's size.
    seen: Plane = WHOLE_VIEW  # The share of each cell that it sees. A new placement has a new one.
    fresh: bool = True  # False if the camera has sent this frame before.
    age_s: float = 0.0
    predicted: bool = False  # True if moving things have been moved on since it was taken.


class Placement:
    """Places one imager's frames of one size on one output size, with one calibration.

    For speed, a coarse picture is placed at half the size and then doubled.
    """

    def __init__(
        self, name: str, calibration: Calibration | None, size: Size, frame: ThermalFrame
    ) -> None:
        own_size = size_of(frame.image)
        self._cells = halved(size, 2)  # (width, height), like `size`
        calibration = calibration and calibration.resized(size, own_size)
        zoom = _zoom(calibration, own_size) if calibration else np.divide(size, own_size).mean()
        self._half = None
        if zoom >= (2 if calibration else FUSION.min_doubling_zoom):
            size, zoom = halved(size), zoom / 2
            self._half = plane(size[::-1], np.uint8)
        self._warp = calibration and _Warp(calibration, size, own_size, zoom)
        self._valid, self._seen = frame.valid, self._seen_cells(frame)
        if self._warp and not self._seen.any() and not self._warp.overlaps():
            raise InputError(
                f"the calibration puts the {name} picture outside the visible one; "
                "make a new one with `fusenode calibrate`"
            )

    def place(self, frame: ThermalFrame, age_s: float, prediction: Plane | None) -> PlacedFrame:
        if frame.valid is not self._valid and not np.array_equal(frame.valid, self._valid):  # type: ignore[arg-type]
            self._valid, self._seen = frame.valid, self._seen_cells(frame)
        draw = partial(self._draw, frame.image if prediction is None else prediction)
        return PlacedFrame(draw, self._seen, frame.fresh, age_s, prediction is not None)

    def _seen_cells(self, frame: ThermalFrame) -> Plane:
        valid = np.full(frame.image.shape, 255, np.uint8) if frame.valid is None else frame.valid
        if self._warp:
            return self._warp.sample(valid, self._cells) / np.float32(255)
        return cv2.resize(valid, self._cells, interpolation=cv2.INTER_AREA) / np.float32(255)

    def _draw(self, picture: Plane, target: Plane) -> None:
        placed = target if self._half is None else self._half
        (self._warp.apply if self._warp else resize_into)(picture, placed)
        if target.shape == (2 * placed.shape[0], 2 * placed.shape[1]):
            repeat_edges(placed)
            double(placed, target)
        elif placed is not target:
            resize_into(placed, target)


class _Warp:
    """Remaps a picture through a calibration, after resizing it if `zoom` is far from 1."""

    def __init__(self, calibration: Calibration, size: Size, own_size: Size, zoom: float) -> None:
        scale = 1.0
        if not FUSION.min_linear_zoom <= zoom <= FUSION.max_linear_zoom:
            scale = min(zoom, max(size) / max(own_size))
        source_size = max(round(own_size[0] * scale), 1), max(round(own_size[1] * scale), 1)
        self._source = np.empty(source_size[::-1], np.uint8)
        self._maps = calibration.ir_coordinates(size, source_size)

    def apply(self, picture: Plane, target: Plane) -> None:
        if picture.shape != self._source.shape:
            picture = resize_into(picture, self._source)
        cv2.remap(picture, *self._maps, cv2.INTER_LINEAR, target, cv2.BORDER_REPLICATE)

    def overlaps(self) -> bool:
        """Whether any output pixel lies within the imager's picture."""
        (x, y), (width, height) = self._maps, size_of(self._source)
        return bool(np.any((x > -1) & (x < width) & (y > -1) & (y < height)))

    def sample(self, mask: Plane, size: Size) -> Plane:
        """Warps a mask of the imager's picture to `size`. The result is 0 outside its view."""
        mask = cv2.resize(mask, size_of(self._source), interpolation=cv2.INTER_NEAREST)
        map_x, map_y = (cv2.resize(coordinates, size) for coordinates in self._maps)
        return cv2.remap(mask, map_x, map_y, cv2.INTER_NEAREST)


def _zoom(calibration: Calibration, own_size: Size) -> float:
    """How many output pixels wide the imager's central pixel is."""
    origin, *ends = calibration.to_visible(
        np.divide(own_size, 2) + np.array([(0, 0), (1, 0), (0, 1)])
    )
    (a, b), (c, d) = ends - origin
    return float(np.nan_to_num(np.sqrt(abs(a * d - b * c)), nan=1.0))


def resize_into(picture: Plane, target: Plane) -> Plane:
    """Resizes `picture` into `target`, with the interpolation that suits the zoom."""
    if picture.shape == target.shape:
        np.copyto(target, picture)
        return target
    zoom = max(target.shape[0] / picture.shape[0], target.shape[1] / picture.shape[1])
    method = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_LINEAR
    method = cv2.INTER_AREA if zoom < FUSION.min_linear_zoom else method
    cv2.resize(picture, size_of(target), target, interpolation=method)
    return target
