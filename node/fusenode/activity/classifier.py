"""Classifies windows of features with one head for each modality, and fuses the results."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from fusenode.activity.bayesian.network import VariationalNetwork
from fusenode.activity.bayesian.uncertainty import PredictiveDistribution
from fusenode.activity.features.kernel_basis import KernelBasis
from fusenode.activity.features.windows import (
    BACKGROUND,
    Features,
    Observations,
    pool_window,
    window_ends_ns,
)
from fusenode.activity.parameters import NETWORK, WINDOWS
from fusenode.core.arrays import Floats


@dataclass(frozen=True)
class Head:
    """The classifier for one modality: a kernel layer followed by a variational network."""

    modality: str
    trusted: Sequence[str]  # the sensor conditions that it was trained on, such as "ok"
    basis: KernelBasis
    network: VariationalNetwork

    def logits(self, windows: Sequence[Features]) -> Floats:
        """Returns sampled logits (samples, classes), summed over the windows."""
        each = self.network.logits(self.basis.coordinates(windows), self._noise)
        return np.asarray(each.sum(axis=1, dtype=np.float64))

    @cached_property
    def _noise(self) -> list[Floats]:
        return fixed_noise(self.modality, self.network)


@dataclass(frozen=True)
class LogitSums:
    """The sum of the sampled logits over some windows, and the number of windows, by modality."""

    logits: Mapping[str, Floats] = field(default_factory=dict)
    windows: Mapping[str, int] = field(default_factory=dict)

    def __add__(self, other: "LogitSums") -> "LogitSums":
        logits, windows = dict(self.logits), dict(self.windows)
        for modality, more in other.logits.items():
            logits[modality] = more + logits.get(modality, 0)
            windows[modality] = other.windows[modality] + windows.get(modality, 0)
        return LogitSums(logits, windows)

    def mean(self, modality: str) -> Floats:
        return self.logits[modality] / self.windows[modality]

    @cached_property
    def distributions(self) -> dict[str, PredictiveDistribution]:
        """What each modality predicts alone."""
        return {m: PredictiveDistribution(softmax(self.mean(m), axis=1)) for m in self.logits}

    def only(self, *modalities: str) -> "LogitSums":
        kept = [modality for modality in self.logits if modality in modalities]
        return LogitSums({m: self.logits[m] for m in kept}, {m: self.windows[m] for m in kept})


@dataclass(frozen=True)
class FusionCalibration:
    """The temperature and threshold for one combination of modalities."""

    sharpness: float  # the inverse temperature of the mean probabilities
    known_up_to: float  # the BALD threshold; above it, the answer is "don't know"
    softness: float  # the logistic scale of the change from accurate to inaccurate, in nats
    # The weights of a very uncertain and of a very certain prediction. The first is above zero, so
    # that the weights can be normalised.
    min_weight: float = 1e-9
    max_weight: float = 1.0

    @property
    def slope(self) -> float:
        """How much this uncertainty says about the accuracy, per nat."""
        return self.max_weight / self.softness

    def weight(self, bald: float) -> float:
        """Returns a weight in proportion to the probability that the prediction is accurate."""
        accurate = float(expit((self.known_up_to - bald) / self.softness))
        return self.min_weight + (self.max_weight - self.min_weight) * accurate


class Fusion(NamedTuple):
    """What the modalities predict together, before calibration."""

    distribution: PredictiveDistribution
    uncertainty: float  # BALD, in nats
    weights: Mapping[str, float]  # each modality's share in `distribution`


@dataclass(frozen=True)
class Classification:
    """The classification of one clip or segment."""

    label: str | None  # None is "don't know", or the background
    probabilities: Floats  # calibrated
    distribution: PredictiveDistribution  # before calibration
    uncertainty: float  # BALD, in nats
    known_up_to: float  # the threshold that was applied to it
    weights: Mapping[str, float]  # each modality's share; empty with no evidence


@dataclass(frozen=True)
class Classifier:
    """The trained heads, with a calibration for each modality alone and for both together."""

    labels: Sequence[str]
    heads: Mapping[str, Head]
    calibrations: Mapping[str, FusionCalibration]  # by `combination`
    # The next three differ only in models of format 2.
    background: str | None = BACKGROUND  # a label that is learned, but never given as an answer
    averages_bald: bool = True  # otherwise the uncertainty is that of the fused samples
    steadies_labels: bool = True  # a segment favours the label that it has shown; see `segments`

    def classify(self, logit_sums: LogitSums, leniency: float = 1.0) -> Classification:
        """Returns the most probable label, or none if BALD is above `leniency` x the threshold."""
        if not logit_sums.logits:
            # With no data, each sample picks a different class, which gives the highest BALD.
            blind = PredictiveDistribution(np.eye(len(self.labels)))
            return Classification(None, blind.probabilities, blind, blind.bald, 0.0, {})
        distribution, uncertainty, weights = self.fuse(logit_sums)
        calibration = self.calibrations[combination(logit_sums.logits)]
        label, known_up_to = self.labels[distribution.best], leniency * calibration.known_up_to
        return Classification(
            label if uncertainty <= known_up_to and label != self.background else None,
            scale_temperature(distribution.probabilities, calibration.sharpness),
            distribution,
            uncertainty,
            known_up_to,
            weights,
        )

    def fuse(self, logit_sums: LogitSums) -> Fusion:
        """Adds the sampled logits, each weighted by the probability that its modality is accurate.

        A modality that loses its weight is still evidence that the activity is unknown. The fused
        uncertainty is therefore a mean of the modalities' own, in proportions that training fixes.
        """
        alone, windows = logit_sums.distributions, logit_sums.windows
        if len(alone) == 1:
            ((modality, distribution),) = alone.items()
            return Fusion(distribution, distribution.bald, {modality: 1.0})
        weights = {m: windows[m] * self.calibrations[m].weight(alone[m].bald) for m in alone}
        # The heads' samples are independent, so this divisor keeps their spread.
        logits = sum(weights[m] * logit_sums.mean(m) for m in alone) / math.hypot(*weights.values())
        distribution, total = PredictiveDistribution(softmax(logits, axis=1)), sum(weights.values())
        mean_bald = np.average(
            [each.bald for each in alone.values()],
            weights=[windows[m] * self.calibrations[m].slope for m in alone],
        )
        return Fusion(
            distribution,
            float(mean_bald) if self.averages_bald else distribution.bald,
            {m: weight / total for m, weight in weights.items()},
        )

    def sum_clip_logits(self, observations: Observations) -> LogitSums:
        """Sums the logits over the windows of a whole clip."""
        return sum_logits(
            self.heads,
            {
                modality: clip_features(observations, modality, head.trusted, WINDOWS.max_per_clip)
                for modality, head in self.heads.items()
            },
        )


def fixed_noise(modality: str, network: VariationalNetwork) -> list[Floats]:
    """Returns the same noise each time, so that the same input gives the same prediction."""
    rng = np.random.default_rng(zlib.crc32(modality.encode()))
    return network.draw_balanced_noise(rng, NETWORK.samples)


def combination(modalities: Iterable[str]) -> str:
    """Returns the key of a calibration, such as "audio+video"."""
    return "+".join(sorted(modalities))


def scale_temperature(probabilities: Floats, sharpness: float) -> Floats:
    """Applies temperature scaling with the temperature 1 / sharpness."""
    return np.asarray(softmax(sharpness * np.log(probabilities + 1e-12), axis=-1))


def sum_logits(heads: Mapping[str, Head], features: Mapping[str, Sequence[Features]]) -> LogitSums:
    present = {modality: features[modality] for modality in heads if features.get(modality)}
    logits = {modality: heads[modality].logits(windows) for modality, windows in present.items()}
    return LogitSums(logits, {modality: len(windows) for modality, windows in present.items()})


def clip_features(
    observations: Observations, modality: str, trusted: Sequence[str], max_count: int
) -> list[Features]:
    """Returns the features of the usable windows among up to `max_count` spread over a clip."""
    stream = observations.get(modality, ())
    windows = (
        pool_window(stream, end_ns, trusted) for end_ns in window_ends_ns(observations, max_count)
    )
    return [window.features for window in windows if window.features]
