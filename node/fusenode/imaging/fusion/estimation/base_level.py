"""Fuses the pyramid's coarsest level, which sets the picture's overall brightness.

The model leaves the scene's offset undetermined, so it is chosen for a useful picture. It starts as
the visible picture's, so that daylight keeps its brightness. A share of the other sensors' mean is
mixed in, which is larger in the dark. Glare is dimmed where they are darker, so that warm things
inside it can be seen.
"""

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import repeat_row_edges
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import PIXEL_BITS
from fusenode.jit.planes import FLOAT32, FLOAT_STACK, SHORT_STACK, SHORTS, Plane

_STEPS = 2**PIXEL_BITS


@inlined
def _others(levels: Plane, trusts: Plane, y: int, x: int) -> tuple[float, float]:
    """Returns the mean grey level of all sensors but the visible one, and their highest trust."""
    level = weight = highest = 0.0
    for i in range(1, len(levels)):
        trust = trusts[i, y, x]
        level, weight, highest = (
            level + trust * levels[i, y, x],
            weight + trust,
            max(highest, trust),
        )
    return level / (_STEPS * weight + 1e-9), highest


@inlined
def _offset(levels: Plane, trusts: Plane) -> float:
    """Returns the offset to subtract from the others, so that they never darken the night.

    By day, they may change the mean brightness only within a tolerance.
    """
    brightness = difference = trusted = 0.0
    for y in range(levels.shape[1]):
        for x in range(levels.shape[2]):
            visible, (other, trust) = levels[0, y, x] / _STEPS, _others(levels, trusts, y, x)
            brightness += visible
            difference += trust * (other - visible)
            trusted += trust
    brightness, difference = brightness / levels[0].size, difference / (trusted + 1e-5)
    daylight = (brightness - FUSION.night_mean) / (FUSION.day_mean - FUSION.night_mean)
    slack = FUSION.mean_tolerance * brightness
    daylight = min(max(daylight, 0.0), 1.0)
    return min(difference + daylight * slack, 0.0) + daylight * max(difference - slack, 0.0)


@kernel((SHORT_STACK, FLOAT_STACK, FLOAT32, SHORTS))
def blend_base(levels: Plane, trusts: Plane, glare_dimming: float, fused: Plane) -> None:
    """Fuses the sensors' base levels. `glare_dimming` is the share of glare that is removed."""
    offset = _offset(levels, trusts)
    for y in range(fused.shape[0]):
        for x in range(fused.shape[1]):
            visible, (other, trust) = levels[0, y, x] / _STEPS, _others(levels, trusts, y, x)
            darkness = max(1 - visible / FUSION.dark_level, 0.0)
            share = FUSION.base_ir_share + FUSION.dark_ir_share * darkness
            level = visible + share * (other - visible - offset)
            glare = glare_dimming * (level - FUSION.glare_level)
            level -= max(min(glare, level - other), 0.0)
            with_visible, without = visible + trust * (level - visible), trust * other
            level = min(max(without + trusts[0, y, x] * (with_visible - without), 0.0), 255.0)
            fused[y, x] = level * _STEPS + 0.5
        repeat_row_edges(fused, y)
