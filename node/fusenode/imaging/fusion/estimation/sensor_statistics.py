"""Estimates a sensor's noise and the camera's motion from its last two Gaussian pyramids."""

import math
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from fusenode.imaging.fusion.estimation.optical_flow import (
    SIDE,
    common_flow,
    residual_variances,
    support,
)
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import MIN_NOISE, NOISE_AT_BLACK, NOISE_SLOPE
from fusenode.jit.planes import Plane, plane

Shift = tuple[float, float]

_ROUNDING_VARIANCE = 1 / 12

# For white noise of variance 1, on the first levels: the variance of the detail, and the noise
# quantile of `residual_variances`. Each further level has a quarter of the last.
_WHITE_DETAIL = (0.86, 0.053, 0.0101, 0.00237)
_WHITE_RESIDUAL = (1.72, 0.120, 0.024, 0.0056)

_WHITE_ROUGHNESS = 0.627  # The first frame's quantile in `noise_in_picture`, for the same noise.
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32)
_MAX_BLOCK_ROWS = 32
_NOISE_FIELDS = np.array([NOISE_AT_BLACK, NOISE_SLOPE, MIN_NOISE])


class SensorStatistics:
    """Learns one sensor's noise, as a variance for each level that is linear in the brightness.

    Attributes:
        now: The sensor's Gaussian pyramid, finest level first. The caller fills it.
        before: The levels of an earlier pyramid that `remember` has kept.
        noise: Each detail level's noise variance, at the picture's typical brightness.
    """

    def __init__(self, levels: Sequence[Plane], table: Plane) -> None:
        """`table` is this sensor's row in each level's table of sensors, and is kept up to date."""
        self.now, self._table = levels, table
        self.before = [plane(level.shape, level.dtype) for level in levels]
        self._white = [_on_level(_WHITE_DETAIL, level) for level in range(len(table))]
        self.noise = [_ROUNDING_VARIANCE * share for share in self._white]
        self.frames, self._settled_at = 0, FUSION.noise_settling_frames
        self._typical_level, self._slope = 0.0, 0.0  # The slope is a share of `noise`.
        self._is_resumed = False
        self._publish()

    def resume(self, noise: Sequence[float]) -> None:
        """Starts from what an earlier run learned, if that had as many levels."""
        if len(noise) == len(self.noise):
            self.noise, self._is_resumed = list(noise), True
            self._publish()

    def remember(self, levels: Iterable[int] = ()) -> None:
        """Keeps these levels of `now`, and those on which the next frame's noise is measured."""
        for level in {*levels, *self._levels_due(self.frames + 1)}:
            np.copyto(self.before[level], self.now[level])

    def motion(self) -> Shift:
        """How far the picture as a whole has moved since the last frame, in pixels."""
        if not self.frames:
            return 0.0, 0.0
        # Most frames are still, which one look at a quarter of the size is enough to show.
        if 4 * math.hypot(*common_flow(self.now[2], self.before[2], 0, 0)) < FUSION.still_px / 2:
            return 0.0, 0.0
        x = y = 0.0
        for level in reversed(range(1, len(self.noise))):
            x, y = _refined(self.now[level], self.before[level], x, y)
            x, y = 2 * x, 2 * y
        if math.hypot(x, y) < FUSION.still_px:
            return 0.0, 0.0
        supported = support(self.now[1], self.before[1], x / 2, y / 2) > FUSION.min_motion_support
        return (x, y) if supported else (0.0, 0.0)

    def learn_noise(self, motion: Shift) -> None:
        """Updates `noise` from the change since the last frame, or from a first frame alone."""
        self.frames += 1
        if self.frames == 1 and not self._is_resumed:
            variance = max(noise_in_picture(self.now[0]), _ROUNDING_VARIANCE)
            self.noise = [variance * share for share in self._white]
            self._publish()
        for level in self._levels_due(self.frames):
            dx, dy = round(motion[0] / 2**level), round(motion[1] / 2**level)
            residuals, brightness = residual_variances(self.now[level], self.before[level], dx, dy)
            if level == 0:
                self._revise_slope(residuals, brightness)
            factors = 1 + self._slope * (brightness - self._typical_level)
            residuals /= np.maximum(factors, FUSION.min_noise_factor)
            quiet = _quantile_of_nonzero(residuals, FUSION.noise_quantile)
            if quiet is not None:
                as_white = quiet / _on_level(_WHITE_RESIDUAL, level)
                self._revise(level, max(as_white, _ROUNDING_VARIANCE))
            self._publish()

    def _revise_slope(self, residuals: Plane, brightness: Plane) -> None:
        """Compares the noise in the darker half of the patches with that in the brighter half."""
        live = np.flatnonzero(residuals > 1e-6)
        order, half = live[brightness[live].argsort()], live.size // 2
        dark, bright = order[:half], order[half:]
        low = _quantile_of_nonzero(residuals[dark], FUSION.slope_quantile)
        high = _quantile_of_nonzero(residuals[bright], FUSION.slope_quantile)
        if low is None or high is None:
            return
        dark_level, bright_level = (float(brightness[part[half // 2]]) for part in (dark, bright))
        span = bright_level - dark_level
        slope = 2 * (high - low) / (high + low) * span / (span**2 + FUSION.min_slope_span**2)
        rate = max(FUSION.slope_update_rate, 1 / (self.frames - 1))
        self._slope += rate * (slope - self._slope)
        self._typical_level += rate * (dark_level + span / 2 - self._typical_level)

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

    def _publish(self) -> None:
        factors = 1 - self._slope * self._typical_level, self._slope, FUSION.min_noise_factor
        self._table[:, _NOISE_FIELDS] = np.multiply.outer(self.noise, factors)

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
