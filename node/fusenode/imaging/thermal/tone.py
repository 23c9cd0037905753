"""A steady tone curve from 14- or 16-bit counts, in any unit, to grey levels.

The background is centred on a fixed grey, and its contrast depends only on its own counts. Much
hotter or colder things use the levels that remain above and below. The background therefore keeps
its brightness when a hot object enters.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.thermal.lookup import TABLE_SIZE, look_up
from fusenode.imaging.thermal.parameters import THERMAL

_QUARTILE_RANGE = 1.349  # of a unit Gaussian
_LEVELS = np.arange(256, dtype=np.uint8)
_BOUNDARIES = np.arange(255) + 0.5
_KNOTS = np.sinh(np.linspace(-10.0, 10.0, 321)) / 2  # in standard deviations; fine in the middle
_KNOT_GAPS = np.diff(_KNOTS)
_LINEAR_SLOPE = THERMAL.linear_slope / (
    1 + ((_KNOTS[1:] + _KNOTS[:-1]) / 2 / THERMAL.linear_reach) ** 2
)
_SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16


class _ThermalBackground(NamedTuple):
    centre: float
    spread: float  # a standard deviation

    def members(self, ordered: NDArray[np.float64]) -> NDArray[np.float64]:
        return _within(ordered, self.centre, THERMAL.background_reach * self.spread)


class ToneMapper:
    """Adapts a tone curve to one stream. The curve is the 255 counts at which the level rises."""

    def __init__(self, sample: NDArray[np.intp]) -> None:
        """`sample` has the flat indices of the pixels that statistics are taken from."""
        self._sample = sample
        self._previous: NDArray[np.int32] = np.empty(0, np.int32)
        self._thresholds = np.empty(0)
        self._background = _ThermalBackground(0.0, 0.0)
        self._noise = 0.0
        self._lag = 0.0  # From 0 to 1: how far the curve is from its target.
        self._rate = 0.0  # The sum of the update rates since the curve last moved.

    def update(self, counts: NDArray[np.uint16]) -> NDArray[np.uint8]:
        """Corrects the curve for the sensor's drift, adapts it when due, and applies it."""
        values = counts.take(self._sample).astype(np.int32)  # sorts faster than floats
        if self._previous.size:
            shift, change = _common_shift(values - self._previous, self._noise)
            self._thresholds += shift
            centre, spread = self._background
            self._background = _ThermalBackground(centre + shift, spread)
            # Adapt faster when most of the picture changes, as that hides it. A cut adds 1.
            self._rate += (
                THERMAL.still_rate + THERMAL.catch_up_rate * self._lag + (change / spread) ** 2
            )
        else:
            self._rate = 1.0
        if self._rate >= THERMAL.frames_per_target * THERMAL.still_rate:
            self._noise = _noise(counts, self._sample)
            self._adapt(np.sort(values).astype(np.float64))
        self._previous = values
        return look_up(counts, _table(self._thresholds))

    def _adapt(self, ordered: NDArray[np.float64]) -> None:
        """Moves the curve towards the target curve for these sorted counts."""
        rate, self._rate = self._rate, 0.0
        after_cut = rate >= THERMAL.cut_rate
        self._background = _background(
            ordered, self._noise, None if after_cut else self._background
        )
        target = _target(ordered, self._background, self._noise)
        self._thresholds = target if after_cut else _blend(self._thresholds, target, rate)
        probes = ordered[len(ordered) // 32 :: max(len(ordered) // 16, 1)]
        errors = np.sort(np.abs(_levels(probes, target) - _levels(probes, self._thresholds)))
        self._lag = min(_quantile(errors, 0.5) / THERMAL.catch_up_levels, 1.0) ** 2


def _common_shift(differences: NDArray[np.int32], noise: float) -> tuple[float, float]:
    """How far most pixels moved together, and the standard deviation of their moves.

    The shift is the sensor's drift, or its jump at a flat-field correction.
    """
    ordered = np.sort(differences).astype(np.float64)
    median, deviation = _median_and_deviation(ordered)
    # Counts are whole and drift by less than one a frame, which only a mean can follow.
    return float(_within(ordered, median, 2 * (deviation + noise)).mean()), deviation


def _background(
    ordered: NDArray[np.float64], noise: float, before: _ThermalBackground | None
) -> _ThermalBackground:
    """Finds the warmest cluster of counts that fills over a third of the picture.

    That is usually the ground and not the sky. The cluster that was chosen `before` is kept until
    it has become much smaller.
    """
    least_spread = THERMAL.linear_slope * noise / THERMAL.max_noise_levels

    def refined(guess: _ThermalBackground) -> _ThermalBackground:
        centre, spread = _median_and_deviation(guess.members(ordered))
        return _ThermalBackground(centre, max(spread, least_spread))

    # Either side of this quantile may reach into another cluster, so the nearer one is trusted.
    lower, centre, upper = (_quantile(ordered, share) for share in (0.5, 0.65, 0.8))
    found = _ThermalBackground(centre, 3 * min(centre - lower, upper - centre))
    for _ in range(3):  # not to convergence, which can end on a narrow peak of a broad scene
        found = refined(found)
    if before is None or abs(found.centre - before.centre) < before.spread:
        return found
    least_share = (
        THERMAL.min_share_beside_hot if centre > before.centre else THERMAL.min_share_beside_cold
    )
    return refined(before) if len(before.members(ordered)) >= least_share * len(ordered) else found


def _target(
    ordered: NDArray[np.float64], background: _ThermalBackground, noise: float
) -> NDArray[np.float64]:
    """The curve for one frame's sorted counts.

    With z the counts in the background's standard deviations from its median, and p their density,
        slope(z) = linear / (1 + (z / reach)^2) + equalised sqrt(p(z)),
    but never so steep that noise shows. The first term keeps warmer things brighter across an
    empty range. The second spends levels where pixels are, and few between sky and ground.
    """
    knots = background.centre + background.spread * _KNOTS
    share = np.convolve(np.diff(ordered.searchsorted(knots)), _SMOOTHING, "same")
    share /= len(background.members(ordered))
    slope = _LINEAR_SLOPE + THERMAL.equalised_slope * np.sqrt(share / _KNOT_GAPS)
    slope = np.minimum(slope, THERMAL.max_noise_levels * background.spread / noise)
    levels = np.append(0.0, np.cumsum(slope * _KNOT_GAPS))
    levels += THERMAL.background_level - levels[len(levels) // 2]
    extremes = [_quantile(ordered, 0.001), _quantile(ordered, 0.999)]
    coldest, hottest = np.interp(extremes, knots, levels)
    return np.asarray(np.interp(_fitted_boundaries(coldest, hottest), levels, knots))


def _fitted_boundaries(coldest: float, hottest: float) -> NDArray[np.float64]:
    """Where to cut a curve that runs from `coldest` to `hottest`, so that it fits 0 to 255."""
    coldest, hottest = min(coldest, 0.0), max(hottest, 255.0)
    room = min(
        (255 - THERMAL.hot_knee_level) * (hottest - 255) / (hottest - THERMAL.hot_knee_level),
        THERMAL.overflow_levels,
    )
    fitted = (0.0, THERMAL.cold_knee_level, THERMAL.hot_knee_level, 255 - room, 255.0)
    unfitted = (coldest, THERMAL.cold_knee_level, THERMAL.hot_knee_level, 255.0, hottest)
    return np.asarray(np.interp(_BOUNDARIES, fitted, unfitted))


def _noise(counts: NDArray[np.uint16], sample: NDArray[np.intp]) -> float:
    """The standard deviation of noise and column stripes, from the flatter half of the picture.

    The taps are two pixels apart, as cameras that denoise leave neighbours alike.
    """
    left, middle, right = (counts.take(sample + step, mode="clip") for step in (-2, 0, 2))
    curvature = np.sort(np.abs(2.0 * middle - left - right))
    mean_of_lower_half = 0.3247 * np.sqrt(6)  # for unit Gaussian noise
    noise = curvature[: len(curvature) // 2 + 1].mean() / mean_of_lower_half
    return max(float(noise), THERMAL.min_noise_counts)


def _blend(old: NDArray[np.float64], new: NDArray[np.float64], rate: float) -> NDArray[np.float64]:
    """Mixes two curves by their levels, so that each pixel moves only `rate` of the way."""
    knots = np.sort(np.concatenate([old, new]))
    levels = (1 - rate) * _levels(knots, old) + rate * _levels(knots, new)
    return np.asarray(np.interp(_BOUNDARIES, levels, knots))


def _levels(counts: NDArray[np.float64], thresholds: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.interp(counts, thresholds, _BOUNDARIES, left=0.0, right=255.0))


def _table(thresholds: NDArray[np.float64]) -> NDArray[np.uint8]:
    starts = np.concatenate([[0], np.ceil(thresholds).clip(0, TABLE_SIZE), [TABLE_SIZE]])
    return _LEVELS.repeat((starts[1:] - starts[:-1]).astype(np.intp))


def _median_and_deviation(ordered: NDArray[np.float64]) -> tuple[float, float]:
    """Returns the median, and a standard deviation from the densest half of the values."""
    half = len(ordered) // 2
    narrowest = (ordered[half:] - ordered[: len(ordered) - half]).min()
    return _quantile(ordered, 0.5), float(narrowest) / _QUARTILE_RANGE


def _within(ordered: NDArray[np.float64], centre: float, reach: float) -> NDArray[np.float64]:
    return ordered[
        ordered.searchsorted(centre - reach) : ordered.searchsorted(centre + reach, "right")
    ]


def _quantile(ordered: NDArray[Any], share: float) -> float:
    return float(ordered[int(share * len(ordered))])
