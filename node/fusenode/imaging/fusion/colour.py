"""Gives the fused brightness the visible picture's colour, with less of its noise."""

import cv2
import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import prefetch_rows
from fusenode.imaging.fusion.result import FusionByproducts
from fusenode.jit.kernels import Bands, banded_kernel, inlined, kernel, rows_of_band
from fusenode.jit.lane_access import PIXEL_BITS, load_doubled, load_shorts, store, store_levels
from fusenode.jit.lanes import (
    SHORT_LANES,
    Lanes,
    clip,
    multiply_high,
    splat,
    to_shorts,
    tripled,
)
from fusenode.jit.planes import (
    BYTES,
    CONTIGUOUS_BYTES,
    CONTIGUOUS_PICTURE,
    FLOAT32,
    FLOATS,
    INT16,
    PICTURE,
    SHORTS,
    Plane,
    plane,
)

_AMBER_BGR = (20, 150, 255)
_LUMA_256THS_BGR = (29, 150, 77)
_SAMPLE_STEP = 16
_CHROMA_BITS = 3  # Bits after the point.


class Colour:
    """Adds the visible picture's chroma (each channel less the grey) to a fused picture."""

    def __init__(self, shape: tuple[int, int], bands: Bands) -> None:
        height, width = shape
        self._last = plane((-(-height // 2), 3 * width), np.int16)
        self._padded = plane((height, 3 * width), np.uint8) if width % SHORT_LANES else None
        self._bands, self._is_first = bands, True

    def paint(
        self, bgr: Plane, grey: Plane, fused: Plane, byproducts: FusionByproducts, image: Plane
    ) -> None:
        """`grey` is the grey version of `bgr`."""
        source, target = bgr.reshape(len(bgr), -1), image.reshape(len(image), -1)
        if self._padded is not None:
            np.copyto(self._padded, source)
            source = target = self._padded
        limit = 0.0
        if byproducts.visible_noise is not None:
            limit = (
                FUSION.min_chroma_limit + FUSION.chroma_deviations * byproducts.visible_noise**0.5
            )
        keep, self._is_first = 0.0 if self._is_first else byproducts.keep, False
        pictures = source, grey, fused, byproducts.bleaching, target
        settings = round(min(limit, 255) * 2**_CHROMA_BITS), keep
        self._bands.run(recolour, fused.size, *pictures, *settings, self._last)
        if self._padded is not None:
            np.copyto(image.reshape(len(image), -1), self._padded)


@kernel((CONTIGUOUS_PICTURE, BYTES))
def to_grey(bgr: Plane, grey: Plane) -> None:
    """Like `cv2.cvtColor`, to within a level, but in 16 bits. `bgr` is (height, 3 width)."""
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            luma = 128
            for channel in range(3):
                luma += _LUMA_256THS_BGR[channel] * bgr[y, 3 * x + channel]
            grey[y, x] = np.uint16(luma) >> 8


@inlined
def _share_of(share: Lanes, x: Lanes) -> Lanes:
    """Returns the rounded product. `share` is below 1, and has 15 bits after the point."""
    return (multiply_high(share, x << 2) + 1) >> 1


@inlined
def _levels(picture: Plane, y: int, x: int) -> Lanes:
    return load_shorts(picture, (y, x)) >> PIXEL_BITS


@inlined
def _as_shares(floats: Lanes) -> Lanes:
    return to_shorts(floats * 2**15, floats * 2**15)


@banded_kernel((PICTURE, BYTES, BYTES, FLOATS, BYTES, INT16, FLOAT32, SHORTS))
def recolour(
    band: int,
    bands: int,
    bgr: Plane,
    grey: Plane,
    fused: Plane,
    bleaching: Plane,
    image: Plane,
    limit: int,
    keep: float,
    last: Plane,
) -> None:
    """image = fused + chroma. The colour pictures are (height, 3 width), and may be one array.

    The chroma is averaged over two rows, and then with the `last` average, which has the weight
    `keep`. Edges and moving things stay sharp, because no pixel's chroma is changed by more than
    `limit`. Last, the share `bleaching` of the chroma is removed.
    """
    (height, width), whole_limit = grey.shape, limit >> _CHROMA_BITS
    keeps = _as_shares(splat(keep))
    for pair in rows_of_band(band, bands, last.shape[0]):
        top, bottom = 2 * pair, min(2 * pair + 1, height - 1)
        for x in range(0, width, SHORT_LANES):
            prefetch_rows(bgr, top + 2, 2, 3 * x)
            prefetch_rows(grey, top + 2, 2, x)
            prefetch_rows(fused, top + 2, 2, x)
            greys = tripled(_levels(grey, top, x)), tripled(_levels(grey, bottom, x))
            levels = tripled(_levels(fused, top, x)), tripled(_levels(fused, bottom, x))
            cell = top >> 2, x >> 2
            is_bleached = bleaching.size and bleaching[cell] + bleaching[cell[0], cell[1] + 3] > 0
            for third in range(3):
                at = 3 * x + third * SHORT_LANES
                upper = _levels(bgr, top, at) - greys[0][third]
                lower = _levels(bgr, bottom, at) - greys[1][third]
                mean = (upper + lower) << _CHROMA_BITS - 1
                mean += _share_of(keeps, clip(load_shorts(last, (pair, at)) - mean, -limit, limit))
                store(last, (pair, at), mean)
                mean = (mean + (1 << _CHROMA_BITS - 1)) >> _CHROMA_BITS
                upper = clip(mean, upper - whole_limit, upper + whole_limit)
                lower = clip(mean, lower - whole_limit, lower + whole_limit)
                if is_bleached:
                    share = tripled(_as_shares(load_doubled(bleaching, cell)))[third]
                    upper, lower = upper - _share_of(share, upper), lower - _share_of(share, lower)
                store_levels(image, (top, at), clip(levels[0][third] + upper, 0, 255))
                store_levels(image, (bottom, at), clip(levels[1][third] + lower, 0, 255))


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
    """Tints what any thermal imager shows as much warmer than the rest of its view."""

    def __init__(self, shape: tuple[int, int], thermal: tuple[bool, ...]) -> None:
        self._warmest, self._warmth, self._trust = np.empty((3, *shape), np.uint8)
        self._thermal_sensors = [i for i, is_thermal in enumerate(thermal) if is_thermal]

    def paint(self, byproducts: FusionByproducts, image: Plane) -> None:
        self._warmest[:] = 0
        for sensor in self._thermal_sensors:
            picture = byproducts.pictures[sensor]
            mean = float(picture[::_SAMPLE_STEP, ::_SAMPLE_STEP].mean())
            span = max(255 - mean, 64)
            knots = mean + FUSION.tint_start * span, mean + FUSION.tint_full * span
            curve = np.interp(np.arange(256), knots, (0, 256 * FUSION.max_tint)).astype(np.uint8)
            cv2.LUT(picture, curve, self._warmth)
            trust = cv2.convertScaleAbs(byproducts.trusts[sensor], alpha=255)
            cv2.resize(trust, self._trust.shape[::-1], self._trust)
            cv2.multiply(self._warmth, self._trust, self._warmth, 1 / 255)
            cv2.max(self._warmest, self._warmth, self._warmest)
        tint(self._warmest, image.reshape(len(image), -1))
