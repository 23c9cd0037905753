"""A Kalman filter on the fused picture: where nothing has moved, the last result is the prior.

The new picture y has noise variance R. The last result p has u R, where u is its "noise share". For
a still cell,

    posterior = y + keep (p - y)        keep = 1 / (1 + u)        u <- keep^2 u + (1 - keep)^2

So that moving things leave no trail, the posterior may differ from y only by a limit. In a still
cell, the limit is as large as the noise. It falls to a few grey levels as the cell's mean square of
p - y exceeds (1 + u) R. For speed, all pixels are mixed with the same, largest keep; a cell's own
keep sets only its limit and its u.

The last result is stored as (rows, 2, columns / 2): the even pixels, and then the odd ones.
"""

import math

import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import Bands, banded_kernel, inlined, kernel, rows_of_band
from fusenode.jit.lane_access import (
    PIXEL_BITS,
    load,
    load_pairs,
    load_shorts,
    prefetch,
    store,
    store_pairs,
)
from fusenode.jit.lanes import (
    LANES,
    SHORT_LANES,
    Lanes,
    maximum,
    minimum,
    multiply_high,
    multiply_pairs,
    splat,
    sqrt,
    to_floats,
    to_shorts,
)
from fusenode.jit.planes import (
    BYTES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    SHORT_STACK,
    SHORTS,
    Plane,
    halved,
    plane,
    shift_into,
)

_CUBIC_SHARPNESS = -0.75
_WHITE = 255 << PIXEL_BITS


class TemporalFilter:
    """Holds the last result and each cell's noise share."""

    def __init__(self, shape: tuple[int, int], bands: Bands) -> None:
        columns = halved(shape)[1]
        self._last, self._spare = (plane((shape[0], 2, columns), np.int16) for _ in range(2))
        self._noise_shares, self._spare_noise_shares = (plane(halved(shape, 2)) for _ in range(2))
        self._scratch = plane((2 * bands.count, columns), np.int16)
        self._bands, self._pixels = bands, shape[0] * shape[1]
        self._frames, self._panned = 0, False
        self.noise_share = 1.0  # The mean of u.
        self.still_keep = 0.0  # The last frame's keep, halved if the camera moved.

    def follow(self, motion: tuple[float, float], cell_step: tuple[int, int]) -> None:
        """Shifts the last result by `motion` pixels, and the noise shares by `cell_step` cells."""
        self._bands.run(
            shift_picture, self._pixels, self._last, *motion, self._scratch, self._spare
        )
        self._last, self._spare, self._panned = self._spare, self._last, True
        if any(cell_step):
            shift_into(self._spare_noise_shares, self._noise_shares, *cell_step)
            self._noise_shares, self._spare_noise_shares = (
                self._spare_noise_shares,
                self._noise_shares,
            )

    def update(self, picture: Plane, noise: Plane, variance: Plane, repeats: int) -> None:
        """Filters `picture` in place, and adds each cell's remaining `noise` to `variance`.

        `repeats` counts how often a sensor has sent the same frame again, with the same noise.
        """
        self._frames += 1
        if self._frames == 1 or is_cut(picture, self._last, noise):
            self._frames, self._noise_shares[:], self.noise_share = 1, 1, 1.0
            self.still_keep = 0.0
            for phase in range(2):
                pixels = picture[:, phase::2]
                last = self._last[:, phase, : pixels.shape[1]]
                np.left_shift(pixels, PIXEL_BITS, out=last, dtype=np.int16)
            variance += FUSION.level_noise_overlap * noise
            return
        after_a_cut = 1 / (1 + self.noise_share**4)  # Matters only if u is near 1 everywhere.
        max_keep = min(
            1 - 1 / self._frames,
            after_a_cut,
            FUSION.max_keep_panning if self._panned else FUSION.max_keep_still,
        )
        self.still_keep = max_keep / 2 if self._panned else max_keep
        min_share = (1 - max_keep ** (repeats + 1)) ** 2
        state = self._last, self._noise_shares, self._scratch
        self._bands.run(
            filter_picture, self._pixels, picture, noise, max_keep, min_share, *state, variance
        )
        self.noise_share, self._panned = _sampled_mean(self._noise_shares), False


@kernel((FLOATS,))
def _sampled_mean(cells: Plane) -> float:
    total, count = 0.0, 0
    for y in range(0, cells.shape[0], 1 + cells.shape[0] // 16):
        for x in range(0, cells.shape[1], 1 + cells.shape[1] // 16):
            total, count = total + cells[y, x], count + 1
    return total / count


@kernel((BYTES, SHORT_STACK, FLOATS))
def is_cut(picture: Plane, last: Plane, noise: Plane) -> bool:
    """Whether most of a sparse grid of pixels has changed by far more than noise explains."""
    votes = 0
    for y in range(0, noise.shape[0], 1 + noise.shape[0] // 16):
        for x in range(0, noise.shape[1], 1 + noise.shape[1] // 16):
            change = last[4 * y, 0, 2 * x] / (1 << PIXEL_BITS) - picture[4 * y, 4 * x]
            allowed = (
                FUSION.change_margin * 2 * FUSION.level_noise_overlap * noise[y, x]
                + FUSION.change_tolerance
            )
            votes += 1 if change * change > FUSION.cut_ratio * allowed else -1
    return votes > 0


@inlined
def _fixed(weight: Lanes, bits: int) -> Lanes:
    return to_shorts(weight * (1 << bits), weight * (1 << bits))


@inlined
def _squares(picture: Plane, last: Plane, y: int, x: int) -> Lanes:
    """(p - y)^2 over one row of each cell, with 10 bits after the point."""
    y = min(y, picture.shape[0] - 1)
    even, odd = load_pairs(picture, (y, 4 * x))
    even = (load_shorts(last, (y, 0, 2 * x)) - even) >> 2
    odd = (load_shorts(last, (y, 1, 2 * x)) - odd) >> 2
    return multiply_pairs(even, even) + multiply_pairs(odd, odd)


@inlined
def _filtered(new: Lanes, last: Lanes, renewal: Lanes, limit: Lanes) -> Lanes:
    """Returns the posterior, within `limit` of the new pixel. `renewal` is 1 - keep."""
    change = last - new
    return new + minimum(maximum(change - multiply_high(renewal, change), 0 - limit), limit)


@banded_kernel((BYTES, FLOATS, FLOAT32, FLOAT32, SHORT_STACK, FLOATS, SHORTS, FLOATS))
def filter_picture(
    band: int,
    bands: int,
    picture: Plane,
    noise: Plane,
    max_keep: float,
    min_share: float,
    last: Plane,
    noise_shares: Plane,
    scratch: Plane,
    variance: Plane,
) -> None:
    """Filters `picture` in place, and updates `last`, `noise_shares` (u) and `variance`.

    u stays above `min_share`. `scratch` has one row for each band.
    """
    rows, columns = noise_shares.shape
    renewal = _fixed(splat(min(1 - max_keep, 0.499)), 16)
    for row in rows_of_band(band, bands, rows):
        top, bottom = 4 * row, min(4 * row + 4, picture.shape[0])
        for x in range(0, columns, LANES):
            prefetch(noise, (row + 1, x))
            prefetch(noise_shares, (row + 1, x))
            prefetch(variance, (row + 1, x))
            # Two of the four rows are enough, since the limit bounds any change that they miss.
            squares = _squares(picture, last, top + 1, x) + _squares(picture, last, top + 2, x)
            squared_change = to_floats(squares) * (1 / (8 << 10))
            share, fresh_noise = (
                load(noise_shares, (row, x)),
                FUSION.level_noise_overlap * load(noise, (row, x)),
            )
            expected = (1 + share) * fresh_noise
            allowed = FUSION.change_margin * expected + FUSION.change_tolerance
            stillness = allowed / maximum(squared_change, allowed)
            keep = minimum(1 / (1 + share), max_keep) * stillness * stillness
            left = maximum(keep * keep * share + (1 - keep) * (1 - keep), min_share)
            store(noise_shares, (row, x), left)
            lag = keep * keep * maximum(squared_change - expected, 0)
            store(variance, (row, x), load(variance, (row, x)) + left * fresh_noise + lag)
            limit = minimum(
                FUSION.min_limit_levels + FUSION.limit_deviations * keep * sqrt(allowed), 255
            )
            store(scratch, (band, 2 * x), _fixed(limit, PIXEL_BITS))
        for y in range(top, bottom):
            for x in range(0, last.shape[2], SHORT_LANES):
                prefetch(picture, (y + 4, 2 * x))
                for phase in range(2):
                    prefetch(last, (y + 4, phase, x))
                limit = load_shorts(scratch, (band, x))
                even, odd = load_pairs(picture, (y, 2 * x))
                even = _filtered(even, load_shorts(last, (y, 0, x)), renewal, limit)
                odd = _filtered(odd, load_shorts(last, (y, 1, x)), renewal, limit)
                store(last, (y, 0, x), even)
                store(last, (y, 1, x), odd)
                store_pairs(picture, (y, 2 * x), even, odd)


@inlined
def _tap(distance: float) -> Lanes:
    """Returns the weight of Keys's cubic interpolation at this distance, in fixed point."""
    near = ((_CUBIC_SHARPNESS + 2) * distance - (_CUBIC_SHARPNESS + 3)) * distance * distance + 1
    far = _CUBIC_SHARPNESS * (distance - 1) * (distance - 2) * (distance - 2)
    return _fixed(splat(near if distance < 1 else far), 14)


@inlined
def _taps(fraction: float) -> tuple[Lanes, ...]:
    return _tap(1 + fraction), _tap(fraction), _tap(1 - fraction), _tap(2 - fraction)


@inlined
def _cubic(taps: tuple[Lanes, ...], p0: Lanes, p1: Lanes, p2: Lanes, p3: Lanes) -> Lanes:
    quarter = multiply_high(taps[0], p0) + multiply_high(taps[1], p1)
    quarter += multiply_high(taps[2], p2) + multiply_high(taps[3], p3) + 2
    return minimum(maximum(quarter, 0), _WHITE >> 2) << 2


@inlined
def _row(last: Plane, y: int, phase: int, x: int) -> Lanes:
    return load_shorts(last, (min(max(y, 0), last.shape[0] - 1), phase, x))


@inlined
def _column(scratch: Plane, band: int, x: int) -> Lanes:
    """Loads every second pixel, starting at x."""
    half = min(max(x >> 1, -SHORT_LANES), scratch.shape[1])
    return load_shorts(scratch, (2 * band + (x & 1), half))


@banded_kernel((SHORT_STACK, FLOAT64, FLOAT64, SHORTS, SHORT_STACK))
def shift_picture(
    band: int, bands: int, last: Plane, dx: float, dy: float, scratch: Plane, moved: Plane
) -> None:
    """moved(x, y) = last(x - dx, y - dy). `scratch` has two rows a band."""
    rows, _, columns = last.shape
    left, up = math.floor(-dx), math.floor(-dy)
    across, down = _taps(-dx - left), _taps(-dy - up)
    for y in rows_of_band(band, bands, rows):
        for phase in range(2):
            for x in range(0, columns, SHORT_LANES):
                p0, p1 = _row(last, y + up - 1, phase, x), _row(last, y + up, phase, x)
                p2, p3 = _row(last, y + up + 1, phase, x), _row(last, y + up + 2, phase, x)
                store(scratch, (2 * band + phase, x), _cubic(down, p0, p1, p2, p3))
        first, final = scratch[2 * band, 0], scratch[2 * band + 1, columns - 1]
        for phase in range(2):
            for x in range(0, SHORT_LANES, LANES):
                store(scratch, (2 * band + phase, x - SHORT_LANES), first)
                store(scratch, (2 * band + phase, x + columns), final)
        for phase in range(2):
            for x in range(0, columns, SHORT_LANES):
                at = 2 * x + phase + left
                p0, p1 = _column(scratch, band, at - 1), _column(scratch, band, at)
                p2, p3 = _column(scratch, band, at + 1), _column(scratch, band, at + 2)
                store(moved, (y, phase, x), _cubic(across, p0, p1, p2, p3))
