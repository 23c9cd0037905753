"""The ML and MAP estimates of a scene, from a stream of registered pictures of one size."""

import math
from functools import partial

import cv2
import numpy as np

from fusenode.imaging.fusion import model
from fusenode.imaging.fusion.base import SCRATCH_PLANES, blend_base
from fusenode.imaging.fusion.kernels import Bands
from fusenode.imaging.fusion.placement import PlacedIr
from fusenode.imaging.fusion.planes import Plane, halved, needs_margin, plane, shift_into
from fusenode.imaging.fusion.pyramid import (
    MOMENTS,
    OF_REFERENCE,
    WEIGHTS,
    blend,
    measure,
    repeat_edges,
)
from fusenode.imaging.fusion.result import Fused
from fusenode.imaging.fusion.sensor import Sensor, Shift
from fusenode.imaging.fusion.steadiness import Steadiness
from fusenode.imaging.fusion.trust import IrTrust
from fusenode.jit.lane_access import PIXEL_BITS
from fusenode.jit.lanes import LANES
from fusewire.local.pool import ArrayPool

# By level: how far ahead a sensor must be, as a share of all votes, to lead outright.
_SOFTNESS = (0.05, 0.1, 0.2, 0.3)
_LED_FROM_BELOW = (1, 2)  # These take the finer level's lead. On coarser ones, that would flicker.
_NO_DETAIL, _NO_CELLS = plane((1, 1), np.int16)[:0], plane((1, 1, 1))[:0]


class _Level:
    """The buffers of one level of detail."""

    def __init__(self, index: int, shape: tuple[int, int], reference: Plane, bands: int) -> None:
        self.index, self.pixels, self.reference = index, shape[0] * shape[1], reference
        self.grid = rows, columns = halved(shape, 2)
        self.moments = plane((rows, len(MOMENTS), columns))
        self.memory, self._spare = (plane((rows, len(model.MEMORIES), columns)) for _ in range(2))
        self.memory[:, model.LEAD] = 1
        self.bequest = plane((rows, len(model.BEQUESTS) if index else 1, columns))
        self.scratch = plane((bands, model.WORK_ROWS, columns))
        weights = len(WEIGHTS) if index in _LED_FROM_BELOW else OF_REFERENCE + bool(reference.size)
        self.weights = plane((rows, weights, 2 * columns), np.int16)
        self.fused = plane(shape, np.int16 if index else np.uint8)
        self.softness = _SOFTNESS[min(index, len(_SOFTNESS) - 1)]

    @property
    def lead(self) -> Plane:
        return self.memory[:, model.LEAD]

    def follow(self, step: tuple[int, int]) -> None:
        if any(step):
            shift_into(self._spare, self.memory, *step)
            self.memory, self._spare = self._spare, self.memory


class Estimator:
    """Each frame is measured from fine to coarse, then weighed and blended from coarse to fine.

    Throughout, a is the visible sensor and b the IR one. With no prior, the estimate is ML.
    """

    def __init__(
        self, shape: tuple[int, int], *, with_prior: bool, reference: Plane | None, bands: Bands
    ) -> None:
        depth = _depth(min(shape))
        self._shape, self._bands = shape, bands
        self.visible, self.ir = Sensor(shape, depth, bands), Sensor(shape, depth, bands)
        details = [_NO_DETAIL] * depth if reference is None else _details(reference, depth)
        self._levels = [
            _Level(index, halved(shape, index), detail, bands.count)
            for index, detail in enumerate(details)
        ]
        self._trust = IrTrust(shape, depth, bands)
        self._base = plane(halved(shape, depth), np.int16)
        self._base_scratch = plane((SCRATCH_PLANES, *self._base.shape))
        self._steadiness = Steadiness(shape, bands) if with_prior else None
        self._heat, self._slid_heat = plane(shape, np.uint8), plane(shape, np.uint8)
        self._seen: Plane | None = None
        self._variances = ArrayPool()
        self._position: Shift = (0.0, 0.0)  # How far the picture has moved since the first frame.
        self._ir_position = self._position

    def update(self, grey: Plane, ir: PlacedIr | None, image: Plane) -> Fused:
        """Fuses into `image`."""
        self.visible.take(grey)
        motion, before = self.visible.motion(), self._position
        self.visible.learn_noise(grey, motion)
        if any(motion):
            self._follow(motion)
        if ir is not None:
            ir = ir if self.ir.frames else ir._replace(fresh=True)
            self._place_ir(ir, moved=any(_whole_steps(before, self._position, 0)))
        step = _whole_steps(before, self._position, 1)
        trusts = self._trust.update(self.visible, ir, step, [each.memory for each in self._levels])
        a, b = [grey, *self.visible.now.levels], [self._heat, *self.ir.now.levels]
        self._measure(a, b)
        variances = self._weigh(trusts)
        picture = self._levels[0].fused if needs_margin(image) else image
        self._blend(a, b, trusts[-2], picture)
        noise = self._levels[0].bequest[:, model.NOISE]
        if self._steadiness:
            repeated = ir is not None and not ir.fresh
            self._steadiness.update(picture, noise, variances[-1], repeated=repeated)
        else:
            variances[-1] += noise
        if picture is not image:
            np.copyto(image, picture)
        return Fused(self._heat, trusts[0], partial(_pixel_variance, variances, self._shape))

    def _follow(self, motion: Shift) -> None:
        """Moves what is remembered along with the picture."""
        before = self._position
        self._position = before[0] + motion[0], before[1] + motion[1]
        for level in self._levels:
            level.follow(_whole_steps(before, self._position, level.index + 2))
        if self._steadiness:
            self._steadiness.follow(motion, _whole_steps(before, self._position, 2))

    def _place_ir(self, ir: PlacedIr, *, moved: bool) -> None:
        recalibrated, self._seen = ir.seen is not self._seen, ir.seen
        if recalibrated:
            self._trust.set_view(ir.seen)
        if ir.fresh:
            (x, y), (old_x, old_y) = self._position, self._ir_position
            self._heat, self._ir_position = ir.picture, self._position
            self.ir.take(ir.picture)
            self.ir.learn_noise(ir.picture, (x - old_x, y - old_y))
        elif moved or recalibrated:  # Until the next IR frame, the last one pans with the camera.
            self._heat = self._slid_heat
            shift_into(self._heat, ir.picture, *_whole_steps(self._ir_position, self._position, 0))
            repeat_edges(self._heat)
            self.ir.now.build(self._heat)

    def _measure(self, a: list[Plane], b: list[Plane]) -> None:
        finer = _NO_CELLS
        for n, level in enumerate(self._levels):
            pictures = a[n], b[n], a[n + 1], b[n + 1]
            noises = self.visible.noise[n], self.ir.noise[n]
            self._bands.run(measure, level.pixels, *pictures, *noises, finer, level.moments)
            finer = level.moments

    def _weigh(self, trusts: list[Plane]) -> list[Plane]:
        """Returns each level's share of the variance, coarsest first."""
        noise_share = self._steadiness.noise_share if self._steadiness else 0.0
        # If little of the last picture could be kept, as after a cut, old statistics go too.
        shares = max(1 / self.visible.frames, noise_share**2), noise_share
        rows, columns = self._levels[0].grid
        # One buffer holds every level's variance, with a margin of its own on the right.
        atlas = self._variances.empty((2 * rows + len(self._levels), columns + LANES), np.float32)
        coarser, variances = _NO_CELLS, []
        for level in reversed(self._levels):
            n, (rows, columns) = level.index, level.grid
            variance, atlas = atlas[:rows, :columns], atlas[rows:]
            cells = level.moments, level.memory, coarser, level.bequest, level.scratch, trusts[n]
            settings = self.visible.noise[n], self.ir.noise[n], level.softness, *shares
            self._bands.run(model.weigh, level.pixels, *cells, *settings, level.weights, variance)
            coarser = level.bequest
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
    """Five levels suit shorter sides of 144 to 576 pixels; the base then has 5 to 18 of its own."""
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


def _whole_steps(before: Shift, now: Shift, level: int) -> tuple[int, int]:
    scale = 0.5**level
    return (
        round(now[0] * scale) - round(before[0] * scale),
        round(now[1] * scale) - round(before[1] * scale),
    )


def _pixel_variance(coarse_to_fine: list[Plane], shape: tuple[int, int]) -> Plane:
    """The levels' errors are nearly independent, so their variances add; so does the rounding's."""
    total: Plane = np.full((1, 1), 1 / 12, np.float32)
    for variance in coarse_to_fine:
        total = variance + cv2.resize(total, variance.shape[::-1])
    return cv2.resize(total, shape[::-1])
