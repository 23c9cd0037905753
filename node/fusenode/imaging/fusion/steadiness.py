"""Where nothing has moved, the last posterior is the prior: a Kalman filter on the fused picture.

The new picture y has noise variance R, and the last one, p, has u R. For a still cell,

    posterior = y + keep (p - y)        keep = 1 / (1 + u)        u <- keep^2 u + (1 - keep)^2

To make it robust, no pixel is held further from y than a limit. That is as large as the noise in a
still cell, and falls to a few grey levels as the cell's mean square of p - y outgrows (1 + u) R.
All pixels share the largest keep; a cell's own keep sets its limit and its u. The last picture is
stored as (rows, 2, columns / 2): even pixels, then odd ones.
"""

import math

import numpy as np
from numba import boolean, float32, float64

from fusenode.imaging.fusion.kernels import Bands, banded_kernel, inlined, kernel, rows_of_band
from fusenode.imaging.fusion.planes import (
    BYTES,
    FLOATS,
    SHORT_STACK,
    SHORTS,
    Plane,
    halved,
    plane,
    shift_into,
)
from fusenode.jit.lane_access import (
    PIXEL_BITS,
    load,
    load_pairs,
    load_shorts,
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

STILL_KEEP = 0.88  # Even a still scene's past fades.
PAN_KEEP = 0.7  # Each move blurs the past a little.
SURPRISE_MARGIN = 1.6
TOLERANCE = 4.0  # Grey levels squared. Codecs and gain controls cause this much in a still scene.
UNSEEN_LEVELS = 2.8
REACH = 1.6  # The limit in a still cell, in standard deviations of the change that is allowed.
LEVEL_OVERLAP = 1.2  # Neighbouring levels share some noise, so it adds up to more than their sum.
CUT_SURPRISE = 4.0  # At a cut, most pixels' squared change is this many times what is allowed.
_CUBIC_SHARPNESS = -0.75
_WHITE = 255 << PIXEL_BITS


class Steadiness:
    def __init__(self, shape: tuple[int, int], bands: Bands) -> None:
        columns = halved(shape)[1]
        self._last, self._spare = (plane((shape[0], 2, columns), np.int16) for _ in range(2))
        self._shares, self._spare_shares = (plane(halved(shape, 2)) for _ in range(2))
        self._scratch = plane((2 * bands.count, columns), np.int16)
        self._bands, self._pixels = bands, shape[0] * shape[1]
        self._frames, self._panned = 0, False
        self.noise_share = 1.0  # The mean of u.

    def follow(self, motion: tuple[float, float], cell_step: tuple[int, int]) -> None:
        """Moves the past along with a panning camera."""
        self._bands.run(slide, self._pixels, self._last, *motion, self._scratch, self._spare)
        self._last, self._spare, self._panned = self._spare, self._last, True
        if any(cell_step):
            shift_into(self._spare_shares, self._shares, *cell_step)
            self._shares, self._spare_shares = self._spare_shares, self._shares

    def update(self, picture: Plane, noise: Plane, variance: Plane, *, repeated: bool) -> None:
        """Filters `picture` in place, and adds the rest of each cell's `noise` to `variance`."""
        self._frames += 1
        if self._frames == 1 or is_cut(picture, self._last, noise):
            self._frames, self._shares[:], self.noise_share = 1, 1, 1.0
            for phase in range(2):
                pixels = picture[:, phase::2]
                last = self._last[:, phase, : pixels.shape[1]]
                np.left_shift(pixels, PIXEL_BITS, out=last, dtype=np.int16)
            variance += LEVEL_OVERLAP * noise
            return
        after_a_cut = 1 / (1 + self.noise_share**4)  # Felt only if u is near 1 all over.
        most = min(1 - 1 / self._frames, after_a_cut, PAN_KEEP if self._panned else STILL_KEEP)
        state = self._last, self._shares, self._scratch
        self._bands.run(steady, self._pixels, picture, noise, most, repeated, *state, variance)
        self.noise_share, self._panned = _sampled_mean(self._shares), False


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
            allowed = SURPRISE_MARGIN * 2 * LEVEL_OVERLAP * noise[y, x] + TOLERANCE
            votes += 1 if change * change > CUT_SURPRISE * allowed else -1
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
def _held(new: Lanes, last: Lanes, renewal: Lanes, limit: Lanes) -> Lanes:
    change = last - new
    return new + minimum(maximum(change - multiply_high(renewal, change), 0 - limit), limit)


@banded_kernel((BYTES, FLOATS, float32, boolean, SHORT_STACK, FLOATS, SHORTS, FLOATS))
def steady(
    band: int,
    bands: int,
    picture: Plane,
    noise: Plane,
    most: float,
    repeated: bool,
    last: Plane,
    shares: Plane,
    scratch: Plane,
    variance: Plane,
) -> None:
    """`shares` holds u, and `most` caps keep. `scratch` has a row a band.

    A `repeated` sensor frame brings the same noise again, so u cannot fall.
    """
    rows, columns = shares.shape
    renewal = _fixed(splat(min(1 - most, 0.499)), 16)
    for row in rows_of_band(band, bands, rows):
        top, bottom = 4 * row, min(4 * row + 4, picture.shape[0])
        for x in range(0, columns, LANES):
            # Half the rows will do: what they miss is still bounded by the limit.
            squares = _squares(picture, last, top + 1, x) + _squares(picture, last, top + 2, x)
            surprise = to_floats(squares) * (1 / (8 << 10))
            share, fresh_noise = load(shares, (row, x)), LEVEL_OVERLAP * load(noise, (row, x))
            expected = (1 + share) * fresh_noise
            allowed = SURPRISE_MARGIN * expected + TOLERANCE
            stillness = allowed / maximum(surprise, allowed)
            keep = minimum(1 / (1 + share), most) * stillness * stillness
            left = keep * keep * share + (1 - keep) * (1 - keep)
            if repeated:
                left = maximum(left, minimum(share, 1))
            store(shares, (row, x), left)
            lag = keep * keep * maximum(surprise - expected, 0)
            store(variance, (row, x), load(variance, (row, x)) + left * fresh_noise + lag)
            limit = minimum(UNSEEN_LEVELS + REACH * keep * sqrt(allowed), 255)
            store(scratch, (band, 2 * x), _fixed(limit, PIXEL_BITS))
        for y in range(top, bottom):
            for x in range(0, last.shape[2], SHORT_LANES):
                limit = load_shorts(scratch, (band, x))
                even, odd = load_pairs(picture, (y, 2 * x))
                even = _held(even, load_shorts(last, (y, 0, x)), renewal, limit)
                odd = _held(odd, load_shorts(last, (y, 1, x)), renewal, limit)
                store(last, (y, 0, x), even)
                store(last, (y, 1, x), odd)
                store_pairs(picture, (y, 2 * x), even, odd)


@inlined
def _tap(distance: float) -> Lanes:
    """Keys's cubic."""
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
    """Every other pixel from x on."""
    half = min(max(x >> 1, -SHORT_LANES), scratch.shape[1])
    return load_shorts(scratch, (2 * band + (x & 1), half))


@banded_kernel((SHORT_STACK, float64, float64, SHORTS, SHORT_STACK))
def slide(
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
