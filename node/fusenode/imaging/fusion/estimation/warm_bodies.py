"""Carries warm bodies past the coarse levels of the pyramid.

In the paper's model, a sensor sees beta s + alpha. The heat that a body gives off belongs to the
thermal sensor's offset alpha, since the camera cannot see it. If it were fused as detail, it would
have to win against lamps and texture on every level. Each level that it lost would dim the body,
and each that it won would leave a dark margin, because detail has a mean of zero.

So `body_finding` draws a matte round each body. Within it, on the quarter-size level:

- The thermal pictures are replaced by their ground, which is the picture without small things.
- The other pictures keep their faint detail, but lamps and dark clothes are compressed. That
  happens round an upright body at night, and by day where they show its shape more faintly.
- What remains is fused as usual, and the thermal picture less its ground is added back.

On the two finer levels, `affine_model` sets its weights within the matte to the same effect.
"""

import numpy as np

from fusenode.imaging.fusion.estimation import body_finding
from fusenode.imaging.fusion.estimation.body_finding import (
    COMPRESSION,
    GAIN,
    GROUND,
    MATTE,
    ONE,
    RIM,
    SHARPENING,
)
from fusenode.imaging.fusion.exposure import ramp
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import enlarge, repeat_row_edges
from fusenode.jit.kernels import kernel
from fusenode.jit.lane_access import load, load_shorts, store, store_rounded
from fusenode.jit.lanes import LANES, SHORT_LANES, clip, maximum, splat, sqrt, total
from fusenode.jit.planes import (
    FLOAT32,
    FLOAT_STACK,
    FLOATS,
    SENSOR_FLAGS,
    SHORT_STACK,
    SHORTS,
    Plane,
    plane,
)

BODY_LEVEL = 2


class WarmBodies:
    """Finds the warm bodies in each frame, removes them, and later restores them.

    Attributes:
        maps: The maps of `body_finding`, on the quarter-size level and on coarser ones.
        floor: The lowest level that sharpening may give a pixel, at a quarter of the size.
        bleaching: The share of the colour that is removed, at a quarter of the size.
        max_contrast: The grey levels to which the other sensors are compressed within the matte.
        glare: From 0 to 1, how far white areas must be dimmed for the bodies on them to show.
        is_sharpened: Whether the thermal picture is dim, so that its bodies are sharpened.
    """

    def __init__(
        self, thermal: tuple[bool, ...], pyramid: list[Plane], trusts: list[Plane]
    ) -> None:
        """`pyramid` has the sensors' pictures on each level, and `trusts` their cells' trust."""
        level = max(len(pyramid) - 3, BODY_LEVEL + 1)  # People are a few pixels wide on it.
        self._thermal, self._pictures = thermal, pyramid[BODY_LEVEL : level + 2]
        # A level's cells are as large as the pixels of the level two above it.
        self._fine_trusts, self._coarse_trusts = trusts[BODY_LEVEL - 2], trusts[level - 2]
        self.maps = [
            plane((GROUND + len(thermal), *pictures.shape[1:]), np.int16)
            for pictures in self._pictures[:-1]
        ]
        self._small_grounds = plane(self._pictures[-1].shape, np.int16)
        self._scratch = plane((body_finding.SCRATCH_PLANES, *pyramid[level].shape[1:]))
        shape = pyramid[BODY_LEVEL].shape[1:]
        self.floor, (self._heat, self.bleaching) = plane(shape, np.int16), plane((2, *shape))
        self.max_contrast, self.glare, self.is_sharpened = 1.0, 0.0, False
        self._darkness = 0.0

    def remove(self, darkness: float, renewal: float, rest: Plane, *, has_camera: bool) -> None:
        """Writes the sensors' quarter-size pictures into `rest`, without their bodies.

        `renewal` is the least share by which the maps follow this frame.
        """
        inputs = self._thermal, self._pictures[-2], self._coarse_trusts, self.maps[-1]
        mean, deviation = body_finding.find_grounds(
            *inputs, self._pictures[-1], self._scratch, self._small_grounds
        )
        dimness = ramp(mean, *FUSION.dim_thermal_levels)
        usual, dim = FUSION.warmth_deviations, FUSION.dim_warmth_deviations
        deviations = _between((_between(usual, darkness), _between(dim, darkness)), dimness)
        threshold = FUSION.min_warmth + deviations * deviation if has_camera else 256.0
        renewal = max(renewal, FUSION.body_update_rate)
        gain = 1 + dimness * darkness * (FUSION.sharpened_gain - 1)
        sharpening = dimness * _between(FUSION.sharpening, darkness)
        settings = mean, threshold, darkness, renewal, gain, sharpening
        glare = body_finding.find_bodies(*inputs, *settings, self._scratch)
        self.glare += renewal * (glare - self.glare)
        self.is_sharpened = dimness > 0
        self.max_contrast = _between(FUSION.max_contrast_near_bodies, darkness)
        self._darkness = darkness
        for level in reversed(range(1, len(self.maps))):
            enlarge(self.maps[level], self.maps[level - 1])
        inputs = self._thermal, self._pictures[0], self._fine_trusts, self.maps[0]
        remove_bodies(*inputs, self.max_contrast, rest, self._heat)

    def restore(self, fused: Plane, noise: Plane) -> None:
        """Adds the bodies to the quarter-size picture, and their sharpening to its `noise`."""
        inputs = self.maps[0], self._heat, FUSION.bleaching * self._darkness
        restore_bodies(*inputs, fused, self.floor, self.bleaching, noise)


def _between(limits: tuple[float, float], share: float) -> float:
    return limits[0] + share * (limits[1] - limits[0])


@kernel((SENSOR_FLAGS, SHORT_STACK, FLOAT_STACK, SHORT_STACK, FLOAT32, SHORT_STACK, FLOATS))
def remove_bodies(
    thermal: tuple[bool, ...],
    pictures: Plane,
    trusts: Plane,
    maps: Plane,
    max_contrast: float,
    rest: Plane,
    heat: Plane,
) -> None:
    """Fills `rest`, and writes what is to be added back into `heat`."""
    rows, columns = heat.shape
    for y in range(rows):
        for i in range(len(thermal)):
            for x in range(0, columns, SHORT_LANES):
                store(rest, (i, y, x), load_shorts(pictures, (i, y, x)))
        for x in range(0, columns, LANES):
            matte, warmest = load(maps, (MATTE, y, x)) * (1 / ONE), splat(-255)
            if total(matte) > 0:
                for i in range(len(thermal)):
                    level = load(pictures, (i, y, x))
                    removed = level - load(maps, (GROUND + i, y, x))
                    if thermal[i]:
                        warmest = maximum(warmest, load(trusts, (i, y, x)) * removed)
                    else:
                        kept = max_contrast / sqrt(removed * removed + max_contrast * max_contrast)
                        compression = load(maps, (COMPRESSION, y, x)) * (1 / ONE)
                        removed = compression * (1 - kept) * removed
                    store_rounded(rest, (i, y, x), clip(level - matte * removed, 0, 255))
            store(heat, (y, x), matte * load(maps, (GAIN, y, x)) * (1 / ONE) * warmest)
        for i in range(len(thermal)):
            repeat_row_edges(rest[i], y)


@kernel((SHORT_STACK, FLOATS, FLOAT32, SHORTS, SHORTS, FLOATS, FLOATS))
def restore_bodies(
    maps: Plane,
    heat: Plane,
    max_bleaching: float,
    fused: Plane,
    floor: Plane,
    bleaching: Plane,
    noise: Plane,
) -> None:
    for y in range(fused.shape[0]):
        for x in range(0, fused.shape[1], SHORT_LANES):
            store(
                floor,
                (y, x),
                maximum(load_shorts(fused, (y, x)) - load_shorts(maps, (RIM, y, x)), 0),
            )
        for x in range(0, fused.shape[1], LANES):
            store_rounded(fused, (y, x), clip(load(fused, (y, x)) + load(heat, (y, x)), 0, 255))
            compression = load(maps, (MATTE, y, x)) * load(maps, (COMPRESSION, y, x))
            store(bleaching, (y, x), compression * (max_bleaching / ONE**2))
            gain = 1 + load(maps, (SHARPENING, y, x)) * (1 / ONE)
            store(noise, (y, x), gain * gain * load(noise, (y, x)))
        repeat_row_edges(fused, y)
