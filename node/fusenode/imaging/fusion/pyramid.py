"""The kernels that build a Laplacian pyramid, measure its moments, and blend it into a picture.

A level's detail is `fine - expand(coarse)`. It is recomputed rather than stored, since that is
cheaper than the memory traffic. Pixels are handled in quads, the 2x2 under one coarse pixel;
statistics and weights belong to cells of 4x4. Borders repeat the edge pixel.

The arithmetic is 16-bit fixed point, and the binomial filters are chains of averages, which
cannot overflow.
"""

from typing import Any, TypeAlias

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import banded_kernel, inlined, kernel, rows_of_band
from fusenode.jit.lane_access import (
    PIXEL_BITS,
    is_finest,
    load_pairs,
    load_shorts,
    store,
    store_pairs,
)
from fusenode.jit.lanes import (
    LANES,
    SHORT_LANES,
    Lanes,
    average,
    maximum,
    minimum,
    multiply_high,
    multiply_pairs,
    sqrt,
    to_floats,
    to_shorts,
    unzipped,
)
from fusenode.jit.planes import (
    BYTES,
    FLOAT32,
    FLOAT_STACK,
    FLOATS,
    PICTURE,
    SHORT_STACK,
    SHORTS,
    Plane,
)

Quad: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]

# Bits after the binary point. Pixels have 7, so a pixel times four weights keeps 5 of its top half.
_DETAIL_BITS, WEIGHT_BITS = 5, 12
_TO_DETAIL = PIXEL_BITS - _DETAIL_BITS
_ALMOST_ONE = 2**15 - 1
_WHITE = 255 << _DETAIL_BITS

# A cell's moments: the means of products of the sensors' details a and b, and their salience.
AA, BB, AB, SALIENCE_A, SALIENCE_B = MOMENTS = range(5)
# A cell's weights. Where a level has all five, the first two are for when the visible sensor leads
# and the last two for when the IR does, and they are mixed quad by quad.
WEIGHT_A, WEIGHT_B, WEIGHT_REFERENCE, IR_LED_WEIGHT_A, IR_LED_WEIGHT_B = WEIGHTS = range(5)


@inlined
def _second_nearest(y: int, rows: int) -> int:
    """Of `rows` at half the resolution, the one that is nearest to row y after y // 2."""
    return min(max((y >> 1) + 2 * (y & 1) - 1, 0), rows - 1)


@inlined
def _one_six_one(before: Lanes, centre: Lanes, after: Lanes) -> Lanes:
    return average(average(average(before, after), centre), centre)


@inlined
def _binomial(x0: Lanes, x1: Lanes, x2: Lanes, x3: Lanes, x4: Lanes) -> Lanes:
    """(1 4 6 4 1) / 16."""
    return average(_one_six_one(x0, x2, x4), average(x1, x3))


@inlined
def _sixteen_down(fine: Plane, rows: tuple[int, ...], x: int) -> Lanes:
    """Blurs 16 columns vertically."""
    above = load_shorts(fine, (rows[0], x)), load_shorts(fine, (rows[1], x))
    below = load_shorts(fine, (rows[3], x)), load_shorts(fine, (rows[4], x))
    return _binomial(above[0], above[1], load_shorts(fine, (rows[2], x)), below[0], below[1])


@inlined
def _blur_down(fine: Plane, y: int, x: int) -> tuple[Lanes, Lanes]:
    """Blurs 32 columns vertically, and returns the even and the odd ones.

    The two branches give the same result, in the order that is fastest for bytes and for shorts.
    """
    last = fine.shape[0] - 1
    rows = max(y - 2, 0), max(y - 1, 0), y, min(y + 1, last), min(y + 2, last)
    if not is_finest(fine):
        left, right = _sixteen_down(fine, rows, x), _sixteen_down(fine, rows, x + SHORT_LANES)
        columns: tuple[Lanes, Lanes] = unzipped(left, right)
        return columns
    y0, y1 = load_pairs(fine, (rows[0], x)), load_pairs(fine, (rows[1], x))
    y2, y3, y4 = (
        load_pairs(fine, (y, x)),
        load_pairs(fine, (rows[3], x)),
        load_pairs(fine, (rows[4], x)),
    )
    even = _binomial(y0[0], y1[0], y2[0], y3[0], y4[0])
    return even, _binomial(y0[1], y1[1], y2[1], y3[1], y4[1])


@inlined
def _expand_down(coarse: Plane, y: int, x: int) -> tuple[Lanes, Lanes]:
    above, centre = load_shorts(coarse, (max(y - 1, 0), x)), load_shorts(coarse, (y, x))
    below = load_shorts(coarse, (min(y + 1, coarse.shape[0] - 1), x))
    return _one_six_one(above, centre, below), average(centre, below)


@inlined
def _expand(coarse: Plane, y: int, x: int, fine: Plane) -> Quad:
    """Returns the quad that `coarse` predicts: (1 6 1) / 8 at even pixels, (1 1) / 2 at odd ones.

    On the finest level, linear interpolation is enough, since its artefacts are too small to see.
    """
    if is_finest(fine):
        below = min(y + 1, coarse.shape[0] - 1)
        here, east = load_shorts(coarse, (y, x)), load_shorts(coarse, (y, x + 1))
        south, south_east = load_shorts(coarse, (below, x)), load_shorts(coarse, (below, x + 1))
        top = average(here, east)
        return here, top, average(here, south), average(top, average(south, south_east))
    left, centre = _expand_down(coarse, y, x - 1), _expand_down(coarse, y, x)
    right = _expand_down(coarse, y, x + 1)
    return (
        _one_six_one(left[0], centre[0], right[0]),
        average(centre[0], right[0]),
        _one_six_one(left[1], centre[1], right[1]),
        average(centre[1], right[1]),
    )


@inlined
def _quad(fine: Plane, y: int, x: int) -> Quad:
    top = load_pairs(fine, (2 * y, 2 * x))
    bottom = load_pairs(fine, (min(2 * y + 1, fine.shape[0] - 1), 2 * x))
    return top[0], top[1], bottom[0], bottom[1]


@inlined
def _detail(fine: Plane, coarse: Plane, y: int, x: int) -> Quad:
    sharp, smooth = _quad(fine, y, x), _expand(coarse, y, x, fine)
    return sharp[0] - smooth[0], sharp[1] - smooth[1], sharp[2] - smooth[2], sharp[3] - smooth[3]


@inlined
def _repeat_edges(rows: Plane, y: int) -> None:
    store(rows, (y, -LANES), rows[y, 0])
    store(rows, (y, rows.shape[1]), rows[y, rows.shape[1] - 1])


@kernel((BYTES,), (SHORTS,))
def repeat_edges(picture: Plane) -> None:
    """Fills the margins of a picture that no kernel wrote."""
    for y in range(picture.shape[0]):
        _repeat_edges(picture, y)


@banded_kernel(*((fine, SHORTS, SHORTS) for fine in (PICTURE, SHORTS)))
def reduce(band: int, bands: int, fine: Plane, coarse: Plane, scratch: Plane) -> None:
    """Blurs with the binomial filter and keeps the even pixels. `scratch` has two rows a band."""
    even, odd, width = 2 * band, 2 * band + 1, coarse.shape[1]
    for y in rows_of_band(band, bands, coarse.shape[0]):
        for x in range(0, width, SHORT_LANES):
            columns = _blur_down(fine, 2 * y, 2 * x)
            store(scratch, (even, x), columns[0])
            store(scratch, (odd, x), columns[1])
        left, right = scratch[even, 0], scratch[even if fine.shape[1] % 2 else odd, width - 1]
        store(scratch, (even, -LANES), left)
        store(scratch, (odd, -LANES), left)
        store(scratch, (even, width), right)
        store(scratch, (odd, width - 1), right)
        for x in range(0, width, SHORT_LANES):
            x0, x1 = load_shorts(scratch, (even, x - 1)), load_shorts(scratch, (odd, x - 1))
            x2, x3 = load_shorts(scratch, (even, x)), load_shorts(scratch, (odd, x))
            store(coarse, (y, x), _binomial(x0, x1, x2, x3, load_shorts(scratch, (even, x + 1))))
        _repeat_edges(coarse, y)


@inlined
def _three_one(near: Lanes, far: Lanes) -> Lanes:
    return average(average(near, far), near)


@kernel((BYTES, BYTES))
def double(half: Plane, whole: Plane) -> None:
    """Like `cv2.resize` to twice the size with linear interpolation, in a quarter of the time."""
    for y in range(whole.shape[0]):
        near, far = y >> 1, _second_nearest(y, half.shape[0])
        for x in range(0, half.shape[1], SHORT_LANES):
            left = _three_one(load_shorts(half, (near, x - 1)), load_shorts(half, (far, x - 1)))
            centre = _three_one(load_shorts(half, (near, x)), load_shorts(half, (far, x)))
            right = _three_one(load_shorts(half, (near, x + 1)), load_shorts(half, (far, x + 1)))
            store_pairs(whole, (y, 2 * x), _three_one(centre, left), _three_one(centre, right))


@inlined
def _dot(u: Quad, v: Quad) -> Lanes:
    top = multiply_pairs(u[0], v[0]) + multiply_pairs(u[1], v[1])
    return top + multiply_pairs(u[2], v[2]) + multiply_pairs(u[3], v[3])


@inlined
def _narrowed(u: Quad) -> Quad:
    return u[0] >> _TO_DETAIL, u[1] >> _TO_DETAIL, u[2] >> _TO_DETAIL, u[3] >> _TO_DETAIL


@inlined
def _products(pictures: tuple[Plane, ...], y: int, x: int) -> tuple[Lanes, ...]:
    a = _narrowed(_detail(pictures[0], pictures[2], y, x))
    b = _narrowed(_detail(pictures[1], pictures[3], y, x))
    return _dot(a, a), _dot(b, b), _dot(a, b)


@inlined
def _cell_mean(upper: Lanes, lower: Lanes) -> Lanes:
    # The offset keeps running means of a flat picture from decaying into slow subnormals.
    return to_floats(upper + lower) * (0.25**_DETAIL_BITS / 16) + 1e-12


@inlined
def _salience(energy: Lanes, noise: float, finer: Plane, moment: int, y: int, x: int) -> Lanes:
    """Returns how far a sensor's detail stands above its noise, on this and all finer levels."""
    salience = sqrt(maximum(energy - FUSION.salience_threshold * noise, 0))
    if finer.size:
        upper = load_pairs(finer, (2 * y, moment, 2 * x))
        lower = load_pairs(finer, (min(2 * y + 1, finer.shape[0] - 1), moment, 2 * x))
        salience += FUSION.finer_salience_gain / 4 * (upper[0] + upper[1] + lower[0] + lower[1])
    return salience


def _on_either_level(*others: Any, fused: bool = False) -> list[tuple[Any, ...]]:
    """The signatures for the finest level, whose pictures are bytes, and for all the others."""
    return [
        (fine, fine, SHORTS, SHORTS, *others, *[result] * fused)
        for fine, result in ((PICTURE, BYTES), (SHORTS, SHORTS))
    ]


@banded_kernel(*_on_either_level(FLOAT32, FLOAT32, FLOAT_STACK, FLOAT_STACK))
def measure(
    band: int,
    bands: int,
    fine_a: Plane,
    fine_b: Plane,
    coarse_a: Plane,
    coarse_b: Plane,
    noise_a: float,
    noise_b: float,
    finer: Plane,
    moments: Plane,
) -> None:
    """Fills `moments` (rows, MOMENTS, columns). `finer` is the level below's, or empty."""
    pictures, columns = (fine_a, fine_b, coarse_a, coarse_b), moments.shape[2]
    for y in rows_of_band(band, bands, moments.shape[0]):
        for x in range(0, columns, LANES):
            upper = _products(pictures, 2 * y, 2 * x)
            lower = _products(pictures, min(2 * y + 1, coarse_a.shape[0] - 1), 2 * x)
            aa, bb = _cell_mean(upper[AA], lower[AA]), _cell_mean(upper[BB], lower[BB])
            store(moments, (y, AA, x), aa)
            store(moments, (y, BB, x), bb)
            store(moments, (y, AB, x), _cell_mean(upper[AB], lower[AB]))
            store(moments, (y, SALIENCE_A, x), _salience(aa, noise_a, finer, SALIENCE_A, y, x))
            store(moments, (y, SALIENCE_B, x), _salience(bb, noise_b, finer, SALIENCE_B, y, x))
        for moment in range(moments.shape[1]):
            store(moments, (y, moment, -LANES), moments[y, moment, 0])
            store(moments, (y, moment, columns), moments[y, moment, columns - 1])


@inlined
def _weight(weights: Plane, which: int, y: int, x: int) -> Lanes:
    """Four times a quad's weight, interpolated between the two nearest rows of cells."""
    far = _second_nearest(y, weights.shape[0])
    return 3 * load_shorts(weights, (y >> 1, which, x)) + load_shorts(weights, (far, which, x))


@inlined
def _mixed(first: Lanes, second: Lanes, share: Lanes) -> Lanes:
    return (multiply_high(first, share) + multiply_high(second, _ALMOST_ONE - share) + 1) << 1


@inlined
def _weighted(weight: Lanes, u: Quad) -> Quad:
    return (
        multiply_high(weight, u[0]),
        multiply_high(weight, u[1]),
        multiply_high(weight, u[2]),
        multiply_high(weight, u[3]),
    )


@inlined
def _sum(u: Quad, v: Quad) -> Quad:
    return u[0] + v[0], u[1] + v[1], u[2] + v[2], u[3] + v[3]


@inlined
def _pixel(s: Lanes, smooth: Lanes) -> Lanes:
    """Adds the fused detail `s` to the expanded coarser level. The 1 offsets rounding down."""
    return minimum(maximum(s + 1 + (smooth >> _TO_DETAIL), 0), _WHITE) << _TO_DETAIL


@banded_kernel(*_on_either_level(SHORTS, SHORT_STACK, FLOATS, SHORTS, fused=True))
def blend(
    band: int,
    bands: int,
    fine_a: Plane,
    fine_b: Plane,
    coarse_a: Plane,
    coarse_b: Plane,
    reference: Plane,
    weights: Plane,
    lead: Plane,
    coarse_fused: Plane,
    fused: Plane,
) -> None:
    """fused = weights . (a, b, reference) + expand(coarse_fused), clipped to black and white.

    `weights` is (cell rows, WEIGHTS, quad columns). `reference` is a detail, or empty. `lead` is
    the next finer level's, which has one cell for each quad here.
    """
    for y in rows_of_band(band, bands, coarse_a.shape[0]):
        lower = min(2 * y + 1, fused.shape[0] - 1)
        for x in range(0, coarse_a.shape[1], SHORT_LANES):
            weight_a, weight_b = _weight(weights, WEIGHT_A, y, x), _weight(weights, WEIGHT_B, y, x)
            if not is_finest(fused) and weights.shape[1] > IR_LED_WEIGHT_B:
                even, odd = load_pairs(lead, (y, x))
                leads = to_shorts(even * _ALMOST_ONE, odd * _ALMOST_ONE)
                weight_a = _mixed(weight_a, _weight(weights, IR_LED_WEIGHT_A, y, x), leads)
                weight_b = _mixed(weight_b, _weight(weights, IR_LED_WEIGHT_B, y, x), leads)
            s = _weighted(weight_a, _detail(fine_a, coarse_a, y, x))
            s = _sum(s, _weighted(weight_b, _detail(fine_b, coarse_b, y, x)))
            if reference.size:
                s = _sum(
                    s, _weighted(_weight(weights, WEIGHT_REFERENCE, y, x), _quad(reference, y, x))
                )
            smooth = _expand(coarse_fused, y, x, fused)
            store_pairs(fused, (lower, 2 * x), _pixel(s[2], smooth[2]), _pixel(s[3], smooth[3]))
            store_pairs(fused, (2 * y, 2 * x), _pixel(s[0], smooth[0]), _pixel(s[1], smooth[1]))
        if not is_finest(fused):  # The finest level is the picture itself, and is never expanded.
            _repeat_edges(fused, 2 * y)
            _repeat_edges(fused, lower)
