"""Fuses the pyramid's coarsest level, which sets the picture's overall brightness.

The model leaves the scene's offset undetermined, so it is chosen for a useful picture. It starts as
the visible picture's, so that daylight keeps its brightness. Then:

- A share of the IR is mixed in, which is larger in the dark.
- A warm body whose detail comes from the IR gets its brightness from the IR too. Detail has a mean
  of zero, so on its own it would leave a dark halo round the body.
- Glare is dimmed where the IR is darker, so that warm things inside it can be seen.
"""

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import PIXEL_BITS, load, load_doubled, store
from fusenode.jit.lanes import LANES, maximum, minimum
from fusenode.jit.planes import FLOAT_STACK, FLOATS, SHORTS, Plane

SCRATCH_PLANES = 4
_STEPS = 2**PIXEL_BITS


@inlined
def _extreme(picture: Plane, sign: int, between: Plane, result: Plane) -> None:
    """Dilates the picture by a warm body's radius, or erodes it if `sign` is -1."""
    rows, columns = picture.shape
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = sign * load(picture, (y, x))
            for near in range(
                max(y - FUSION.body_radius_px, 0), min(y + FUSION.body_radius_px + 1, rows)
            ):
                value = maximum(value, sign * load(picture, (near, x)))
            store(between, (y, x), value)
        store(between, (y, -LANES), between[y, 0])
        store(between, (y, columns), between[y, columns - 1])
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = load(between, (y, x))
            for near in range(x - FUSION.body_radius_px, x + FUSION.body_radius_px + 1):
                value = maximum(value, load(between, (y, near)))
            store(result, (y, x), sign * value)


@inlined
def _opening(picture: Plane, between: Plane, result: Plane) -> None:
    """Removes small bright regions, by a morphological opening."""
    _extreme(picture, -1, between, result)
    _extreme(result, 1, between, result)


@inlined
def _ir_offset(a: Plane, b: Plane, ir_trust: Plane) -> float:
    """Returns the offset to subtract from the IR, so that it brightens night but not day."""
    brightness = difference = trusted = 0.0
    for y in range(a.shape[0]):
        for x in range(a.shape[1]):
            brightness += a[y, x]
            difference += ir_trust[y, x] * (b[y, x] - a[y, x])
            trusted += ir_trust[y, x]
    brightness, difference = brightness / (_STEPS * a.size), difference / (_STEPS * trusted + 1e-3)
    daylight = min(
        max((brightness - FUSION.night_mean) / (FUSION.day_mean - FUSION.night_mean), 0.0), 1.0
    )
    slack = FUSION.mean_tolerance * brightness
    return min(difference + slack, 0.0) + daylight * max(difference - slack, 0.0)


@kernel((SHORTS, SHORTS, FLOATS, FLOATS, FLOAT_STACK, SHORTS))
def blend_base(
    a: Plane, b: Plane, ir_trust: Plane, lead: Plane, scratch: Plane, fused: Plane
) -> None:
    """Fuses the base levels `a` and `b`. `lead` is the coarsest detail's, at half the size."""
    rows, columns = a.shape
    between, ir_background, excess_background, levels = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
    )
    for y in range(rows):
        for x in range(0, columns, LANES):
            store(levels, (y, x), load(b, (y, x)) - load(a, (y, x)))
    _opening(levels, between, excess_background)
    _opening(b, between, ir_background)
    offset = _ir_offset(a, b, ir_trust)
    for y in range(rows):
        for x in range(0, columns, LANES):
            visible, ir = load(a, (y, x)), load(b, (y, x))
            # A warm body's contrast in the IR, less the part that the camera already shows.
            body = minimum(
                ir - visible - load(excess_background, (y, x)), ir - load(ir_background, (y, x))
            )
            body = body * (1 - load_doubled(lead, (y >> 1, x >> 1)))
            share = FUSION.base_ir_share + FUSION.dark_ir_share * maximum(
                1 - visible * (1 / FUSION.dark_level), 0
            )
            level = visible + share * (ir - visible - offset) + (1 - share) * body
            glare = FUSION.glare_dimming * (level + body - FUSION.glare_level)
            level = level - maximum(minimum(glare, level - ir), 0)
            level = visible + load(ir_trust, (y, x)) * (level - visible)
            store(levels, (y, x), minimum(maximum(level, 0), 255) * _STEPS + 0.5)
        for x in range(columns):
            fused[y, x] = levels[y, x]
        store(fused, (y, -LANES), fused[y, 0])
        store(fused, (y, columns), fused[y, columns - 1])
