"""Gives the fused brightness the visible picture's colour."""

import cv2
import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.result import FusionByproducts
from fusenode.jit.kernels import kernel
from fusenode.jit.lane_access import PIXEL_BITS, load_shorts, store_levels
from fusenode.jit.lanes import SHORT_LANES, maximum, minimum, tripled
from fusenode.jit.planes import CONTIGUOUS_BYTES, CONTIGUOUS_PICTURE, PICTURE, Plane

_AMBER_BGR = (20, 150, 255)
_SAMPLE_STEP = 16


@kernel((CONTIGUOUS_PICTURE, PICTURE, CONTIGUOUS_BYTES, CONTIGUOUS_BYTES))
def recolour(bgr: Plane, grey: Plane, fused: Plane, image: Plane) -> None:
    """image = bgr + (fused - grey). The colour pictures are (height, 3 width)."""
    height, width = grey.shape
    whole = width - width % SHORT_LANES  # The colour pictures have no margin to overrun.
    for y in range(height):
        for x in range(0, whole, SHORT_LANES):
            changes = tripled(
                (load_shorts(fused, (y, x)) - load_shorts(grey, (y, x))) >> PIXEL_BITS
            )
            for third in range(3):
                at = y, 3 * x + third * SHORT_LANES
                levels = (load_shorts(bgr, at) >> PIXEL_BITS) + changes[third]
                store_levels(image, at, minimum(maximum(levels, 0), 255))
        for x in range(3 * whole, 3 * width):
            level = np.int64(bgr[y, x]) + fused[y, x // 3] - grey[y, x // 3]
            image[y, x] = min(max(level, 0), 255)


@kernel((CONTIGUOUS_BYTES, CONTIGUOUS_BYTES))
def tint(warmth: Plane, image: Plane) -> None:
    """Moves each pixel warmth / 256 of the way to amber. `image` is (height, 3 width)."""
    for y in range(warmth.shape[0]):
        for x in range(warmth.shape[1]):
            share = np.uint16(warmth[y, x])
            for channel in range(3):
                mixed = (256 - share) * image[y, 3 * x + channel] + share * _AMBER_BGR[channel]
                image[y, 3 * x + channel] = np.uint16(mixed) >> 8


class WarmHighlights:
    """Tints what is much warmer than the rest of the view."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._warmth, self._trust = np.empty(shape, np.uint8), np.empty(shape, np.uint8)

    def paint(self, fused: FusionByproducts, image: Plane) -> None:
        mean = float(fused.ir_picture[::_SAMPLE_STEP, ::_SAMPLE_STEP].mean())
        span = max(255 - mean, 64)
        knots = mean + FUSION.tint_start * span, mean + FUSION.tint_full * span
        curve = np.interp(np.arange(256), knots, (0, 256 * FUSION.max_tint)).astype(np.uint8)
        cv2.LUT(fused.ir_picture, curve, self._warmth)
        trust = cv2.convertScaleAbs(fused.ir_trust, alpha=255)
        cv2.resize(trust, self._trust.shape[::-1], self._trust)
        cv2.multiply(self._warmth, self._trust, self._warmth, 1 / 255)
        tint(self._warmth, image.reshape(len(image), -1))
