"""Converts decoded pixels to the layout that each kind of sensor publishes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.pixels import VisibleScale, as_thermal


def pixel_converter(kind: str, bits: int | None = None) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Returns the conversion for one stream of a "camera", "thermal" or "depth" sensor."""
    as_visible = VisibleScale(bits).as_visible
    return {"camera": as_visible, "thermal": as_thermal, "depth": _as_depth}[kind]


def _as_depth(pixels: NDArray[Any]) -> NDArray[Any]:
    if pixels.ndim == 2 and pixels.dtype == np.uint16:
        return pixels
    if pixels.ndim == 2 and pixels.dtype.kind == "f":
        return pixels.astype(np.float32, copy=False)
    raise InputError(
        f"the picture has {pixels.dtype} {'grey' if pixels.ndim == 2 else 'colour'} pixels, which "
        "are not depths; give one channel of 16-bit millimetres or of floating-point metres"
    )
