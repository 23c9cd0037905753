"""Finds how many of a picture's 16 bits its camera uses."""

import logging
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

log = logging.getLogger("fusewire")


class BitDepth:
    """Converts one camera's pictures to 8 bits. It may use 10, 12 or 14 bits, at either end of 16.

    The depth is inferred from all pictures so far, so a dark picture stays dark.
    """

    def __init__(self) -> None:
        self._used = 0  # the bits that were set in any pixel

    def to_8_bits(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Takes 8- or 16-bit pixels of any shape."""
        if pixels.itemsize == 1:
            return pixels
        self._used |= int(np.bitwise_or.reduce(pixels, axis=None))
        highest = self._used.bit_length()
        lowest = (self._used & -self._used).bit_length() - 1
        # If a picture is finer than 8 bits and never sets the lowest two, it uses the high end.
        is_high = lowest >= 2 and highest - lowest > 8
        bits = 16 if is_high else max(highest + highest % 2, 8)
        if bits < 16:
            _report(bits)
        scaled: NDArray[Any] = pixels >> (bits - 8)
        return scaled.astype(np.uint8)


@cache
def _report(bits: int) -> None:
    log.info("a 16-bit picture has no value above %d, so that is taken as white", 2**bits - 1)
