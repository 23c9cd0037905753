"""Carries warm bodies past the coarse levels of the pyramid.

In the paper's model, a sensor sees beta s + alpha. The heat that a body gives off belongs to the
thermal sensor's offset alpha, since the camera cannot see it. If it were fused as detail, it would
have to win against lamps and texture on every level. Each level that it lost would dim the body,
and each that it won would leave a dark margin, because detail has a mean of zero.

So on the quarter-size level, the bodies are taken out of every sensor's picture:

    warmth = thermal picture - ground        (the ground is the picture without small warm regions)

What remains is fused as usual. Then the warmth is added back, with a gain that keeps the body below
white. On the two finer levels, the thermal sensors get extra votes and the same gain near a body,
so that they draw its outline.
"""

import cv2

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import repeat_row_edges
from fusenode.jit.kernels import inlined, kernel
from fusenode.jit.lane_access import PIXEL_BITS, load, load_pairs, store, store_rounded
from fusenode.jit.lanes import LANES, Lanes, clip, maximum, minimum, splat
from fusenode.jit.planes import (
    FLOAT32,
    FLOAT_STACK,
    FLOATS,
    SENSOR_FLAGS,
    SHORT_STACK,
    SHORTS,
    Plane,
    halved,
    plane,
)

BODY_LEVEL = 2
_STEPS = 2**PIXEL_BITS


class WarmBodies:
    """Finds the warm bodies in each frame.

    Attributes:
        votes: The thermal sensors' extra votes in the cells of each of the two finest levels.
        gains: The thermal sensors' contrast in each cell of the finest level.
    """

    def __init__(
        self, thermal: tuple[bool, ...], shape: tuple[int, int], ground_shape: tuple[int, int]
    ) -> None:
        self._thermal = thermal
        self._warmth, self._peak, self.gains = plane((3, *shape))
        self.votes = plane(shape), plane(halved(shape))
        self._small_grounds = plane((len(thermal) + 1, *ground_shape))  # One is working space.
        self._grounds = plane((len(thermal), *shape))
        self._resizes = list(zip(self._small_grounds, self._grounds, strict=False))
        self._threshold = 255.0

    def remove(
        self, pictures: Plane, trusts: Plane, coarse: Plane, coarse_trusts: Plane, rest: Plane
    ) -> None:
        """Writes the quarter-size `pictures` into `rest`, without their bodies."""
        deviation = find_grounds(coarse, coarse_trusts, self._thermal, self._small_grounds)
        contrast = max(cv2.meanStdDev(coarse[0])[1].item() / _STEPS - FUSION.plain_contrast, 0)
        self._threshold = FUSION.min_warmth + FUSION.warmth_deviations * deviation
        self._threshold += FUSION.warmth_per_visible_contrast * contrast
        for small, ground in self._resizes:
            cv2.resize(small, ground.shape[::-1], ground)
        maps = self._warmth, self._peak, self._threshold
        find_warmth(pictures, self._grounds, trusts, self._thermal, self.gains, *maps[:2])
        remove_bodies(pictures, self._grounds, *maps, rest, *self.votes)

    def restore(self, fused: Plane) -> None:
        """Adds the bodies to the quarter-size picture `fused`."""
        restore_bodies(fused, self._warmth, self._peak, self._threshold, self.gains)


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


@kernel((SHORT_STACK, FLOAT_STACK, SENSOR_FLAGS, FLOAT_STACK))
def find_grounds(
    pictures: Plane, trusts: Plane, thermal: tuple[bool, ...], grounds: Plane
) -> float:
    """Finds what each sensor would see without the bodies.

    A thermal ground is the picture's opening, but no colder than its mean, so that a branch against
    a cold sky is not a body. Any other sensor's ground follows from the opening of its difference
    from the thermal picture with the widest view. That picture's mean deviation is returned.
    """
    (count, rows, columns), between = pictures.shape, grounds[-1]
    widest, widest_area, result = 0, 0.0, 0.0
    for i in range(count):
        if thermal[i]:
            mean, deviation, area = _mean_and_deviation(pictures[i], trusts[i])
            if area > widest_area:
                widest, widest_area, result = i, area, deviation
            for y in range(rows):
                for x in range(0, columns, LANES):
                    store(grounds, (i, y, x), maximum(load(pictures, (i, y, x)), mean))
            _open(grounds[i], between)
    for i in range(count):
        if not thermal[i]:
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


@kernel((SHORT_STACK, FLOAT_STACK, FLOAT_STACK, SENSOR_FLAGS, FLOATS, FLOATS, FLOATS))
def find_warmth(
    pictures: Plane,
    grounds: Plane,
    trusts: Plane,
    thermal: tuple[bool, ...],
    scratch: Plane,
    warmth: Plane,
    peak: Plane,
) -> None:
    """Fills `warmth` from the warmest thermal sensor, and `peak` with its maximum within reach."""
    for y in range(warmth.shape[0]):
        for x in range(0, warmth.shape[1], LANES):
            warmest = splat(0)
            for i in range(len(thermal)):
                if thermal[i]:
                    excess = load(pictures, (i, y, x)) - load(grounds, (i, y, x))
                    warmest = maximum(warmest, load(trusts, (i, y, x)) * excess)
            store(warmth, (y, x), warmest)
    _dilate(warmth, FUSION.body_reach_cells, 1, scratch, peak)


@inlined
def _nearness(peak: Lanes, threshold: float) -> Lanes:
    """Returns 0 where the peak is below the threshold, and 1 where it is twice that."""
    return clip(peak * (1 / threshold) - 1, 0, 1)


@kernel((SHORT_STACK, FLOAT_STACK, FLOATS, FLOATS, FLOAT32, SHORT_STACK, FLOATS, FLOATS))
def remove_bodies(
    pictures: Plane,
    grounds: Plane,
    warmth: Plane,
    peak: Plane,
    threshold: float,
    rest: Plane,
    votes: Plane,
    coarser_votes: Plane,
) -> None:
    """Moves each picture towards its ground, by no more than the warmth allows."""
    count, rows, columns = pictures.shape
    for y in range(rows):
        for x in range(0, columns, LANES):
            warmest = load(peak, (y, x))
            nearness = _nearness(warmest, threshold)
            body = load(warmth, (y, x))
            down, up = 0 - maximum(body, FUSION.glare_removal * warmest), FUSION.max_fill * body
            store(votes, (y, x), FUSION.warm_vote_gain * nearness * warmest)
            for i in range(count):
                level = load(pictures, (i, y, x))
                level += nearness * clip(load(grounds, (i, y, x)) - level, down, up)
                store_rounded(rest, (i, y, x), clip(level, 0, 255))
        for i in range(count):
            repeat_row_edges(rest[i], y)
        for x in range(0, 0 if y % 2 else coarser_votes.shape[1], LANES):
            store(coarser_votes, (y >> 1, x), load_pairs(votes, (y, 2 * x))[0])


@kernel((SHORTS, FLOATS, FLOATS, FLOAT32, FLOATS))
def restore_bodies(
    fused: Plane, warmth: Plane, peak: Plane, threshold: float, gains: Plane
) -> None:
    """Adds the bodies with as much of their contrast as fits below white, and fills `gains`."""
    for y in range(fused.shape[0]):
        for x in range(0, fused.shape[1], LANES):
            level, warmest = load(fused, (y, x)), load(peak, (y, x))
            gain = clip((FUSION.body_white - level) / (warmest + 1), FUSION.min_body_gain, 1)
            nearness = _nearness(warmest, threshold)
            level += gain * nearness * load(warmth, (y, x))
            store_rounded(fused, (y, x), minimum(level, 255))
            store(gains, (y, x), 1 + nearness * (gain - 1))
        repeat_row_edges(fused, y)
