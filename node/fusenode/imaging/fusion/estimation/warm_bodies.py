"""Carries warm bodies past the coarse levels of the pyramid, and lifts a dark scene.

In the paper's model, a sensor sees beta s + alpha. The heat that a body gives off belongs to the
thermal sensor's offset alpha, since the camera cannot see it. If it were fused as detail, it would
have to win against lamps and texture on every level. Each level that it lost would dim the body,
and each that it won would leave a dark margin, because detail has a mean of zero.

So on the quarter-size level, the bodies are taken out of every sensor's picture:

    warmth = thermal picture - ground        (the ground is the picture without small warm regions)

What remains is fused as usual. Then the warmth is added back, with a gain that amplifies a dim
thermal picture and keeps the body below white. On the two finer levels, the thermal sensors get
extra votes and the same gain near a body, so that they draw its outline.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import repeat_row_edges
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import PIXEL_BITS, load, store, store_rounded
from fusenode.jit.lanes import LANES, Lanes, clip, maximum, minimum, splat
from fusenode.jit.planes import FLOAT32, FLOAT_STACK, FLOATS, SHORT_STACK, SHORTS, Plane, plane

BODY_LEVEL = 2
# The maps on that level. PEAK is the highest warmth within reach, and NEARNESS is 1 near a body.
_WARMTH, _PEAK, _NEARNESS, _SPARE = _MAPS = range(4)
_STEPS = 2**PIXEL_BITS


class WarmBodies:
    """Finds the warm bodies in each frame.

    Attributes:
        votes: The thermal sensors' extra votes in each cell of the finest level.
        gains: The contrast of the other sensors, and of the thermal ones, in those cells.
    """

    def __init__(
        self, thermal: Sequence[bool], shape: Sequence[int], ground: Sequence[int]
    ) -> None:
        self._thermal = np.float32(thermal).reshape(1, -1)
        self._maps, self.gains = plane((len(_MAPS), *shape)), plane((2, *shape))
        self.votes = plane(tuple(shape))
        self._small_grounds = plane((len(thermal) + 1, *ground))  # The last is working space.
        self._grounds = plane((len(thermal), *shape))
        self._resizes = list(zip(self._small_grounds, self._grounds, strict=False))
        self._thermal_mean = 255.0

    def remove(
        self, pictures: Plane, trusts: Plane, coarse: Plane, coarse_trusts: Plane, rest: Plane
    ) -> None:
        """Writes the quarter-size `pictures` into `rest`, without their bodies."""
        found = find_grounds(coarse, coarse_trusts, self._thermal, self._small_grounds)
        self._thermal_mean, deviation = found
        for small, ground in self._resizes:
            cv2.resize(small, ground.shape[::-1], ground)
        threshold = FUSION.min_warmth + FUSION.warmth_deviations * deviation
        find_bodies(
            pictures, self._grounds, trusts, self._thermal, threshold, self._maps, self.votes
        )
        remove_bodies(pictures, self._grounds, self._maps, rest)

    def restore(self, fused: Plane, mean_level: float, *, enhance: bool) -> float:
        """Lifts the quarter-size picture `fused`, adds the bodies, and returns the lift."""
        lift = gain = 1.0
        if enhance:
            lift = min(max(FUSION.dark_scene_level / (mean_level + 1e-3), 1), FUSION.max_lift)
            gain = FUSION.dim_ir_level / (self._thermal_mean + 1e-3)
        restore_bodies(fused, self._maps, lift, min(max(gain, 1), FUSION.max_body_gain), self.gains)
        return lift


@inlined
def _dilate(picture: Plane, radius: int, sign: int, between: Plane, result: Plane) -> None:
    """Dilates the picture by a square, or erodes it if `sign` is -1."""
    rows, columns = picture.shape
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = sign * load(picture, (y, x))
            for near in range(-radius, radius + 1):
                row = min(max(y + near, 0), rows - 1)
                value = maximum(value, sign * load(picture, (row, x)))
            store(between, (y, x), value)
        repeat_row_edges(between, y)
    for y in range(rows):
        for x in range(0, columns, LANES):
            value = load(between, (y, x))
            for near in range(-radius, radius + 1):
                value = maximum(value, load(between, (y, x + near)))
            store(result, (y, x), sign * value)


@inlined
def _open(picture: Plane, between: Plane) -> None:
    """Removes small bright regions in place, by a morphological opening."""
    for sign in -1, 1:
        _dilate(picture, FUSION.ground_radius_px, sign, between, picture)


@inlined
def _mean_and_deviation(picture: Plane, trusts: Plane) -> tuple[float, float, float]:
    """Returns the mean and the mean absolute deviation of the trusted part, and its area."""
    area, total, deviation = 1e-6, 0.0, 0.0
    for y in range(picture.shape[0]):
        for x in range(picture.shape[1]):
            area, total = area + trusts[y, x], total + trusts[y, x] * picture[y, x]
    mean = total / area
    for y in range(picture.shape[0]):
        for x in range(picture.shape[1]):
            deviation += trusts[y, x] * abs(picture[y, x] - mean)
    return mean / _STEPS, deviation / (area * _STEPS), area


@kernel((SHORT_STACK, FLOAT_STACK, FLOATS, FLOAT_STACK))
def find_grounds(
    pictures: Plane, trusts: Plane, thermal: Plane, grounds: Plane
) -> tuple[float, float]:
    """Finds what each sensor would see without the bodies.

    A thermal ground is the picture's opening, but no colder than its mean, so that a branch against
    a cold sky is not a body. Any other sensor's ground follows from the opening of its difference
    from the thermal picture with the widest view. That picture's mean and deviation are returned.
    """
    (count, rows, columns), between = pictures.shape, grounds[-1]
    widest, widest_area, result = 0, 0.0, (255.0, 0.0)
    for i in range(count):
        if thermal[0, i]:
            mean, deviation, area = _mean_and_deviation(pictures[i], trusts[i])
            if area > widest_area:
                widest, widest_area, result = i, area, (mean, deviation)
            for y in range(rows):
                for x in range(0, columns, LANES):
                    store(grounds, (i, y, x), maximum(load(pictures, (i, y, x)), mean))
            _open(grounds[i], between)
    for i in range(count):
        if not thermal[0, i]:
            for y in range(rows):
                for x in range(0, columns, LANES):
                    excess = load(pictures, (widest, y, x)) - load(pictures, (i, y, x))
                    store(grounds, (i, y, x), excess)
            _open(grounds[i], between)
            for y in range(rows):
                for x in range(0, columns, LANES):
                    ground = load(grounds, (widest, y, x)) - load(grounds, (i, y, x))
                    store(grounds, (i, y, x), ground)
    return result


@kernel((SHORT_STACK, FLOAT_STACK, FLOAT_STACK, FLOATS, FLOAT32, FLOAT_STACK, FLOATS))
def find_bodies(
    pictures: Plane,
    grounds: Plane,
    trusts: Plane,
    thermal: Plane,
    threshold: float,
    maps: Plane,
    votes: Plane,
) -> None:
    """Fills `maps` and `votes`. A region is more and more a body from `threshold` to twice that."""
    count, rows, columns = pictures.shape
    for y in range(rows):
        for x in range(0, columns, LANES):
            warmth = splat(0)
            for i in range(count):
                if thermal[0, i]:
                    excess = load(pictures, (i, y, x)) - load(grounds, (i, y, x))
                    warmth = maximum(warmth, load(trusts, (i, y, x)) * excess)
            store(maps, (_WARMTH, y, x), warmth)
    _dilate(maps[_WARMTH], FUSION.body_reach_cells, 1, maps[_SPARE], maps[_PEAK])
    for y in range(rows):
        for x in range(0, columns, LANES):
            peak = load(maps, (_PEAK, y, x))
            nearness = clip(peak * (1 / threshold) - 1, 0, 1)
            store(maps, (_NEARNESS, y, x), nearness)
            store(votes, (y, x), FUSION.warm_vote_gain * nearness * peak)


@inlined
def _body(maps: Plane, y: int, x: int) -> Lanes:
    return load(maps, (_NEARNESS, y, x)) * load(maps, (_WARMTH, y, x))


@kernel((SHORT_STACK, FLOAT_STACK, FLOAT_STACK, SHORT_STACK))
def remove_bodies(pictures: Plane, grounds: Plane, maps: Plane, rest: Plane) -> None:
    """Moves each picture towards its ground, by no more than the warmth allows."""
    count, rows, columns = pictures.shape
    for y in range(rows):
        for i in range(count):
            for x in range(0, columns, LANES):
                body, level = _body(maps, y, x), load(pictures, (i, y, x))
                lamp = load(maps, (_NEARNESS, y, x)) * load(maps, (_PEAK, y, x))
                down = maximum(body, FUSION.glare_removal * lamp)
                level += clip(load(grounds, (i, y, x)) - level, 0 - down, FUSION.max_fill * body)
                store_rounded(rest, (i, y, x), clip(level, 0, 255))
            repeat_row_edges(rest[i], y)


@kernel((SHORTS, FLOAT_STACK, FLOAT32, FLOAT32, FLOAT_STACK))
def restore_bodies(fused: Plane, maps: Plane, lift: float, gain: float, gains: Plane) -> None:
    """Applies a tone curve with slope `lift` at black, adds the bodies, and fills `gains`."""
    for y in range(fused.shape[0]):
        for x in range(0, fused.shape[1], LANES):
            level = load(fused, (y, x))
            shoulder = 1 / (1 + (lift - 1) * (1 / 255) * level)
            level, slope = lift * shoulder * level, lift * shoulder * shoulder
            room = (FUSION.body_white - level) / (load(maps, (_PEAK, y, x)) + 1)
            body_gain = clip(room, FUSION.min_body_gain, gain)
            store_rounded(fused, (y, x), minimum(level + body_gain * _body(maps, y, x), 255))
            fine_gain = 1 + FUSION.fine_lift_share * (slope - 1)
            nearness = load(maps, (_NEARNESS, y, x))
            store(gains, (0, y, x), fine_gain)
            store(gains, (1, y, x), fine_gain + nearness * (body_gain - fine_gain))
        repeat_row_edges(fused, y)
