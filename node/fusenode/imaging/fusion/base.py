"""The pyramid's base: the scene's offset, which no sensor can observe and so has to be chosen.

It starts as the visible picture's, so that daylight keeps its brightness. Then:

- It takes a share of the IR's, which is larger in the dark.
- It takes the whole bulk of a warm body whose detail comes from the IR. Detail sums to nothing, so
  on its own it would leave a dark halo round the body.
- It dims glare where the IR is darker, to leave room for what is warm inside it.
"""

from fusenode.imaging.fusion.kernels import inlined, kernel
from fusenode.imaging.fusion.planes import FLOAT_STACK, FLOATS, SHORTS, Plane
from fusenode.jit.lane_access import PIXEL_BITS, load, load_doubled, store
from fusenode.jit.lanes import LANES, maximum, minimum

IR_SHARE = 0.25
DARK_SHARE = 0.3  # This much more at black, and nothing more from the dark level up.
DARK_LEVEL = 90.0
GLARE_LEVEL = 175.0
GLARE_DIMMING = 0.45  # Of the excess over that level.
MEAN_SLACK = 0.27  # Of the picture's mean; the IR's share of this much may show in the result's.
NIGHT_MEAN, DAY_MEAN = 50.0, 100.0

SCRATCH_PLANES = 4
_BODY_RADIUS = 4  # In base pixels: anything warm and wider than nine is landscape.
_STEPS = 2**PIXEL_BITS


@inlined
def _extreme(picture: Plane, sign: int, between: Plane, result: Plane) -> None:
    """The greatest value within a body's radius, or with a sign of -1 the least."""
    rows, columns = picture.shape
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = sign * load(picture, (y, x))
            for near in range(max(y - _BODY_RADIUS, 0), min(y + _BODY_RADIUS + 1, rows)):
                value = maximum(value, sign * load(picture, (near, x)))
            store(between, (y, x), value)
        store(between, (y, -LANES), between[y, 0])
        store(between, (y, columns), between[y, columns - 1])
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = load(between, (y, x))
            for near in range(x - _BODY_RADIUS, x + _BODY_RADIUS + 1):
                value = maximum(value, load(between, (y, near)))
            store(result, (y, x), sign * value)


@inlined
def _landscape(picture: Plane, between: Plane, result: Plane) -> None:
    """The picture without its bright bodies: a morphological opening."""
    _extreme(picture, -1, between, result)
    _extreme(result, 1, between, result)


@inlined
def _ir_offset(a: Plane, b: Plane, ir_trust: Plane) -> float:
    """What to take off the IR, so that mixing it in may brighten the night but not the day."""
    brightness = difference = trusted = 0.0
    for y in range(a.shape[0]):
        for x in range(a.shape[1]):
            brightness += a[y, x]
            difference += ir_trust[y, x] * (b[y, x] - a[y, x])
            trusted += ir_trust[y, x]
    brightness, difference = brightness / (_STEPS * a.size), difference / (_STEPS * trusted + 1e-3)
    daylight = min(max((brightness - NIGHT_MEAN) / (DAY_MEAN - NIGHT_MEAN), 0.0), 1.0)
    slack = MEAN_SLACK * brightness
    return min(difference + slack, 0.0) + daylight * max(difference - slack, 0.0)


@kernel((SHORTS, SHORTS, FLOATS, FLOATS, FLOAT_STACK, SHORTS))
def blend_base(
    a: Plane, b: Plane, ir_trust: Plane, lead: Plane, scratch: Plane, fused: Plane
) -> None:
    """`lead` is the coarsest detail's, at half this size."""
    rows, columns = a.shape
    between, ir_land, excess_land, levels = scratch[0], scratch[1], scratch[2], scratch[3]
    for y in range(rows):
        for x in range(0, columns, LANES):
            store(levels, (y, x), load(b, (y, x)) - load(a, (y, x)))
    _landscape(levels, between, excess_land)
    _landscape(b, between, ir_land)
    offset = _ir_offset(a, b, ir_trust)
    for y in range(rows):
        for x in range(0, columns, LANES):
            visible, ir = load(a, (y, x)), load(b, (y, x))
            # A body stands out in the IR, and is worth what the camera does not already show of it.
            body = minimum(ir - visible - load(excess_land, (y, x)), ir - load(ir_land, (y, x)))
            body = body * (1 - load_doubled(lead, (y >> 1, x >> 1)))
            share = IR_SHARE + DARK_SHARE * maximum(1 - visible * (1 / DARK_LEVEL), 0)
            level = visible + share * (ir - visible - offset) + (1 - share) * body
            glare = GLARE_DIMMING * (level + body - GLARE_LEVEL)
            level = level - maximum(minimum(glare, level - ir), 0)
            level = visible + load(ir_trust, (y, x)) * (level - visible)
            store(levels, (y, x), minimum(maximum(level, 0), 255) * _STEPS + 0.5)
        for x in range(columns):
            fused[y, x] = levels[y, x]
        store(fused, (y, -LANES), fused[y, 0])
        store(fused, (y, columns), fused[y, columns - 1])
