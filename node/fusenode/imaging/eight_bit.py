"""Any camera's pictures as the object finder takes them."""

from typing import Any

from numpy.typing import NDArray

from fusenode.imaging.pixels import VisibleScale
from fusenode.imaging.thermal import ThermalConditioner


class EightBit:
    """16-bit grey is taken for thermal counts, and gets a steady tone curve."""

    def __init__(self) -> None:
        self._conditioner, self._scale = ThermalConditioner(), VisibleScale()

    def convert(self, pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
        if pixels.dtype == "uint16" and pixels.ndim == 2:
            return self._conditioner.update(pixels).image
        return self._scale.as_visible(pixels, encoding)
