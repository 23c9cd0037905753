"""Converts a visible or thermal camera's frames to 8 bits, for recognition or display."""

from typing import Any

from numpy.typing import NDArray

from fusenode.imaging.pixels import VisibleScale
from fusenode.imaging.thermal import ThermalConditioner


class EightBitConverter:
    """Converts one stream. 16-bit grey is treated as thermal counts, and gets a tone curve."""

    def __init__(self) -> None:
        self._conditioner, self._scale = ThermalConditioner(), VisibleScale()

    def convert(self, pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
        if pixels.dtype == "uint16" and pixels.ndim == 2:
            return self._conditioner.update(pixels).image
        return self._scale.as_visible(pixels, encoding)
