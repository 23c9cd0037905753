"""Measures the uncertainty of Monte Carlo predictions. Entropies are in nats."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit

from fusenode.core.arrays import Floats


@dataclass(frozen=True)
class PredictiveDistribution:
    """The class probabilities that many sampled networks give for one input."""

    samples: Floats  # (samples, classes): each sampled network's probabilities

    @cached_property
    def probabilities(self) -> Floats:
        return np.asarray(self.samples.mean(axis=0, dtype=np.float64))

    @property
    def best(self) -> int:
        return int(self.probabilities.argmax())

    @cached_property
    def entropy(self) -> float:
        """The predictive entropy, H[mean p]."""
        return float(entr(self.probabilities).sum())

    @cached_property
    def bald(self) -> float:
        """Bayesian active learning by disagreement (BALD): H[mean p] - mean H[p].

        It is high when the sampled networks disagree with each other.
        """
        return max(self.entropy - float(entr(self.samples).sum()) / len(self.samples), 0.0)


def avu(accurate: NDArray[np.bool_], uncertainty: Floats, threshold: float) -> float:
    """Returns accuracy versus uncertainty (AvU).

    That is the share of predictions that are accurate and certain, or inaccurate and uncertain.
    """
    return float(np.mean(accurate == (uncertainty <= threshold)))


def best_avu_threshold(
    accurate: NDArray[np.bool_],
    uncertainty: Floats,
    weights: Floats,
    smoothing: float,
    tolerance: float = 0.0,
) -> float:
    """Returns the uncertainty threshold that maximises a weighted and smoothed AvU.

    With few clips, the unsmoothed curve has many peaks of nearly equal height. `smoothing` is the
    scale of the logistic step between certain and uncertain. Of the thresholds whose AvU is within
    `tolerance` of the best, it returns the lowest.
    """
    candidates = np.linspace(uncertainty.min(), uncertainty.max() + 2 * smoothing, 200)
    certain = expit((candidates[:, None] - uncertainty) / smoothing)
    avus = np.average(np.where(accurate, certain, 1 - certain), axis=1, weights=weights)
    return float(candidates[avus >= avus.max() - tolerance][0])
