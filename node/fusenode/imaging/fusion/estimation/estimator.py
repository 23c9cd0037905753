"""The ML and MAP estimates of a scene, from a stream of registered pictures of one size."""

import math
from functools import partial

import cv2
import numpy as np

from fusenode.imaging.fusion.estimation import affine_model
from fusenode.imaging.fusion.estimation.base_level import SCRATCH_PLANES, blend_base
from fusenode.imaging.fusion.estimation.ir_trust import IrTrust
from fusenode.imaging.fusion.estimation.sensor_statistics import SensorStatistics, Shift
from fusenode.imaging.fusion.estimation.temporal_filter import TemporalFilter
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.placement import PlacedIr
from fusenode.imaging.fusion.pyramid import (
    MOMENTS,
    WEIGHT_REFERENCE,
    WEIGHTS,
    blend,
    measure,
    repeat_edges,
)
from fusenode.imaging.fusion.result import FusionByproducts
from fusenode.jit.kernels import Bands
from fusenode.jit.lane_access import PIXEL_BITS
from fusenode.jit.lanes import LANES
from fusenode.jit.planes import Plane, halved, needs_margin, plane, shift_into
from fusewire.local.pool import ArrayPool

_NO_DETAIL, _NO_CELLS = plane((1, 1), np.int16)[:0], plane((1, 1, 1))[:0]


class _LevelBuffers:
    """The arrays of one detail level. `affine_model.weigh` describes them."""

    def __init__(self, index: int, shape: tuple[int, int], reference: Plane, bands: int) -> None:
        self.index, self.pixels, self.reference = index, shape[0] * shape[1], reference
        self.grid = rows, columns = halved(shape, 2)
        self.moments = plane((rows, len(MOMENTS), columns))
        self.state, self._spare = (
            plane((rows, len(affine_model.STATE_ROWS), columns)) for _ in range(2)
        )
        self.state[:, affine_model.LEAD] = 1
        self.for_finer = plane((rows, len(affine_model.PASSED_DOWN) if index else 1, columns))
        self.scratch = plane((bands, affine_model.WORK_ROWS, columns))
        weights = (
            len(WEIGHTS)
            if index in FUSION.levels_using_finer_lead
            else WEIGHT_REFERENCE + bool(reference.size)
        )
        self.weights = plane((rows, weights, 2 * columns), np.int16)
        self.fused = plane(shape, np.int16 if index else np.uint8)
        self.softness = FUSION.lead_softness_by_level[
            min(index, len(FUSION.lead_softness_by_level) - 1)
        ]

    @property
    def lead(self) -> Plane:
        return self.state[:, affine_model.LEAD]

    def follow(self, step: tuple[int, int]) -> None:
        if any(step):
            shift_into(self._spare, self.state, *step)
            self.state, self._spare = self._spare, self.state


class SceneEstimator:
    """Measures each frame from fine to coarse, then weighs and blends it from coarse to fine.

    The estimate is MAP if `with_prior` is true, and ML otherwise.
    """

    def __init__(
        self, shape: tuple[int, int], *, with_prior: bool, reference: Plane | None, bands: Bands
    ) -> None:
        depth = _depth(min(shape))
        self._shape, self._bands = shape, bands
        self.visible, self.ir = (
            SensorStatistics(shape, depth, bands),
            SensorStatistics(shape, depth, bands),
        )
        details = [_NO_DETAIL] * depth if reference is None else _details(reference, depth)
        self._levels = [
            _LevelBuffers(index, halved(shape, index), detail, bands.count)
            for index, detail in enumerate(details)
        ]
        self._trust = IrTrust(shape, depth, bands)
        self._base = plane(halved(shape, depth), np.int16)
        self._base_scratch = plane((SCRATCH_PLANES, *self._base.shape))
        self._temporal_filter = TemporalFilter(shape, bands) if with_prior else None
        self._ir_picture, self._shifted_ir = plane(shape, np.uint8), plane(shape, np.uint8)
        self._seen: Plane | None = None
        self._variances = ArrayPool()
        self._position: Shift = (0.0, 0.0)  # How far the picture has moved since the first frame.
        self._ir_position = self._position

    def update(self, grey: Plane, ir: PlacedIr | None, image: Plane) -> FusionByproducts:
        """Fuses the visible picture `grey` with `ir`, and writes the result into `image`."""
        self.visible.take(grey)
        motion, before = self.visible.motion(), self._position
        self.visible.learn_noise(grey, motion)
        if any(motion):
            self._follow(motion)
        if ir is not None:
            ir = ir if self.ir.frames else ir._replace(fresh=True)
            self._place_ir(ir, moved=any(_shift_on_level(before, self._position, 0)))
        step = _shift_on_level(before, self._position, 1)
        trusts = self._trust.update(self.visible, ir, step, [each.state for each in self._levels])
        a, b = [grey, *self.visible.now.levels], [self._ir_picture, *self.ir.now.levels]
        self._measure(a, b)
        variances = self._weigh(trusts)
        picture = self._levels[0].fused if needs_margin(image) else image
        self._blend(a, b, trusts[-2], picture)
        noise = self._levels[0].for_finer[:, affine_model.NOISE]
        if self._temporal_filter:
            repeated = ir is not None and not ir.fresh
            self._temporal_filter.update(picture, noise, variances[-1], repeated=repeated)
        else:
            variances[-1] += noise
        if picture is not image:
            np.copyto(image, picture)
        return FusionByproducts(
            self._ir_picture, trusts[0], partial(_pixel_variance, variances, self._shape)
        )

    def _follow(self, motion: Shift) -> None:
        """Shifts the stored statistics and the last picture, to follow the camera's motion."""
        before = self._position
        self._position = before[0] + motion[0], before[1] + motion[1]
        for level in self._levels:
            level.follow(_shift_on_level(before, self._position, level.index + 2))
        if self._temporal_filter:
            self._temporal_filter.follow(motion, _shift_on_level(before, self._position, 2))

    def _place_ir(self, ir: PlacedIr, *, moved: bool) -> None:
        recalibrated, self._seen = ir.seen is not self._seen, ir.seen
        if recalibrated:
            self._trust.set_view(ir.seen)
        if ir.fresh:
            (x, y), (old_x, old_y) = self._position, self._ir_position
            self._ir_picture, self._ir_position = ir.picture, self._position
            self.ir.take(ir.picture)
            self.ir.learn_noise(ir.picture, (x - old_x, y - old_y))
        elif moved or recalibrated:  # Until the next IR frame, the last one pans with the camera.
            self._ir_picture = self._shifted_ir
            shift_into(
                self._ir_picture, ir.picture, *_shift_on_level(self._ir_position, self._position, 0)
            )
            repeat_edges(self._ir_picture)
            self.ir.now.build(self._ir_picture)

    def _measure(self, a: list[Plane], b: list[Plane]) -> None:
        finer = _NO_CELLS
        for n, level in enumerate(self._levels):
            pictures = a[n], b[n], a[n + 1], b[n + 1]
            noises = self.visible.noise[n], self.ir.noise[n]
            self._bands.run(measure, level.pixels, *pictures, *noises, finer, level.moments)
            finer = level.moments

    def _weigh(self, trusts: list[Plane]) -> list[Plane]:
        """Computes every level's weights, and returns their variances, coarsest first."""
        noise_share = self._temporal_filter.noise_share if self._temporal_filter else 0.0
        # If the temporal filter kept little, as after a cut, the old statistics are dropped too.
        shares = max(1 / self.visible.frames, noise_share**2), noise_share
        rows, columns = self._levels[0].grid
        # One buffer holds every level's variance, with a margin of its own on the right.
        atlas = self._variances.empty((2 * rows + len(self._levels), columns + LANES), np.float32)
        coarser, variances = _NO_CELLS, []
        for level in reversed(self._levels):
            n, (rows, columns) = level.index, level.grid
            variance, atlas = atlas[:rows, :columns], atlas[rows:]
            cells = level.moments, level.state, coarser, level.for_finer, level.scratch, trusts[n]
            settings = self.visible.noise[n], self.ir.noise[n], level.softness, *shares
            self._bands.run(
                affine_model.weigh, level.pixels, *cells, *settings, level.weights, variance
            )
            coarser = level.for_finer
            variances.append(variance)
        return variances

    def _blend(self, a: list[Plane], b: list[Plane], base_trust: Plane, picture: Plane) -> None:
        coarse, lead = self._base, self._levels[-1].lead
        blend_base(a[-1], b[-1], base_trust, lead, self._base_scratch, coarse)
        for level in reversed(self._levels):
            n = level.index
            fused, lead = level.fused if n else picture, self._levels[max(n - 1, 0)].lead
            pictures = a[n], b[n], a[n + 1], b[n + 1], level.reference
            self._bands.run(blend, level.pixels, *pictures, level.weights, lead, coarse, fused)
            coarse = fused


def _depth(side: int) -> int:
    """Returns the number of detail levels for a picture with this shorter side.

    Sides of 144 to 576 pixels get five, which leaves a base level of 5 to 18 pixels.
    """
    return max(math.ceil(math.log2(side / 18)), min(math.floor(math.log2(side / 4.5)), 5), 2)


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
