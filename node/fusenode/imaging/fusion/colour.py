"""Gives the fused brightness the visible picture's colour, with less of its noise."""

import cv2
import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.result import FusionByproducts
from fusenode.jit.kernels import Bands, banded_kernel, inlined, kernel, rows_of_band
from fusenode.jit.lane_access import PIXEL_BITS, load_shorts, store, store_levels
from fusenode.jit.lanes import (
    LANES,
    SHORT_LANES,
    Lanes,
    maximum,
    minimum,
    multiply_high,
    splat,
    to_shorts,
    tripled,
)
from fusenode.jit.planes import (
    BYTES,
    CONTIGUOUS_BYTES,
    FLOAT32,
    INT16,
    PICTURE,
    SHORT_STACK,
    SHORTS,
    Plane,
    plane,
)

_AMBER_BGR = (20, 150, 255)
_SAMPLE_STEP = 16
_CHROMA_BITS = 3  # Bits after the point. The sum of eight whole levels is their mean in this form.
_UPPER, _LOWER, _BOTH = _CHROMA_ROWS = range(3)


class Colour:
    """Adds the visible picture's chroma (each channel less the grey) to a fused picture."""

    def __init__(self, shape: tuple[int, int], bands: Bands) -> None:
        height, width = shape
        self._last = plane((-(-height // 2), 3 * width), np.int16)
        self._scratch = plane((bands.count, len(_CHROMA_ROWS), 3 * width), np.int16)
        self._padded = plane((height, 3 * width), np.uint8) if width % SHORT_LANES else None
        self._bands, self._is_first = bands, True

    def paint(self, bgr: Plane, fused: Plane, byproducts: FusionByproducts, image: Plane) -> None:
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
        pictures = source, byproducts.pictures[0], fused, target
        settings = round(min(limit, 255) * 2**_CHROMA_BITS), keep
        self._bands.run(recolour, fused.size, *pictures, *settings, self._last, self._scratch)
        if self._padded is not None:
            np.copyto(image.reshape(len(image), -1), self._padded)


@inlined
def _within(x: Lanes, limit: int) -> Lanes:
    return minimum(maximum(x, -limit), limit)


@inlined
def _levels(picture: Plane, y: int, x: int) -> Lanes:
    return load_shorts(picture, (y, x)) >> PIXEL_BITS


@inlined
def _store_colour(image: Plane, y: int, x: int, grey: Lanes, chroma: Lanes) -> None:
    store_levels(image, (y, x), minimum(maximum(grey + chroma, 0), 255))


@banded_kernel((PICTURE, BYTES, BYTES, BYTES, INT16, FLOAT32, SHORTS, SHORT_STACK))
def recolour(
    band: int,
    bands: int,
    bgr: Plane,
    grey: Plane,
    fused: Plane,
    image: Plane,
    limit: int,
    keep: float,
    last: Plane,
    scratch: Plane,
) -> None:
    """image = fused + chroma. The colour pictures are (height, 3 width), and may be one array.

    The chroma is averaged over two rows and three columns, and then with the `last` average, which
    has the weight `keep`. Edges and moving things stay sharp, because no pixel's chroma is changed
    by more than `limit`.
    """
    (height, width), chroma = grey.shape, scratch[band]
    half_keep, whole_limit = (
        to_shorts(splat(keep * 2**15), splat(keep * 2**15)),
        limit >> _CHROMA_BITS,
    )
    for pair in rows_of_band(band, bands, last.shape[0]):
        top, bottom = 2 * pair, min(2 * pair + 1, height - 1)
        for x in range(0, width, SHORT_LANES):
            uppers, lowers = tripled(_levels(grey, top, x)), tripled(_levels(grey, bottom, x))
            for third in range(3):
                at = 3 * x + third * SHORT_LANES
                upper = _levels(bgr, top, at) - uppers[third]
                lower = _levels(bgr, bottom, at) - lowers[third]
                store(chroma, (_UPPER, at), upper)
                store(chroma, (_LOWER, at), lower)
                store(chroma, (_BOTH, at), upper + lower)
        for channel in range(3):  # The first and last pixels are their own outer neighbours.
            store(chroma, (_BOTH, 3 * width + channel), chroma[_BOTH, 3 * width - 3 + channel])
            store(chroma, (_BOTH, -LANES - channel), chroma[_BOTH, 2 - channel])
        for x in range(0, width, SHORT_LANES):
            uppers, lowers = tripled(_levels(fused, top, x)), tripled(_levels(fused, bottom, x))
            for third in range(3):
                at = 3 * x + third * SHORT_LANES
                mean = load_shorts(chroma, (_BOTH, at - 3)) + load_shorts(chroma, (_BOTH, at + 3))
                mean += load_shorts(chroma, (_BOTH, at)) << 1
                past = _within(load_shorts(last, (pair, at)) - mean, limit)
                mean += (multiply_high(half_keep, past << 2) + 1) >> 1
                store(last, (pair, at), mean)
                mean = (mean + (1 << _CHROMA_BITS - 1)) >> _CHROMA_BITS
                upper, lower = load_shorts(chroma, (_UPPER, at)), load_shorts(chroma, (_LOWER, at))
                upper += _within(mean - upper, whole_limit)
                lower += _within(mean - lower, whole_limit)
                _store_colour(image, top, at, uppers[third], upper)
                _store_colour(image, bottom, at, lowers[third], lower)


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
        self._thermal_sensors = np.flatnonzero(thermal)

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
