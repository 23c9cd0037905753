"""Brings pictures, however they are stored, into the layouts that the methods take."""

from typing import Any

from numpy.typing import NDArray

from fusenode.core.errors import InputError


class VisibleScale:
    """Follows one camera, which may fill only the low bits of 16, as a 12-bit one does.

    The depth that it infers never falls, so a dark frame stays dark.
    """

    def __init__(self) -> None:
        self._depth_bits = 8

    def as_visible(self, pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
        """8-bit grey or BGR."""
        pixels = _grey_or_bgr(pixels, encoding)
        if pixels.dtype == "uint8":
            return pixels
        used_bits = int(pixels.max()).bit_length()
        self._depth_bits = max(self._depth_bits, used_bits + used_bits % 2)
        scaled: NDArray[Any] = pixels >> (self._depth_bits - 8)
        return scaled.astype("uint8")


def as_visible(pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
    """8-bit grey or BGR, for a picture on its own. A stream needs a `VisibleScale`."""
    return VisibleScale().as_visible(pixels, encoding)


def as_thermal(pixels: NDArray[Any], encoding: str = "") -> NDArray[Any]:
    """16-bit counts, 8-bit grey, or a palette's BGR."""
    pixels = _grey_or_bgr(pixels, encoding)
    return pixels[..., 0] if pixels.dtype == "uint16" and pixels.ndim == 3 else pixels


def _grey_or_bgr(pixels: NDArray[Any], encoding: str) -> NDArray[Any]:
    if pixels.dtype not in ("uint8", "uint16"):
        raise InputError(f"the picture has {pixels.dtype} pixels; give unsigned 8- or 16-bit ones")
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 2::-1] if encoding.startswith("rgb") else pixels[..., :3]
