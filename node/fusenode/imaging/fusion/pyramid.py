"""The kernels that build a Laplacian pyramid, measure its moments, and blend it into a picture.

A level's detail is `fine - expand(coarse)`. It is recomputed rather than stored, since that is
cheaper than the memory traffic. Pixels are handled in quads, the 2x2 under one coarse pixel;
statistics and weights belong to cells of 4x4. Borders repeat the edge pixel. A level is a stack
that holds one picture for each sensor.

The arithmetic is 16-bit fixed point, and the binomial filters are chains of averages, which
cannot overflow.
"""

from typing import TypeAlias

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import banded_kernel, inlined, kernel, rows_of_band
from fusenode.jit.lane_access import (
    PIXEL_BITS,
    is_finest,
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
    average,
    clip,
    maximum,
    minimum,
    multiply_high,
    multiply_pairs,
    splat,
    sqrt,
    to_floats,
    to_shorts,
    unzipped,
)
from fusenode.jit.planes import (
    BYTE_STACK,
    BYTES,
    FLOAT_STACK,
    FLOAT_STACKS,
    FLOATS,
    SENSOR_FLAGS,
    SHORT_STACK,
    SHORT_STACKS,
    SHORTS,
    Plane,
)

Quad: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]

# Bits after the binary point. Pixels have 7, so a pixel times four weights keeps 5 of its top half.
_DETAIL_BITS, WEIGHT_BITS = 5, 12
TO_DETAIL = PIXEL_BITS - _DETAIL_BITS
_ALMOST_ONE = 2**15 - 1
WHITE = 255 << _DETAIL_BITS


# A cell's moments are indexed [row, moment, sensor, column]. The mean product of the details of
# sensors i and j, with j <= i, is moment PRODUCT + j of sensor i.
SALIENCE, BRIGHTNESS, CLIPPED, PRODUCT = range(4)
# The columns of a level's table of sensors. The noise variance is linear in the brightness.
NOISE_AT_BLACK, NOISE_SLOPE, MIN_NOISE, IS_DOUBTED, AGE_DOUBT = SENSOR_FIELDS = range(5)


@inlined
def _second_nearest(y: int, rows: int) -> int:
    """Of `rows` at half the resolution, the one that is nearest to row y after y // 2."""
    return min(max((y >> 1) + 2 * (y & 1) - 1, 0), rows - 1)


@inlined
def prefetch_rows(picture: Plane, top: int, count: int, x: int) -> None:
    for row in range(count):
        prefetch(picture, (top + row, x))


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
def expand(coarse: Plane, y: int, x: int, fine: Plane) -> Quad:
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
def quad(fine: Plane, y: int, x: int) -> Quad:
    top = load_pairs(fine, (2 * y, 2 * x))
    bottom = load_pairs(fine, (min(2 * y + 1, fine.shape[0] - 1), 2 * x))
    return top[0], top[1], bottom[0], bottom[1]


@inlined
def _detail(fine: Plane, coarse: Plane, y: int, x: int) -> Quad:
    sharp, smooth = quad(fine, y, x), expand(coarse, y, x, fine)
    return sharp[0] - smooth[0], sharp[1] - smooth[1], sharp[2] - smooth[2], sharp[3] - smooth[3]


@inlined
def repeat_row_edges(rows: Plane, y: int) -> None:
    store(rows, (y, -LANES), rows[y, 0])
    store(rows, (y, rows.shape[1]), rows[y, rows.shape[1] - 1])


@kernel((BYTES,), (SHORTS,))
def repeat_edges(picture: Plane) -> None:
    """Fills the margins of a picture that no kernel wrote."""
    for y in range(picture.shape[0]):
        repeat_row_edges(picture, y)


@inlined
def _reduce(band: int, bands: int, fine: Plane, coarse: Plane, scratch: Plane) -> None:
    even, odd, width = 2 * band, 2 * band + 1, coarse.shape[1]
    for y in rows_of_band(band, bands, coarse.shape[0]):
        for x in range(0, width, SHORT_LANES):
            prefetch_rows(fine, 2 * y + 3, 2, 2 * x)
            prefetch(coarse, (y, x))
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
        repeat_row_edges(coarse, y)


@banded_kernel(*((fine, SHORT_STACK, SHORTS) for fine in (BYTE_STACK, SHORT_STACK)))
def reduce(band: int, bands: int, fine: Plane, coarse: Plane, scratch: Plane) -> None:
    """Blurs each picture of a stack, and keeps the even pixels. `scratch` has two rows a band."""
    for sensor in range(len(fine)):
        _reduce(band, bands, fine[sensor], coarse[sensor], scratch)


@inlined
def enlarge_picture(coarse: Plane, fine: Plane) -> None:
    """Doubles an int16 picture's size, by the interpolation that the pyramid uses."""
    for y in range(coarse.shape[0]):
        lower = min(2 * y + 1, fine.shape[0] - 1)
        for x in range(0, coarse.shape[1], SHORT_LANES):
            smooth = expand(coarse, y, x, fine)
            store_pairs(fine, (lower, 2 * x), smooth[2], smooth[3])
            store_pairs(fine, (2 * y, 2 * x), smooth[0], smooth[1])
        repeat_row_edges(fine, 2 * y)
        repeat_row_edges(fine, lower)


@kernel((SHORT_STACK, SHORT_STACK))
def enlarge(coarse: Plane, fine: Plane) -> None:
    for i in range(len(coarse)):
        enlarge_picture(coarse[i], fine[i])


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
    return u[0] >> TO_DETAIL, u[1] >> TO_DETAIL, u[2] >> TO_DETAIL, u[3] >> TO_DETAIL


@inlined
def noise_at(brightness: Lanes, sensors: Plane, sensor: int) -> Lanes:
    """Returns a sensor's noise variance on one level, at this grey level."""
    noise = sensors[sensor, NOISE_AT_BLACK] + sensors[sensor, NOISE_SLOPE] * brightness
    return maximum(noise, sensors[sensor, MIN_NOISE])


@inlined
def _cell_mean(products: Lanes) -> Lanes:
    # The offset keeps running means of a flat picture from decaying into slow subnormals.
    return to_floats(products) * (0.25**_DETAIL_BITS / 16) + 1e-12


@inlined
def _store_quad(details: Plane, sensor: int, row: int, x: int, u: Quad) -> None:
    store(details, (sensor, row, x), u[0])
    store(details, (sensor, row + 1, x), u[1])
    store(details, (sensor, row + 2, x), u[2])
    store(details, (sensor, row + 3, x), u[3])


@inlined
def _load_quad(details: Plane, sensor: int, row: int, x: int) -> Quad:
    return (
        load_shorts(details, (sensor, row, x)),
        load_shorts(details, (sensor, row + 1, x)),
        load_shorts(details, (sensor, row + 2, x)),
        load_shorts(details, (sensor, row + 3, x)),
    )


@inlined
def _finer_mean(finer: Plane, moment: int, sensor: int, y: int, x: int) -> Lanes:
    upper = load_pairs(finer, (2 * y, moment, sensor, 2 * x))
    lower = load_pairs(finer, (min(2 * y + 1, finer.shape[0] - 1), moment, sensor, 2 * x))
    return (upper[0] + upper[1] + lower[0] + lower[1]) * 0.25


@banded_kernel(
    *(
        (fine, SHORT_STACK, FLOATS, FLOAT_STACKS, SHORT_STACKS, FLOAT_STACKS)
        for fine in (BYTE_STACK, SHORT_STACK)
    )
)
def measure(
    band: int,
    bands: int,
    fine: Plane,
    coarse: Plane,
    sensors: Plane,
    finer: Plane,
    scratch: Plane,
    moments: Plane,
) -> None:
    """Fills `moments`. `finer` holds the moments of the level below, or is empty.

    Salience is how far a sensor's detail stands above its noise, on this and all finer levels.
    CLIPPED is 1 where the picture is black or white.
    `scratch` is (bands, sensors, 8, quad columns), for the details of one row of cells.
    """
    columns, details, one = moments.shape[3], scratch[band], to_shorts(splat(1), splat(1))
    for y in rows_of_band(band, bands, moments.shape[0]):
        top, bottom = 2 * y, min(2 * y + 1, coarse.shape[1] - 1)
        for i in range(len(fine)):
            sharp, smooth = fine[i], coarse[i]
            for x in range(0, columns, LANES):
                prefetch_rows(sharp, 4 * y + 4, 4, 4 * x)
                prefetch_rows(smooth, top + 3, 2, 2 * x)
                for moment in SALIENCE, BRIGHTNESS, CLIPPED, PRODUCT, PRODUCT + i:
                    prefetch(moments, (y + 1, moment, i, x))
                upper = _narrowed(_detail(sharp, smooth, top, 2 * x))
                lower = _narrowed(_detail(sharp, smooth, bottom, 2 * x))
                _store_quad(details, i, 0, 2 * x, upper)
                _store_quad(details, i, 4, 2 * x, lower)
                energy = _cell_mean(_dot(upper, upper) + _dot(lower, lower))
                levels = multiply_pairs(load_shorts(smooth, (bottom, 2 * x)), one)
                brightness = to_floats(levels) * (0.5 / 2**PIXEL_BITS)
                noise = FUSION.salience_threshold * noise_at(brightness, sensors, i)
                salience = sqrt(maximum(energy - noise, 0))
                if is_finest(fine):
                    white = (brightness - FUSION.clipped_level) * (1 / (254 - FUSION.clipped_level))
                    clipped = maximum(white, 1 - brightness)
                else:
                    salience += FUSION.finer_salience_gain * _finer_mean(finer, SALIENCE, i, y, x)
                    clipped = FUSION.clipped_spread * _finer_mean(finer, CLIPPED, i, y, x)
                store(moments, (y, CLIPPED, i, x), clip(clipped, 0, 1))
                store(moments, (y, SALIENCE, i, x), salience)
                store(moments, (y, BRIGHTNESS, i, x), brightness)
                store(moments, (y, PRODUCT + i, i, x), energy)
            for j in range(i):
                for x in range(0, columns, LANES):
                    above = _dot(_load_quad(details, i, 0, 2 * x), _load_quad(details, j, 0, 2 * x))
                    below = _dot(_load_quad(details, i, 4, 2 * x), _load_quad(details, j, 4, 2 * x))
                    store(moments, (y, PRODUCT + j, i, x), _cell_mean(above + below))
            for moment in range(PRODUCT + i + 1):
                store(moments, (y, moment, i, -LANES), moments[y, moment, i, 0])
                store(moments, (y, moment, i, columns), moments[y, moment, i, columns - 1])


@inlined
def _weight(weights: Plane, which: int, y: int, x: int) -> Lanes:
    """Four times a quad's weight, interpolated between the two nearest rows of cells."""
    far = _second_nearest(y, weights.shape[0])
    return 3 * load_shorts(weights, (y >> 1, which, x)) + load_shorts(weights, (far, which, x))


@inlined
def _share_of(weight: Lanes, even: Lanes, odd: Lanes) -> Lanes:
    """Multiplies the even and the odd columns by shares from 0 to 1."""
    # Doubling a product instead would make LLVM multiply in 32 bits, which is much slower.
    beyond_half = to_shorts((2 * even - 1) * _ALMOST_ONE, (2 * odd - 1) * _ALMOST_ONE)
    return (weight - (weight >> 1)) + multiply_high(weight, beyond_half)


@inlined
def _with_finer_lead(weight: Lanes, of_leads: Lanes, leads: Plane, y: int, x: int) -> Lanes:
    """Adds the part of a weight that follows the finer level's lead, without overflow."""
    even, odd = load_pairs(leads, (y, x))
    part = _share_of(of_leads, even, odd)
    return minimum(weight, _ALMOST_ONE - part) + part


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
    return minimum(maximum(s + 1 + (smooth >> TO_DETAIL), 0), WHITE) << TO_DETAIL


@banded_kernel(
    *(
        (SENSOR_FLAGS, fine, SHORT_STACK, SHORTS, SHORT_STACK, FLOAT_STACK, SHORTS, fused)
        for fine, fused in ((BYTE_STACK, BYTES), (SHORT_STACK, SHORTS))
    )
)
def blend(
    band: int,
    bands: int,
    thermal: tuple[bool, ...],
    fine: Plane,
    coarse: Plane,
    reference: Plane,
    weights: Plane,
    finer_leads: Plane,
    coarse_fused: Plane,
    fused: Plane,
) -> None:
    """fused = weights . details + expand(coarse_fused), clipped to black and white.

    Args:
        band: The band of rows to work on.
        bands: The number of bands.
        thermal: One flag for each sensor. Only their number is used.
        fine: The sensors' pictures on this level.
        coarse: Those on the next coarser level.
        reference: The reference picture's detail, or an empty array.
        weights: (cell rows, weights, quad columns). The sensors' weights are followed by those of
            the finer leads and of the reference, if they are needed.
        finer_leads: The next finer level's leads, (rows, sensors, columns), or an empty array.
        coarse_fused: The fused picture on the next coarser level.
        fused: Receives the fused picture.
    """
    count, zero = len(thermal), to_shorts(splat(0), splat(0))
    for y in rows_of_band(band, bands, coarse.shape[1]):
        lower = min(2 * y + 1, fused.shape[0] - 1)
        for x in range(0, coarse.shape[2], SHORT_LANES):
            prefetch_rows(fused, 2 * y + 2, 2, 2 * x)
            s = zero, zero, zero, zero
            if reference.size:
                s = _weighted(_weight(weights, count + 1, y, x), quad(reference, y, x))
            for i in range(count):
                prefetch_rows(fine[i], 2 * y + 2, 2, 2 * x)
                prefetch(coarse, (i, y + 2, x))
                prefetch(weights, ((y >> 1) + 2, i, x))
                weight = _weight(weights, i, y, x)
                if not is_finest(fine) and finer_leads.size:
                    of_leads = _weight(weights, count, y, x)
                    weight = _with_finer_lead(weight, of_leads, finer_leads[:, i], y, x)
                s = _sum(s, _weighted(weight, _detail(fine[i], coarse[i], y, x)))
            smooth = expand(coarse_fused, y, x, fused)
            store_pairs(fused, (lower, 2 * x), _pixel(s[2], smooth[2]), _pixel(s[3], smooth[3]))
            store_pairs(fused, (2 * y, 2 * x), _pixel(s[0], smooth[0]), _pixel(s[1], smooth[1]))
        if not is_finest(fused):  # The finest level is the picture itself, and is never expanded.
            repeat_row_edges(fused, 2 * y)
            repeat_row_edges(fused, lower)
