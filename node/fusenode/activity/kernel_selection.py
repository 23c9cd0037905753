"""Chooses a head's kernel and noise by cross-validation, in closed form.

The similarity K of two examples is the mean similarity of their windows. With C = (K + noise)^-1
and the targets Y, the posterior mean for the examples f of one fold, given all the others, is

    prediction_f = Y_f - C_ff^-1 (C Y)_f
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fusenode.activity.examples import Examples
from fusenode.activity.features.kernel_basis import parts_of, squared_distances, unit_scale
from fusenode.activity.parameters import KERNEL
from fusenode.core.arrays import Floats, Ints


class KernelSettings(NamedTuple):
    shares: dict[str, float]  # of the squared distance, for the parts of `Features` that are used
    noise: float  # the variance of an example's target


def choose_settings(examples: Examples) -> KernelSettings:
    """Returns the mean of the candidates, weighted by the likelihood of their predictions.

    With few clips, the single best candidate would depend on chance.
    """
    examples = examples.thinned(KERNEL.max_anchors)
    parts = parts_of(examples.all_windows, KERNEL.parts)
    scaled = ((part - part.mean(axis=0)) * unit_scale(part) for part in parts)
    distances = np.array([squared_distances(part, part) for part in scaled])
    truth, folds = examples.truth, examples.folds
    targets, weights = np.eye(truth.max() + 1)[truth], balanced_weights(truth)
    candidates, log_priors, log_likelihoods = [], [], []
    for shares in _candidate_shares(len(parts)):
        of_windows = np.exp(-np.tensordot(shares, distances, 1) / KERNEL.width)
        similarities = examples.means(examples.means(of_windows).T)
        for noise in KERNEL.noise_grid:
            predictions = held_out_predictions(similarities, noise / weights, targets, folds)
            candidates.append([*shares, np.log(noise)])
            log_priors.append(shares @ np.log(KERNEL.part_priors))
            log_likelihoods.append(_log_likelihood(predictions, targets, weights))
    # The clips of one label by one person are so alike that they count as one observation.
    independent = len(set(zip(truth, folds, strict=True)))
    *means, log_noise = softmax(independent * np.array(log_likelihoods) + log_priors) @ np.array(
        candidates
    )
    kept = {p: s for p, s in zip(KERNEL.parts, means, strict=True) if s >= KERNEL.min_share}
    total = sum(kept.values())
    return KernelSettings({p: float(s / total) for p, s in kept.items()}, float(np.exp(log_noise)))


def balanced_weights(truth: Ints) -> Floats:
    """Returns weights that give each label the same total, and an example 1 on average."""
    weights = 1 / np.bincount(truth)[truth]
    return np.asarray(weights / weights.mean())


def held_out_predictions(
    similarities: Floats, noise: Floats, targets: Floats, folds: Ints
) -> Floats:
    """Predicts each example from the other folds. One with a negative fold gets zeros."""
    inverse = np.linalg.inv(similarities + np.diag(noise))
    dual, predictions = inverse @ targets, np.zeros_like(targets)
    for rows in (np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])):
        predictions[rows] = targets[rows] - np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
    return predictions


def _candidate_shares(count: int) -> Floats:
    """Each part alone, and each pair in equal shares."""
    alone = np.eye(count, dtype=np.float32)
    pairs = [(a + b) / 2 for a, b in combinations(alone, 2)]
    return np.array([*alone, *pairs])


def _log_likelihood(predictions: Floats, targets: Floats, weights: Floats) -> float:
    """Returns the Gaussian log likelihood of one observation, up to a constant.

    The predictions get their best scale first, because calibration sets the scale later. A plain
    squared error would favour a kernel that predicts zero everywhere.
    """
    a, b = (
        (each - each.mean(axis=1, keepdims=True)) * np.sqrt(weights)[:, None]
        for each in (predictions, targets)
    )
    correlation = max(np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-12), 0)
    return float(-np.log(1 + 1e-6 - correlation**2) / 2)
