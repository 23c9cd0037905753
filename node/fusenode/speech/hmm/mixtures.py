"""Gaussian mixtures with diagonal covariances, one for each HMM state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.hmm.parameters import MIXTURES
from fusenode.speech.kernels import kernel


@dataclass(frozen=True, eq=False)
class Mixtures:
    """The mixtures of all states. State s has the components `bounds[s]` to `bounds[s + 1]`."""

    weights: Floats  # (components,)
    means: Floats  # (components, dimensions)
    variances: Floats
    bounds: Ints  # (states + 1,)

    def log_likelihoods(self, features: Floats) -> Floats:
        """Returns log sum_m w_m N(x; mean_m, variance_m), as (frames, states)."""
        polynomial, layer_sizes, states = self._layers
        return _log_sums(powers_of(features) @ polynomial, layer_sizes, states)

    @classmethod
    def warm_up(cls) -> None:
        one = np.ones((1, 1), np.float32)
        cls(one[0], one, one, np.arange(2)).log_likelihoods(one)

    def of_states(self, states: Ints) -> "Mixtures":
        """Returns the mixtures of only these states."""
        sizes = np.diff(self.bounds)[states]
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.arange(bounds[-1]) + np.repeat(self.bounds[states] - bounds[:-1], sizes)
        return Mixtures(self.weights[rows], self.means[rows], self.variances[rows], bounds)

    @cached_property
    def _layers(self) -> tuple[Floats, Ints, Ints]:
        """The components reordered so that loops run across states, which is several times faster.

        Layer k has the k-th component of each state that has one, the largest states first.
        """
        sizes = np.diff(self.bounds)
        states = np.argsort(-sizes, kind="stable")
        layers, places = np.nonzero(np.arange(sizes.max())[:, None] < sizes[states])
        rows = self.bounds[states[places]] + layers
        polynomial = as_polynomial(self.weights[rows], self.means[rows], self.variances[rows])
        return polynomial, np.bincount(layers), states


def fit_mixtures(
    features: Floats,
    states: Ints,
    state_count: int,
    *,
    components: int,
    frames_per_component: float,
    prior_frames: float,
    background_components: int | None = None,
) -> Mixtures:
    """Fits each state's mixture to the frames aligned with it.

    A state gets one component for each `frames_per_component` frames, up to `components`, or up
    to `background_components` for silence. Variances are smoothed towards the pooled
    within-state variance, with a weight of `prior_frames`. A state without frames is fitted to
    all the data.
    """
    order = np.argsort(states, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(states, minlength=state_count))[:-1])
    frames = [features[group[:: len(group) // MIXTURES.max_frames + 1]] for group in groups]
    pooled = np.mean([x.var(axis=0) for x in frames if len(x)], axis=0) + 1e-6
    fits = []
    for state, x in enumerate(frames):
        limit = components if state else background_components or components
        count = int(np.clip(len(x) // frames_per_component, 1, limit))
        sample = x if len(x) else features[:: len(features) // 1000 + 1]
        fits.append(_fit(sample, count, pooled, prior_frames))
    return _joined(fits)


def mmi_step(mixtures: Mixtures, features: Floats, states: Ints) -> Mixtures:
    """Takes one extended Baum-Welch step towards maximum mutual information (MMI).

    The objective is the sum of log P(state | x) over the frames. The numerator statistics come
    from each state's own frames, and the denominator statistics from all frames, weighted by
    their posteriors. `smoothing` is the usual constant D, which keeps the step small.
    """
    sizes, size = np.diff(mixtures.bounds), features.shape[1]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    means, variances = mixtures.means, mixtures.variances
    polynomial = as_polynomial(mixtures.weights, means, variances) * np.float32(MIXTURES.mmi_scale)
    polynomial[-1] += np.log(np.bincount(states, minlength=len(sizes)) + 1)[owners]
    numerator, denominator = np.zeros((2, len(owners), 2 * size + 1))
    order = np.argsort(states, kind="stable")
    for rows in np.array_split(order, len(order) // 256 + 1):
        powers = powers_of(features[rows])
        scores = powers @ polynomial
        near = slice(mixtures.bounds[states[rows[0]]], mixtures.bounds[states[rows[-1]] + 1])
        is_own = owners[near] == states[rows, None]
        numerator[near] += softmax(np.where(is_own, scores[:, near], -np.inf)).T @ powers
        denominator += softmax(scores).T @ powers
    smoothing = MIXTURES.mmi_smoothing * denominator[:, -1:] + MIXTURES.mmi_min_smoothing
    sums = (
        numerator
        - denominator
        + smoothing * np.c_[variances + means**2, means, np.ones(len(means))]
    )
    means = sums[:, size:-1] / sums[:, -1:]
    variances = np.maximum(
        sums[:, :size] / sums[:, -1:] - means**2, MIXTURES.mmi_variance_floor * variances
    )
    return replace(mixtures, means=means.astype(np.float32), variances=variances.astype(np.float32))


def softmax(scores: Floats) -> Floats:
    """Computes the softmax of each row, in place."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(scores, -30, out=scores), out=scores)  # smaller shares would be denormal
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def _fit(x: Floats, count: int, pooled: Floats, prior_frames: float) -> Sequence[Floats]:
    """Expectation-maximisation, splitting the heaviest components until there are `count`."""
    powers, size = powers_of(x), x.shape[1]

    def maximise(shares: Floats) -> tuple[Floats, Floats, Floats]:
        sums = (shares @ powers).astype(float)
        sums = sums[sums[:, -1] >= min(2, sums[:, -1].max())]
        n = sums[:, -1:]
        means = sums[:, size:-1] / n
        scatter = np.maximum(sums[:, :size] - n * means**2, 0)
        variances = (scatter + prior_frames * pooled) / (n + prior_frames)
        return n[:, 0] / n.sum(), means, np.maximum(variances, MIXTURES.variance_floor * pooled)

    weights, means, variances = maximise(np.ones((1, len(x)), np.float32))
    for _ in range((count - 1).bit_length()):
        heaviest = np.argsort(-weights, kind="stable")[: count - len(weights)]
        offset = MIXTURES.split_offset * np.sqrt(variances[heaviest])
        weights[heaviest] /= 2
        means[heaviest] -= offset
        weights = np.concatenate([weights, weights[heaviest]])
        means = np.concatenate([means, means[heaviest] + 2 * offset])
        variances = np.concatenate([variances, variances[heaviest]])
        for _ in range(MIXTURES.em_iterations):
            scores = as_polynomial(weights, means, variances).T @ powers.T
            weights, means, variances = maximise(softmax(scores.T).T)
    return weights, means, variances


def _joined(fits: Sequence[Sequence[Floats]]) -> Mixtures:
    weights, means, variances = (
        np.concatenate(part, dtype=np.float32) for part in zip(*fits, strict=True)
    )
    return Mixtures(weights, means, variances, np.cumsum([0] + [len(fit[0]) for fit in fits]))


def powers_of(x: Floats) -> Floats:
    """Returns (x^2, x, 1) for each row, to be multiplied by the result of `as_polynomial`."""
    return np.concatenate([x * x, x, np.ones((len(x), 1), np.float32)], axis=1, dtype=np.float32)


def as_polynomial(weights: Floats, means: Floats, variances: Floats) -> Floats:
    """Returns the coefficients of log w N(x) in (x^2, x, 1), one column for each component."""
    constant = np.log(weights) - (np.log(2 * np.pi * variances) + means**2 / variances).sum(1) / 2
    terms = np.column_stack([-0.5 / variances, means / variances, constant])
    return np.ascontiguousarray(terms.T, np.float32)


@kernel
def _log_sums(scores: Floats, layer_sizes: Ints, states: Ints) -> Floats:
    """Computes log-sum-exp over each state's components, in the order of `Mixtures._layers`."""
    sums = np.empty((len(scores), len(states)), np.float32)
    one, half = np.float32(1), np.float32(0.5)
    for frame in range(len(scores)):
        best, total = scores[frame, : len(states)].copy(), np.zeros(len(states), np.float32)
        start = 0
        for size in layer_sizes:
            layer = scores[frame, start : start + size]
            for place in range(size):
                best[place] = layer[place] if layer[place] > best[place] else best[place]
            start += size
        start = 0
        for size in layer_sizes:
            layer = scores[frame, start : start + size]
            for place in range(size):
                # exp(x) = exp(x / 32)^32 by a short series: unlike exp itself, it vectorises.
                x = (layer[place] - best[place]) * np.float32(1 / 32)
                x = x if x > -half else -half
                total[place] += (one + x + half * x * x) ** 32
            start += size
        for place, state in enumerate(states):
            sums[frame, state] = best[place] + np.log(total[place])
    return sums
