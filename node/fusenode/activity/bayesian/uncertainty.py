"""What Monte Carlo predictions say about their own reliability. Entropies are in nats."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr, expit

from fusenode.core.arrays import Floats

_BLUR = 0.25  # as a share of the uncertainties' standard deviation


@dataclass(frozen=True)
class Belief:
    samples: Floats  # (samples, classes): each sampled network's probabilities

    @cached_property
    def probabilities(self) -> Floats:
        return np.asarray(self.samples.mean(axis=0, dtype=np.float64))

    @property
    def best(self) -> int:
        return int(self.probabilities.argmax())

    @cached_property
    def entropy(self) -> float:
        """H[mean p]."""
        return float(entr(self.probabilities).sum())

    @cached_property
    def bald(self) -> float:
        """H[mean p] - mean H[p]: how much the sampled networks disagree."""
        return max(self.entropy - float(entr(self.samples).sum()) / len(self.samples), 0.0)


def avu(accurate: NDArray[np.bool_], uncertainty: Floats, threshold: float) -> float:
    """The share of predictions that are accurate and certain, or inaccurate and uncertain."""
    return float(np.mean(accurate == (uncertainty <= threshold)))


def best_avu_threshold(accurate: NDArray[np.bool_], uncertainty: Floats) -> float:
    """The peak of AvU with each uncertainty blurred a little. On a few clips the plain curve has
    many peaks of nearly one height, and chance would pick among them."""
    candidates = np.linspace(uncertainty.min(), uncertainty.max(), 200)
    certain = expit((candidates[:, None] - uncertainty) / (_BLUR * uncertainty.std() + 1e-12))
    return float(candidates[np.where(accurate, certain, 1 - certain).sum(axis=1).argmax()])
