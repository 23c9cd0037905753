"""Lifts a dark visible picture before it is fused.

Noise is measured after the lift, so the noise that it amplifies is filtered like any other. Only
the brightness is lifted. The colour is added afterwards, as the camera gave it.
"""

import math

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import PIXEL_BITS, load_pairs, store_pairs
from fusenode.jit.lanes import SHORT_LANES, Lanes, minimum, multiply_high, splat, to_shorts
from fusenode.jit.planes import BYTE_STACK, BYTES, FLOAT32, Plane

_SAMPLES = 32  # On each axis.
_WHITE = 255 << PIXEL_BITS


class Exposure:
    """Follows the visible picture's mean grey level.

    Attributes:
        darkness: 0 by day, and 1 by night.
        slope: The slope at black of the curve that lifts the picture. It is 1 for no lift.
    """

    def __init__(self) -> None:
        self._mean: float | None = None
        self.darkness, self.slope = 0.0, 1.0

    def meter(self, picture: Plane) -> None:
        """Small changes are ignored, because a changing curve would flicker."""
        mean = max(_sampled_mean(picture if picture.ndim == 3 else picture[..., None]), 1.0)
        play = FUSION.exposure_play * mean
        self._mean = min(max(self._mean or mean, mean - play), mean + play)
        self.darkness = ramp(self._mean, *FUSION.dusk_levels)
        self.slope = min(max(FUSION.lifted_level / self._mean, 1.0), FUSION.max_lift)


def ramp(level: float, at_zero: float, at_one: float) -> float:
    return min(max((level - at_zero) / (at_one - at_zero), 0.0), 1.0)


@kernel((BYTE_STACK.copy(readonly=True),))
def _sampled_mean(picture: Plane) -> float:
    """Returns the mean over a sparse grid of a (height, width, channels) picture."""
    height, width, channels = picture.shape
    total = count = 0
    for y in range(0, height, 1 + height // _SAMPLES):
        for channel in range(channels):
            for x in range(0, width, 1 + width // _SAMPLES):
                total, count = total + picture[y, x, channel], count + 1
    return total / count


@inlined
def _bent(level: Lanes, bend: Lanes) -> Lanes:
    """level + bend level (1 - level), where white is 1 and `bend` has 14 bits after the point."""
    rise = multiply_high(multiply_high(level, _WHITE - level) << 2, bend) << 1
    return level + minimum(rise, _WHITE - level)


@kernel((BYTES, FLOAT32, BYTES))
def lift(grey: Plane, slope: float, lifted: Plane) -> None:
    """Applies a parabola twice, which gives a `slope` of up to 4 at black and keeps white."""
    each = splat((math.sqrt(slope) - 1) * 2**14)
    bend = to_shorts(each, each)
    for y in range(grey.shape[0]):
        for x in range(0, grey.shape[1], 2 * SHORT_LANES):
            even, odd = load_pairs(grey, (y, x))
            even, odd = _bent(_bent(even, bend), bend), _bent(_bent(odd, bend), bend)
            store_pairs(lifted, (y, x), even, odd)
