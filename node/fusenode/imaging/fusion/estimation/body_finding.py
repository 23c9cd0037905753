"""Finds compact warm bodies on a coarse level of the pyramid, and describes them in maps.

The maps are a stack of pictures, in which the grey level ONE stands for 1:

- MATTE is 1 on and round a body.
- COMPRESSION is 1 where the camera's contrast must give way to the body's, and 0 where it is kept.
- GAIN scales a body's contrast, so that a faint one is seen and a hot one stays below white. It is
  0 where the camera shows the same shape as well, so that parallax cannot draw it twice.
- SHARPENING is the share by which the finest detail round a body is raised.
- RIM is how many grey levels below its surroundings the sharpening may push a pixel.
- GROUND + i is sensor i's picture without its small things, whether bright or dark.
"""

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import enlarge_picture, repeat_row_edges
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import PIXEL_BITS, load, store, store_rounded
from fusenode.jit.lanes import LANES, Lanes, clip, maximum, minimum, splat
from fusenode.jit.planes import FLOAT32, FLOAT_STACK, SENSOR_FLAGS, SHORT_STACK, Plane

MATTE, COMPRESSION, GAIN, SHARPENING, RIM, GROUND = range(6)
ONE = 128
SCRATCH_PLANES = 11

_STEPS = 2**PIXEL_BITS
_MAX_GAIN = 1.99  # What a map can hold.
_MIN, _MAX, _SUM = range(3)
_WARMTH, _PEAK, _CONTRAST, _TALL, _WIDE, _BRIGHTEST, _EDGE = range(7)
_PRODUCT, _WARMTH_SQUARED, _CONTRAST_SQUARED, _BETWEEN = range(7, SCRATCH_PLANES)
_INPUTS = SENSOR_FLAGS, SHORT_STACK, FLOAT_STACK, SHORT_STACK


@inlined
def _combined(x: Lanes, y: Lanes, operation: int) -> Lanes:
    return x + y if operation == _SUM else maximum(x, y) if operation == _MAX else minimum(x, y)


@inlined
def _filter(picture: Plane, radii: tuple[int, int], operation: int, between: Plane) -> None:
    """Replaces each pixel by the _MIN, _MAX or _SUM over a box of these (across, down) radii."""
    (rows, columns), (across, down) = picture.shape, radii
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = load(picture, (y, x))
            for step in range(1, down + 1):
                above, below = (max(y - step, 0), x), (min(y + step, rows - 1), x)
                pair = _combined(load(picture, above), load(picture, below), operation)
                value = _combined(value, pair, operation)
            store(between, (y, x), value)
        repeat_row_edges(between, y)
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = load(between, (y, x))
            for step in range(1, across + 1):
                left, right = load(between, (y, x - step)), load(between, (y, x + step))
                value = _combined(value, _combined(left, right, operation), operation)
            store(picture, (y, x), value)
        repeat_row_edges(picture, y)


@inlined
def _smoothed(picture: Plane, y: int, x: int) -> Lanes:
    """Returns the mean over 3x3 pixels."""
    total = splat(0)
    for row in max(y - 1, 0), y, min(y + 1, len(picture) - 1):
        total += load(picture, (row, x - 1)) + load(picture, (row, x)) + load(picture, (row, x + 1))
    return total * (1 / 9)


@kernel((*_INPUTS, SHORT_STACK, FLOAT_STACK, SHORT_STACK))
def find_grounds(
    thermal: tuple[bool, ...],
    pictures: Plane,
    trusts: Plane,
    maps: Plane,
    small_pictures: Plane,
    scratch: Plane,
    small_grounds: Plane,
) -> tuple[float, float]:
    """Fills the GROUND maps, by an opening and then a closing of the half-size `small_pictures`.

    Returns:
        The mean grey level of the thermal picture with the widest view, and its mean absolute
        deviation from its ground.
    """
    rows, columns = small_pictures.shape[1:]
    ground, between = scratch[0, :rows, :columns], scratch[1, :rows, :columns]
    widest, mean, deviation = 0.0, 255.0, 0.0
    for i in range(len(thermal)):
        for y in range(rows):
            for x in range(0, columns, LANES):
                store(ground, (y, x), load(small_pictures, (i, y, x)))
        for operation in _MIN, _MAX, _MAX, _MIN:
            _filter(ground, FUSION.ground_radii_px, operation, between)
        for y in range(rows):
            for x in range(0, columns, LANES):
                store_rounded(small_grounds, (i, y, x), clip(load(ground, (y, x)), 0, 255))
            repeat_row_edges(small_grounds[i], y)
        enlarge_picture(small_grounds[i], maps[GROUND + i])
        area = levels = deviations = 0.0
        for y in range(0, pictures.shape[1] if thermal[i] else 0, 2):
            for x in range(0, pictures.shape[2], 2):
                trust, level = trusts[i, y, x], pictures[i, y, x]
                area, levels = area + trust, levels + trust * level
                deviations += trust * abs(level - maps[GROUND + i, y, x])
        if area > widest:
            widest, mean, deviation = area, levels / (_STEPS * area), deviations / (_STEPS * area)
    return mean, deviation


@inlined
def _contrasts(
    thermal: tuple[bool, ...],
    pictures: Plane,
    trusts: Plane,
    maps: Plane,
    mean: float,
    y: int,
    x: int,
) -> tuple[Lanes, Lanes]:
    """Returns the thermal sensors' warmth, and the others' strongest contrast, over three rows.

    People are tall, so the rows favour them. Nothing that is colder than the `mean` counts as warm,
    or a branch against the sky would.
    """
    warmth = brightest = darkest = splat(0)
    for i in range(len(thermal)):
        excess = splat(0)
        for row in max(y - 1, 0), y, min(y + 1, pictures.shape[1] - 1):
            ground = maximum(load(maps, (GROUND + i, row, x)), mean if thermal[i] else 0)
            excess += load(pictures, (i, row, x)) - ground
        excess = excess * load(trusts, (i, y, x)) * (1 / 3)
        if thermal[i]:
            warmth = maximum(warmth, excess)
        else:
            brightest, darkest = maximum(brightest, excess), minimum(darkest, excess)
    return warmth, brightest + darkest


@inlined
def _edge(picture: Plane, y: int, x: int) -> Lanes:
    """Returns the larger of the differences across and down, between the pixel's neighbours."""
    across = load(picture, (y, x + 1)) - load(picture, (y, x - 1))
    down = load(picture, (min(y + 1, len(picture) - 1), x)) - load(picture, (max(y - 1, 0), x))
    return maximum(maximum(across, 0 - across), maximum(down, 0 - down))


@inlined
def _survey(
    thermal: tuple[bool, ...], pictures: Plane, trusts: Plane, maps: Plane, mean: float, near: Plane
) -> None:
    """Fills `near` with what lies round each pixel: its extremes, and sums for a correlation."""
    for y in range(near.shape[1]):
        for x in range(0, near.shape[2], LANES):
            warmth, contrast = _contrasts(thermal, pictures, trusts, maps, mean, y, x)
            for which in _WARMTH, _PEAK, _TALL, _WIDE:
                store(near, (which, y, x), warmth)
            store(near, (_CONTRAST, y, x), maximum(contrast, 0 - contrast))
            store(near, (_BRIGHTEST, y, x), load(pictures, (0, y, x)))
            store(near, (_EDGE, y, x), _edge(pictures[0], y, x))
            store(near, (_PRODUCT, y, x), warmth * contrast)
            store(near, (_WARMTH_SQUARED, y, x), warmth * warmth)
            store(near, (_CONTRAST_SQUARED, y, x), contrast * contrast)
    reach = FUSION.body_reach_px
    _filter(near[_TALL], (0, FUSION.upright_radius_px), _SUM, near[_BETWEEN])
    _filter(near[_WIDE], (FUSION.upright_radius_px, 0), _SUM, near[_BETWEEN])
    for which in _WARMTH, _TALL, _WIDE:
        _filter(near[which], (reach, reach), _MAX, near[_BETWEEN])
    # The rest look twice as far, so that one decision serves the whole matte.
    for which in _PEAK, _CONTRAST, _BRIGHTEST, _EDGE:
        _filter(near[which], (2 * reach, 2 * reach), _MAX, near[_BETWEEN])
    for which in _PRODUCT, _WARMTH_SQUARED, _CONTRAST_SQUARED:
        _filter(near[which], (3 * reach, 3 * reach), _SUM, near[_BETWEEN])


@inlined
def _ramp(x: Lanes, limits: tuple[float, float]) -> Lanes:
    return clip((x - limits[0]) * (1 / (limits[1] - limits[0])), 0, 1)


@inlined
def _is_glare(near: Plane, y: int, x: int) -> Lanes:
    """Whether what the camera shows on a body is brighter than its ground, and white or soft."""
    softness = load(near, (_CONTRAST, y, x)) / (load(near, (_EDGE, y, x)) + 1)
    is_white = _ramp(load(near, (_BRIGHTEST, y, x)), FUSION.lamp_levels)
    is_brighter = _ramp(load(near, (_PRODUCT, y, x)), (0.0, 1.0))
    return is_brighter * maximum(is_white, _ramp(softness, FUSION.glare_softness))


@inlined
def _follow(maps: Plane, at: tuple[int, int, int], target: Lanes, renewal: float) -> None:
    level = load(maps, at)
    level += renewal * (target - level)
    store_rounded(maps, at, maximum(level - 0.5 / _STEPS, 0))  # Rounding would never reach 0.


@kernel((*_INPUTS, *[FLOAT32] * 6, FLOAT_STACK))
def find_bodies(
    thermal: tuple[bool, ...],
    pictures: Plane,
    trusts: Plane,
    maps: Plane,
    mean: float,
    threshold: float,
    darkness: float,
    renewal: float,
    usual_gain: float,
    sharpening: float,
    scratch: Plane,
) -> float:
    """Fills the maps other than the grounds.

    Args:
        thermal: Whether each sensor is thermal.
        pictures: The sensors' pictures.
        trusts: Their trust at each pixel.
        maps: Holds the grounds, and receives the rest.
        mean: The mean thermal grey level.
        threshold: A body begins to count at this warmth.
        darkness: 0 by day, and 1 by night, when the others always give way to an upright body.
        renewal: The weight of this frame in the maps. They follow slowly, or they would flicker.
        usual_gain: The gain of a body that is neither faint nor hot.
        sharpening: The sharpening round a body.
        scratch: Working planes.

    Returns:
        From 0 to 1, how white the brightest ground under a body is.
    """
    _survey(thermal, pictures, trusts, maps, mean, scratch)
    quickly = max(renewal, FUSION.matte_update_rate)
    (rows, columns), warmths, glares = scratch.shape[1:], scratch[_WARMTH], scratch[_BETWEEN]
    for y in range(rows):
        for x in range(0, columns, LANES):
            warmth, peak = _smoothed(warmths, y, x), _smoothed(scratch[_PEAK], y, x) + 1
            slimness = _smoothed(scratch[_TALL], y, x) / (_smoothed(scratch[_WIDE], y, x) + 1)
            uprightness = _ramp(slimness, FUSION.upright_slimness)
            dominance = peak / ((1 - darkness) * _smoothed(scratch[_CONTRAST], y, x) + 1e-3)
            # The choice is sharp, since dark clothes and their warmth would cancel in a mixture.
            dominance += load(maps, (COMPRESSION, y, x)) * (FUSION.dominance_hysteresis / ONE)
            dominance = maximum(
                _ramp(dominance, FUSION.thermal_dominance), _is_glare(scratch, y, x)
            )
            product = load(scratch, (_PRODUCT, y, x))
            squares = load(scratch, (_WARMTH_SQUARED, y, x))
            squares = squares * load(scratch, (_CONTRAST_SQUARED, y, x))
            sameness = _ramp(product * product / (squares + 1), FUSION.same_shape_correlation)
            # The matte reaches further round a shape that both show, to cover its parallax.
            limits = threshold, FUSION.full_warmth * threshold
            matte = maximum(_ramp(warmth, limits), sameness * _ramp(peak, limits))
            ground = load(maps, (GROUND, y, x))
            room = maximum(FUSION.body_white - ground, FUSION.min_body_room)
            most = usual_gain + matte * (_MAX_GAIN - usual_gain)
            gain = minimum(clip(FUSION.min_body_contrast / peak, usual_gain, most), room / peak)
            gain = gain * (1 - (1 - dominance) * sameness)
            compression = dominance * (sameness + darkness * (uprightness - sameness))
            _follow(maps, (MATTE, y, x), ONE * matte, quickly)
            _follow(maps, (COMPRESSION, y, x), ONE * compression, renewal)
            _follow(maps, (GAIN, y, x), ONE * gain, renewal)
            _follow(maps, (SHARPENING, y, x), ONE * sharpening * matte, quickly)
            _follow(maps, (RIM, y, x), FUSION.rim_share * sharpening * gain * warmth, quickly)
            whiteness = _ramp(ground, (FUSION.glare_level, FUSION.body_white))
            store(glares, (y, x), matte * dominance * whiteness)
        for which in range(GROUND):
            repeat_row_edges(maps[which], y)
    glare = 0.0
    for y in range(0, rows, FUSION.body_reach_px):
        for x in range(0, columns, FUSION.body_reach_px):
            glare = max(glare, glares[y, x])
    return glare
