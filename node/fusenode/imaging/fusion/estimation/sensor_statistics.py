"""Estimates a sensor's noise and the camera's motion from its last two Gaussian pyramids."""

import math
from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from fusenode.imaging.fusion.estimation.optical_flow import (
    SIDE,
    common_flow,
    residual_variances,
    support,
)
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import reduce, repeat_edges
from fusenode.jit.kernels import Bands
from fusenode.jit.planes import Plane, halved, plane, shift_into

Shift = tuple[float, float]

_ROUNDING_VARIANCE = 1 / 12

# For white noise of variance 1, on the first levels: the variance of the detail, and the noise
# quantile of `residual_variances`. Each further level has a quarter of the last.
_WHITE_DETAIL = (0.86, 0.053, 0.0101, 0.00237)
_WHITE_RESIDUAL = (1.72, 0.120, 0.024, 0.0056)

_WHITE_ROUGHNESS = 0.627  # The first frame's quantile in `noise_in_picture`, for the same noise.
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)
_MAX_BLOCK_ROWS = 32


class GaussianPyramid:
    """A picture at half size, at quarter size and so on, in 128ths of a grey level."""

    def __init__(self, shape: tuple[int, int], depth: int, bands: Bands) -> None:
        self.levels = [plane(halved(shape, level + 1), np.int16) for level in range(depth)]
        self._spare = plane(halved(shape), np.int16)
        self._scratch = plane((2 * bands.count, halved(shape)[1]), np.int16)
        self._bands = bands

    def build(self, picture: Plane) -> None:
        self._reduce([picture, *self.levels])

    def shift(self, dx: int, dy: int) -> None:
        """Shifts the half-size level by whole pixels, and rebuilds the coarser ones."""
        shift_into(self._spare, self.levels[0], dx, dy)
        self.levels[0], self._spare = self._spare, self.levels[0]
        repeat_edges(self.levels[0])
        self._reduce(self.levels)

    def _reduce(self, levels: list[Plane]) -> None:
        for fine, coarse in pairwise(levels):
            self._bands.run(reduce, fine.size, fine, coarse, self._scratch)


class SensorStatistics:
    """One sensor's recent frames. `noise` holds the noise variance of each detail level."""

    def __init__(self, shape: tuple[int, int], depth: int, bands: Bands) -> None:
        self.now, self.before = (
            GaussianPyramid(shape, depth, bands),
            GaussianPyramid(shape, depth, bands),
        )
        self._kept_picture = plane(shape, np.uint8)
        self._white = [_on_level(_WHITE_DETAIL, level) for level in range(depth)]
        self.noise = [_ROUNDING_VARIANCE * share for share in self._white]
        self.frames, self._settled_at = 0, FUSION.noise_settling_frames
        self._is_resumed = False

    def resume(self, noise: Sequence[float]) -> None:
        """Starts from what an earlier run learned, if that had as many levels."""
        if len(noise) == len(self.noise):
            self.noise, self._is_resumed = list(noise), True

    def take(self, picture: Plane) -> None:
        """Builds the pyramid of a new frame, and keeps the previous one as `before`."""
        self.now, self.before = self.before, self.now
        self.frames += 1
        self.now.build(picture)

    def motion(self) -> Shift:
        """How far the picture as a whole has moved since the last frame, in pixels."""
        levels = list(zip(self.now.levels, self.before.levels, strict=True))
        # Most frames are still, which one look at a quarter of the size is enough to show.
        if self.frames == 1 or 4 * math.hypot(*common_flow(*levels[1], 0, 0)) < FUSION.still_px / 2:
            return 0.0, 0.0
        x = y = 0.0
        for now, before in levels[-2::-1]:
            x, y = _refined(now, before, x, y)
            x, y = 2 * x, 2 * y
        if math.hypot(x, y) < FUSION.still_px:
            return 0.0, 0.0
        supported = support(*levels[0], x / 2, y / 2) > FUSION.min_motion_support
        return (x, y) if supported else (0.0, 0.0)

    def learn_noise(self, picture: Plane, motion: Shift) -> None:
        """Updates `noise` from the change since the last frame, or from a first frame alone."""
        if self.frames == 1 and not self._is_resumed:
            variance = max(noise_in_picture(picture), _ROUNDING_VARIANCE)
            self.noise = [variance * share for share in self._white]
        for level in self._levels_due(self.frames):
            now = self.now.levels[level - 1] if level else picture
            before = self.before.levels[level - 1] if level else self._kept_picture
            dx, dy = round(motion[0] / 2**level), round(motion[1] / 2**level)
            quiet = _quantile_of_nonzero(
                residual_variances(now, before, dx, dy), FUSION.noise_quantile
            )
            if quiet is not None:
                self._revise(
                    level, max(quiet / _on_level(_WHITE_RESIDUAL, level), _ROUNDING_VARIANCE)
                )
        if 0 in self._levels_due(self.frames + 1):
            np.copyto(self._kept_picture, picture)

    def _revise(self, level: int, as_white: float) -> None:
        """Moves a level's noise towards what white noise of variance `as_white` would give."""
        noise, seen = self.noise[level], as_white * self._white[level]
        if not noise / FUSION.max_noise_rise < seen < noise * FUSION.max_noise_rise:
            self._settled_at = max(self._settled_at, self.frames + 2)
        rate = (
            FUSION.noise_update_rate
            if self._is_resumed
            else max(FUSION.noise_update_rate, 1 / (self.frames - 1))
        )
        self.noise[level] += rate * (min(seen, noise * FUSION.max_noise_rise) - noise)

    def _levels_due(self, frame: int) -> range:
        """Returns the levels to measure: all at first and after a jump, and otherwise in turn."""
        if frame < self._settled_at:
            return range(len(self.noise) if frame > 1 else 0)
        return range(
            frame % FUSION.noise_interval_frames, len(self.noise), FUSION.noise_interval_frames
        )


def _refined(now: Plane, before: Plane, x: float, y: float) -> Shift:
    """Improves an estimate (x, y) of the motion by Lucas-Kanade iterations on one level."""
    for _ in range(FUSION.max_flow_iterations):
        dx, dy = round(x), round(y)
        flow_x, flow_y = common_flow(now, before, dx, dy)
        scale = (
            FUSION.flow_gain
            * FUSION.max_flow_step_px
            / max(math.hypot(flow_x, flow_y), FUSION.max_flow_step_px)
        )
        x, y = dx + scale * flow_x, dy + scale * flow_y
        if (round(x), round(y)) == (dx, dy):
            break
    return x, y


def noise_in_picture(picture: Plane) -> float:
    """The variance of white noise, from the second difference across and down (Immerkaer)."""
    height, width = (side - 2 - (side - 2) % SIDE for side in picture.shape)
    if min(height, width) <= 0:
        return 0.0
    blocks = []
    for top in range(0, height, SIDE * -(-height // (SIDE * _MAX_BLOCK_ROWS))):
        strip = picture[top : top + SIDE + 2, : width + 2]
        rough = cv2.sepFilter2D(strip, cv2.CV_32F, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
        blocks.append(np.square(rough[1:-1, 1:-1] / 6).reshape(SIDE, -1, SIDE).mean((0, 2)))
    return (
        _quantile_of_nonzero(np.concatenate(blocks), FUSION.first_frame_noise_quantile) or 0.0
    ) / _WHITE_ROUGHNESS


def _quantile_of_nonzero(variances: Plane, share: float) -> float | None:
    """Returns a quantile, ignoring clipped, frozen and unused patches, which have no variance."""
    variances.sort()
    live = variances[variances.searchsorted(1e-6) :]
    return float(live[int(share * live.size)]) if live.size >= FUSION.min_noise_patches else None


def _on_level(first_levels: tuple[float, ...], level: int) -> float:
    known = min(level, len(first_levels) - 1)
    return first_levels[known] * 0.25 ** (level - known)
