"""Resizes and warps the input pictures onto the output's pixel grid."""

from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Size, size_of
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import double, repeat_edges
from fusenode.imaging.thermal import ThermalFrame
from fusenode.jit.planes import Plane, halved, needs_margin, plane


class PlacedIr(NamedTuple):
    """An IR frame after it has been warped onto the output's pixel grid."""

    picture: Plane  # At the output's size.
    seen: Plane  # The share of each 4x4 cell that the IR sees; a new object for a new placement.
    fresh: bool  # False if the camera has sent this frame before.
    age_s: float


class GreyResizer:
    """Resizes grey pictures to one size, with the margins that the kernels need."""

    def __init__(self, size: Size) -> None:
        self.buffer = plane(size[::-1], np.uint8)

    def fit(self, picture: Plane) -> Plane:
        """Returns the picture itself if usable, or else a buffer that the next call reuses."""
        if picture.shape == self.buffer.shape and not needs_margin(picture):
            return picture
        if picture is not self.buffer:
            resize_into(picture, self.buffer)
        repeat_edges(self.buffer)
        return self.buffer


class IrPlacement:
    """Warps IR frames of one size to one output size, with one calibration."""

    def __init__(self, calibration: Calibration | None, size: Size, frame: ThermalFrame) -> None:
        valid = np.full(frame.image.shape, 255, np.uint8) if frame.valid is None else frame.valid
        self._warp = calibration and _IrWarp(calibration, size, size_of(valid))
        cells = halved(size, 2)  # (width, height), like `size`
        if self._warp:
            seen = self._warp.sample(valid, cells)
            if not seen.any() and not self._warp.overlaps():
                raise InputError(
                    "the calibration puts the IR picture outside the visible one; "
                    "make a new one with `fusenode calibrate`"
                )
        else:
            seen = cv2.resize(valid, cells, interpolation=cv2.INTER_AREA)
        self._seen: Plane = seen / np.float32(255)
        self._resizer = GreyResizer(size)
        self._picture: Plane | None = None

    def place(self, frame: ThermalFrame, age_s: float) -> PlacedIr:
        if frame.fresh or self._picture is None:
            image = (
                self._warp.apply(frame.image, self._resizer.buffer) if self._warp else frame.image
            )
            self._picture = self._resizer.fit(image)
        return PlacedIr(self._picture, self._seen, frame.fresh, age_s)


class _IrWarp:
    """The remapping itself. For speed, a coarse IR picture is warped at half size and doubled."""

    def __init__(self, calibration: Calibration, size: Size, ir_size: Size) -> None:
        calibration = calibration.resized(size, ir_size)
        zoom = _zoom(calibration, ir_size)
        if zoom >= 2:
            size, zoom = halved(size), zoom / 2
        scale = 1.0
        if not FUSION.min_linear_zoom <= zoom <= FUSION.max_linear_zoom:
            scale = min(zoom, max(size) / max(ir_size))
        source_size = max(round(ir_size[0] * scale), 1), max(round(ir_size[1] * scale), 1)
        self._source = np.empty(source_size[::-1], np.uint8)
        self._warped = plane(size[::-1], np.uint8)
        self._maps = calibration.ir_coordinates(size, source_size)

    def apply(self, ir: Plane, output: Plane) -> Plane:
        """Returns the warped picture, which is `output` unless it still has to be resized."""
        source = ir if ir.shape == self._source.shape else resize_into(ir, self._source)
        warped = output if output.shape == self._warped.shape else self._warped
        cv2.remap(source, *self._maps, cv2.INTER_LINEAR, warped, cv2.BORDER_REPLICATE)
        if output.shape != (2 * warped.shape[0], 2 * warped.shape[1]):
            return warped
        repeat_edges(warped)
        double(warped, output)
        return output

    def overlaps(self) -> bool:
        """Whether any output pixel lies within the IR picture."""
        (x, y), (width, height) = self._maps, size_of(self._source)
        return bool(np.any((x > -1) & (x < width) & (y > -1) & (y < height)))

    def sample(self, mask: Plane, size: Size) -> Plane:
        """Warps a mask of the IR picture to `size`. The result is 0 outside the IR's view."""
        mask = cv2.resize(mask, size_of(self._source), interpolation=cv2.INTER_NEAREST)
        map_x, map_y = (cv2.resize(coordinates, size) for coordinates in self._maps)
        return cv2.remap(mask, map_x, map_y, cv2.INTER_NEAREST)


def _zoom(calibration: Calibration, ir_size: Size) -> float:
    """How many output pixels wide the IR's central pixel is."""
    origin, *ends = calibration.to_visible(
        np.divide(ir_size, 2) + np.array([(0, 0), (1, 0), (0, 1)])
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
