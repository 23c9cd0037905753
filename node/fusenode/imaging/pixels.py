"""Converts pictures to the pixel formats that the methods take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusewire.bit_depth import BitDepth


class _StatedBitDepth(BitDepth):
    def __init__(self, bits: int) -> None:
        self._bits = bits

    def to_8_bits(self, pixels: NDArray[Any]) -> NDArray[Any]:
        if pixels.itemsize == 1:
            return pixels
        scaled: NDArray[Any] = np.minimum(pixels >> (self._bits - 8), 255)
        return scaled.astype(np.uint8)


def bit_depth(bits: int | None) -> BitDepth:
    """Returns the conversion for a camera that uses the low `bits` of 16. None infers them."""
    return _StatedBitDepth(bits) if bits else BitDepth()


class VisibleScale:
    """Converts one camera's frames to 8 bits, even if it uses only 10, 12 or 14 of 16 bits."""

    def __init__(self, bits: int | None = None) -> None:
        self._depth = bit_depth(bits)

    def as_visible(self, pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
        """Returns 8-bit grey or BGR. `encoding` is a name such as "rgb8"; BGR is the default."""
        return self._depth.to_8_bits(_grey_or_bgr(pixels, encoding))


def as_visible(pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
    """Converts a single picture to 8-bit grey or BGR. For a stream, use a `VisibleScale`."""
    return VisibleScale().as_visible(pixels, encoding)


def as_thermal(pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
    """Returns 16-bit counts, 8-bit grey, or 8-bit BGR if the camera has applied a palette."""
    pixels = _grey_or_bgr(pixels, encoding)
    if pixels.dtype == "uint8" or pixels.ndim == 2:
        return pixels
    is_grey = (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey else as_visible(pixels)


def _grey_or_bgr(pixels: NDArray[Any], encoding: str) -> NDArray[Any]:
    if pixels.dtype not in ("uint8", "uint16"):
        raise InputError(f"the picture has {pixels.dtype} pixels; give unsigned 8- or 16-bit ones")
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 2::-1] if encoding.startswith("rgb") else pixels[..., :3]
