"""Draws both pictures together, so that a person can check a calibration."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.calibration import Calibration, size_of
from fusenode.imaging.registration.edges import blur
from fusenode.imaging.registration.prepared_image import Image, to_grey
from fusenode.imaging.thermal import ThermalConditioner, ThermalSettings

_PANEL_PX = 960
_SQUARES = 10
_OUTLINE_BGR = 0, 140, 255
_EDGE_PERCENTILES = 80, 93
_OUTSIDE_GAIN = 0.45


def draw_overlay(
    visible: Image, ir: Image, calibration: Calibration, thermal: ThermalSettings | None = None
) -> NDArray[np.uint8]:
    """Returns two BGR panels: the IR's outlines on the visible picture, and a chequerboard."""
    zoom = _PANEL_PX / max(size_of(visible))
    size = max(1, round(visible.shape[1] * zoom)), max(1, round(visible.shape[0] * zoom))
    grey = cv2.resize(to_grey(visible), size, interpolation=cv2.INTER_AREA)
    heat = ThermalConditioner(thermal).update(ir).image
    maps = calibration.resized(size_of(visible), size_of(heat)).ir_coordinates(size, size_of(heat))
    inside = cv2.remap(np.ones_like(heat), *maps, cv2.INTER_NEAREST) > 0
    heat = np.asarray(cv2.remap(heat, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))

    backdrop = np.where(inside, grey, grey * _OUTSIDE_GAIN).astype(np.uint8)
    outlined = np.dstack([backdrop] * 3)
    outlined[_outlines(heat, inside)] = _OUTLINE_BGR
    row, column = np.indices(grey.shape) // (_PANEL_PX // _SQUARES)
    chequered = np.where(inside & ((row + column) % 2 == 0), heat, backdrop)
    return np.hstack([outlined, np.dstack([chequered] * 3)])


def _outlines(heat: Image, inside: NDArray[Any]) -> NDArray[np.bool_]:
    if not inside.any():
        return inside
    smooth = blur(heat.astype(np.float32), 1.5)
    gx, gy = (cv2.Sobel(smooth, cv2.CV_32F, *order, scale=16) for order in ((1, 0), (0, 1)))
    low, high = np.percentile(np.hypot(gx, gy)[inside], _EDGE_PERCENTILES)
    edges = cv2.Canny(gx.astype(np.int16), gy.astype(np.int16), low, high, L2gradient=True)
    return np.asarray((edges > 0) & inside)
