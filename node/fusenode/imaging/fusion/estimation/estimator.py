"""The ML and MAP estimates of a scene, from a stream of registered pictures of one size."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import cv2
import numpy as np

from fusenode.imaging.fusion.estimation import affine_model
from fusenode.imaging.fusion.estimation.base_level import blend_base
from fusenode.imaging.fusion.estimation.body_finding import SHARPENING
from fusenode.imaging.fusion.estimation.sensor_statistics import SensorStatistics, Shift
from fusenode.imaging.fusion.estimation.temporal_filter import TemporalFilter
from fusenode.imaging.fusion.estimation.trust import TRUST, TRUST_PLANES, SensorTrust
from fusenode.imaging.fusion.estimation.warm_bodies import BODY_LEVEL, WarmBodies
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.placement import PlacedFrame
from fusenode.imaging.fusion.pyramid import (
    PRODUCT,
    SENSOR_FIELDS,
    blend,
    measure,
    reduce,
    repeat_edges,
)
from fusenode.imaging.fusion.result import FusionByproducts
from fusenode.imaging.fusion.sharpening import sharpen
from fusenode.jit.kernels import Bands
from fusenode.jit.lane_access import PIXEL_BITS
from fusenode.jit.lanes import LANES
from fusenode.jit.planes import Plane, halved, needs_margin, plane, shift_into
from fusewire.local.pool import ArrayPool

_NO_DETAIL, _NO_BODIES = (plane((1,) * axes, np.int16)[:0] for axes in (2, 3))
_NO_PLANE, _NO_STACK, _NO_STACKS = (plane((1,) * axes)[:0] for axes in (2, 3, 4))


class _Level:
    """The arrays of one detail level. `affine_model.weigh` and `pyramid.blend` describe them."""

    def __init__(
        self, index: int, fine: Plane, coarse: Plane, sensors: Plane, reference: Plane, bands: int
    ) -> None:
        self.index, self.pixels, self.reference = index, fine[0].size, reference
        self.fine, self.coarse, self.sensors = fine, coarse, sensors
        count, (rows, columns) = len(fine), halved(fine.shape[1:], 2)
        self.details = plane((bands, count, 8, 2 * columns), np.int16)
        self.moments = plane((rows, PRODUCT + count, count, columns))
        self.state, self._spare = (
            plane((rows, affine_model.COVARIANCE + count, count, columns)) for _ in range(2)
        )
        self.trusts = plane((len(TRUST_PLANES), count, rows, columns))
        passed = rows, len(affine_model.PASSED_DOWN), count, columns
        self.for_finer = plane(passed) if index else _NO_STACKS
        self.noise = plane((rows, columns))
        self.scratch = plane((bands, affine_model.WORK_ROWS, count, columns))
        self.uses_finer_lead = index in FUSION.levels_using_finer_lead
        weights = count + (2 if reference.size else self.uses_finer_lead)
        self.weights = plane((rows, weights, 2 * columns), np.int16)
        self.fused = plane(fine.shape[1:], np.int16) if index else _NO_DETAIL
        softnesses = FUSION.lead_softness_by_level
        self.softness = softnesses[min(index, len(softnesses) - 1)]

    def follow(self, step: tuple[int, int]) -> None:
        if any(step):
            shift_into(self._spare, self.state, *step)
            self.state, self._spare = self._spare, self.state


class _Sensor:
    """One sensor's pictures, statistics and trust."""

    def __init__(
        self, stacks: list[Plane], statistics: SensorStatistics, trust: SensorTrust
    ) -> None:
        self.stacks, self.statistics, self.trust = stacks, statistics, trust
        self.position: Shift = (0.0, 0.0)  # The camera's position at its last fresh frame.
        self.seen: Plane | None = None


class SceneEstimator:
    """Measures each frame from fine to coarse, then weighs and blends it from coarse to fine.

    `thermal` has one entry for each sensor. The first sensor is the visible one, which gives the
    camera's motion. The estimate is MAP if `with_prior` is true, and ML otherwise.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        thermal: tuple[bool, ...],
        *,
        with_prior: bool,
        reference: Plane | None,
        bands: Bands,
    ) -> None:
        count, depth = len(thermal), _depth(min(shape))
        self._shape, self._thermal, self._bands = shape, thermal, bands

        def stack(n: int) -> Plane:
            return plane((count, *halved(shape, n)), np.int16 if n else np.uint8)

        self._pyramid = [stack(n) for n in range(depth + 1)]
        self._without_bodies = [stack(n) for n in range(BODY_LEVEL, depth + 1)]
        self._scratch = plane((2 * bands.count, halved(shape)[1]), np.int16)
        table = np.zeros((depth, count, len(SENSOR_FIELDS)), np.float32)
        stacks = [*pairwise(self._pyramid[: BODY_LEVEL + 1]), *pairwise(self._without_bodies)]
        details = [_NO_DETAIL] * depth if reference is None else _details(reference, depth)
        self._levels = [
            _Level(n, *stacks[n], table[n], details[n], bands.count) for n in range(depth)
        ]
        self.sensors = [
            SensorStatistics([level[i] for level in self._pyramid], table[:, i])
            for i in range(count)
        ]
        self._inputs = [
            _Sensor(
                [level[i : i + 1] for level in self._pyramid],
                statistics,
                SensorTrust([n.trusts[:, i] for n in self._levels], table[:, i], self.sensors[0]),
            )
            for i, statistics in enumerate(self.sensors)
        ]
        self._trusts = [level.trusts[TRUST] for level in self._levels]
        self._bodies = WarmBodies(thermal, self._pyramid, self._trusts)
        self._base = plane(halved(shape, depth), np.int16)
        self._temporal_filter = TemporalFilter(shape, bands) if with_prior else None
        self._unshifted = plane(shape, np.uint8)
        self._variances = ArrayPool()
        self._position: Shift = (0.0, 0.0)  # How far the picture has moved since the first frame.
        self._has_margins = needs_margin(self._unshifted)

    def update(
        self, frames: Sequence[PlacedFrame | None], darkness: float, image: Plane
    ) -> FusionByproducts:
        """Fuses one frame from each sensor into `image`, which has the margins that it needs.

        `darkness` is 0 by day and 1 by night.
        """
        before = self._position
        self._take_visible(frames[0])
        for sensor, frame in zip(self._inputs[1:], frames[1:], strict=True):
            self._take(sensor, frame, before)
            if frames[0] is None and frame is not None:  # Even an old picture is better than none.
                sensor.trust.restore()
        if frames[0] is not None:
            self.sensors[0].remember(range(1, len(self._pyramid)))
        noise_share = self._temporal_filter.noise_share if self._temporal_filter else 0.0
        # If the temporal filter kept little, as after a cut, the old statistics are dropped too.
        frame_share = max(1 / max(sensor.frames for sensor in self.sensors), noise_share**2)
        renewal = frame_share if self._position == before else 1.0
        self._bodies.remove(
            darkness, renewal, self._without_bodies[0], has_camera=frames[0] is not None
        )
        self._reduce(self._without_bodies)
        self._measure()
        variances = self._weigh(frame_share, noise_share)
        self._blend(image)
        noise, visible_noise, keep = self._levels[0].noise, None, 0.0
        if self._temporal_filter:
            repeats = max(sensor.trust.repeats for sensor in self._inputs)
            self._temporal_filter.update(image, noise, variances[-1], repeats)
            visible_noise, keep = self.sensors[0].noise[0], self._temporal_filter.still_keep
        else:
            variances[-1] += noise
        variance = partial(_pixel_variance, variances, self._shape)
        return FusionByproducts(
            self._pyramid[0], self._trusts[0], variance, visible_noise, keep, self._bodies.bleaching
        )

    def _take_visible(self, frame: PlacedFrame | None) -> None:
        sensor = self._inputs[0]
        if frame is None:
            sensor.trust.set_absent()
            return
        self._set_view(sensor, frame)
        sensor.trust.restore()
        self._draw(sensor, frame, (0, 0))
        motion = sensor.statistics.motion()
        sensor.statistics.learn_noise(motion)
        if any(motion):
            self._follow(motion)

    def _take(self, sensor: _Sensor, frame: PlacedFrame | None, before: Shift) -> None:
        """Takes another sensor's frame. An absent sensor keeps its last picture, without trust."""
        if frame is None:
            sensor.trust.set_absent()
            return
        now, steps = self._position, []
        if now != before:
            steps = [_shift_on_level(before, now, n) for n in range(1, len(self._pyramid))]
        is_placed_anew = self._set_view(sensor, frame)
        if frame.fresh or not sensor.statistics.frames:
            frame, (x, y), sensor.position = frame._replace(fresh=True), sensor.position, now
            self._draw(sensor, frame, (0, 0))
            sensor.statistics.learn_noise((now[0] - x, now[1] - y))
            sensor.statistics.remember()
        elif steps or is_placed_anew or frame.predicted:  # An old frame pans with the camera.
            self._draw(sensor, frame, _shift_on_level(sensor.position, now, 0))
        sensor.trust.update(frame, steps)

    def _set_view(self, sensor: _Sensor, frame: PlacedFrame) -> bool:
        if frame.seen is sensor.seen:
            return False
        sensor.seen = frame.seen
        sensor.trust.set_view(frame.seen)
        return True

    def _draw(self, sensor: _Sensor, frame: PlacedFrame, shift: tuple[int, int]) -> None:
        """Builds a sensor's Gaussian pyramid."""
        picture = sensor.statistics.now[0]
        frame.draw(self._unshifted if any(shift) else picture)
        if any(shift):
            shift_into(picture, self._unshifted, *shift)
        if self._has_margins:
            repeat_edges(picture)
        self._reduce(sensor.stacks)

    def _reduce(self, stacks: list[Plane]) -> None:
        for fine, coarse in pairwise(stacks):
            self._bands.run(reduce, fine.size, fine, coarse, self._scratch)

    def _follow(self, motion: Shift) -> None:
        """Shifts the stored statistics and the last picture, to follow the camera's motion."""
        before = self._position
        self._position = before[0] + motion[0], before[1] + motion[1]
        for level in self._levels:
            level.follow(_shift_on_level(before, self._position, level.index + 2))
        if self._temporal_filter:
            self._temporal_filter.follow(motion, _shift_on_level(before, self._position, 2))

    def _measure(self) -> None:
        finer = _NO_STACKS
        for level in self._levels:
            pictures = level.fine, level.coarse, level.sensors, finer
            self._bands.run(measure, level.pixels, *pictures, level.details, level.moments)
            finer = level.moments

    def _weigh(self, frame_share: float, noise_share: float) -> list[Plane]:
        """Computes every level's weights, and returns their variances, coarsest first."""
        max_body_sigma = FUSION.detail_per_contrast * self._bodies.max_contrast
        rows, columns = self._levels[0].noise.shape
        # One buffer holds every level's variance, with a margin of its own on the right.
        atlas = self._variances.empty((2 * rows + len(self._levels), columns + LANES), np.float32)
        coarser, coarser_noise, variances = _NO_STACKS, _NO_PLANE, []
        for level in reversed(self._levels):
            rows, columns = level.noise.shape
            variance, atlas = atlas[:rows, :columns], atlas[rows:]
            bodies = self._bodies.maps[level.index] if level.index < BODY_LEVEL else _NO_BODIES
            cells = level.moments, level.state, level.trusts, coarser, level.for_finer
            inputs = self._thermal, *cells, level.scratch, level.sensors, bodies, coarser_noise
            # The finest level holds half as much of an edge as the next.
            limits = max_body_sigma * (level.index + 1) / 2, level.softness
            settings = level.uses_finer_lead, *limits, frame_share, noise_share
            outputs = level.weights, level.noise, variance
            self._bands.run(affine_model.weigh, level.pixels, *inputs, *settings, *outputs)
            coarser, coarser_noise = level.for_finer, level.noise
            variances.append(variance)
        return variances

    def _blend(self, image: Plane) -> None:
        """Collapses the fused pyramid into `image`."""
        coarse, bodies, (usual, strongest) = self._base, self._bodies, FUSION.glare_dimming
        dimming = usual + bodies.glare * (strongest - usual)
        blend_base(self._without_bodies[-1], self._trusts[-2], dimming, coarse)
        for level in reversed(self._levels):
            fused, leads = level.fused if level.index else image, _NO_STACK
            if level.uses_finer_lead:
                leads = self._levels[level.index - 1].state[:, affine_model.LEAD]
            inputs = self._thermal, level.fine, level.coarse, level.reference
            self._bands.run(blend, level.pixels, *inputs, level.weights, leads, coarse, fused)
            if level.index == BODY_LEVEL:
                bodies.restore(fused, self._levels[0].noise)
            coarse = fused
        if bodies.is_sharpened:
            half, quarter = self._levels[1].fused, self._levels[2].fused
            sharpen(image, half, quarter, bodies.maps[0][SHARPENING], bodies.floor)


def _depth(side: int) -> int:
    """Returns the number of detail levels for a picture with this shorter side.

    Sides of 144 to 576 pixels get five, which leaves a base level of 5 to 18 pixels.
    """
    return max(math.ceil(math.log2(side / 18)), min(math.floor(math.log2(side / 4.5)), 5), 4)


def _details(picture: Plane, depth: int) -> list[Plane]:
    """A picture's Laplacian pyramid, in fixed point."""
    details = []
    fine: Plane = picture * np.float32(2**PIXEL_BITS)
    for _ in range(depth):
        coarse = cv2.pyrDown(fine)
        details.append(plane(fine.shape, np.int16))
        details[-1][:] = np.rint(fine - cv2.pyrUp(coarse, dstsize=fine.shape[::-1]))
        fine = coarse
    return details


def _shift_on_level(before: Shift, now: Shift, level: int) -> tuple[int, int]:
    """Returns the move between two positions, in whole pixels of a pyramid level."""
    scale = 0.5**level
    return (
        round(now[0] * scale) - round(before[0] * scale),
        round(now[1] * scale) - round(before[1] * scale),
    )


def _pixel_variance(coarse_to_fine: list[Plane], shape: tuple[int, int]) -> Plane:
    """Sums the levels' variances, which are nearly independent, and that of rounding to 8 bits."""
    total: Plane = np.full((1, 1), 1 / 12, np.float32)
    for variance in coarse_to_fine:
        total = variance + cv2.resize(total, variance.shape[::-1])
    return cv2.resize(total, shape[::-1])
