"""Classifies windows of features with one head for each modality, and fuses the results."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import softmax

from fusenode.activity.bayesian.network import VariationalNetwork
from fusenode.activity.bayesian.uncertainty import PredictiveDistribution
from fusenode.activity.features.kernel_basis import KernelBasis
from fusenode.activity.features.windows import Features, Observations, pool_window, window_ends_ns
from fusenode.activity.parameters import CALIBRATION, NETWORK, WINDOWS
from fusenode.core.arrays import Floats


@dataclass(frozen=True)
class Head:
    """The classifier for one modality: a kernel layer followed by a variational network."""

    modality: str
    trusted: Sequence[str]  # the sensor conditions that it was trained on, such as "ok"
    basis: KernelBasis
    network: VariationalNetwork
    share: float = 1.0  # its weight in the fusion when both modalities are certain

    def logits(self, windows: Sequence[Features]) -> Floats:
        """Returns sampled logits (samples, classes), summed over the windows."""
        each = self.network.logits(self.basis.coordinates(windows), self._noise)
        return np.asarray(each.sum(axis=1, dtype=np.float64))

    @cached_property
    def _noise(self) -> list[Floats]:
        """The noise is drawn once, so that the same input always gives the same prediction."""
        rng = np.random.default_rng(zlib.crc32(self.modality.encode()))
        return self.network.draw_balanced_noise(rng, NETWORK.samples)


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

    def only(self, *modalities: str) -> "LogitSums":
        kept = [modality for modality in self.logits if modality in modalities]
        return LogitSums({m: self.logits[m] for m in kept}, {m: self.windows[m] for m in kept})


@dataclass(frozen=True)
class FusionCalibration:
    """The temperature and threshold for one combination of modalities."""

    sharpness: float  # the inverse temperature of the mean probabilities
    known_up_to: float  # the BALD threshold; above it, the answer is "don't know"


@dataclass(frozen=True)
class Classification:
    """The classification of one clip or segment."""

    label: str | None  # None is "don't know"
    probabilities: Floats  # calibrated
    distribution: PredictiveDistribution  # before calibration
    known_up_to: float  # the BALD threshold that was applied
    weights: Mapping[str, float]  # each modality's share; empty with no evidence


@dataclass(frozen=True)
class Classifier:
    """The trained heads, with a calibration for each modality alone and for both together."""

    labels: Sequence[str]
    heads: Mapping[str, Head]
    calibrations: Mapping[str, FusionCalibration]  # by `combination`

    def classify(self, logit_sums: LogitSums) -> Classification:
        """Returns the most probable label, or no label if BALD is above the threshold."""
        if not logit_sums.logits:
            # With no data, each sample picks a different class, which gives the highest BALD.
            distribution = PredictiveDistribution(np.eye(len(self.labels)))
            return Classification(None, distribution.probabilities, distribution, 0.0, {})
        distribution, weights = self.fuse(logit_sums)
        calibration = self.calibrations[combination(logit_sums.logits)]
        known = distribution.bald <= calibration.known_up_to
        return Classification(
            self.labels[distribution.best] if known else None,
            scale_temperature(distribution.probabilities, calibration.sharpness),
            distribution,
            calibration.known_up_to,
            weights,
        )

    def fuse(self, logit_sums: LogitSums) -> tuple[PredictiveDistribution, dict[str, float]]:
        """Returns the prediction from a weighted sum of the sampled logits, and the weights.

        A modality's weight is its share times its number of windows, reduced if it is uncertain.
        """
        logits = {m: total / logit_sums.windows[m] for m, total in logit_sums.logits.items()}
        weights = dict.fromkeys(logits, 1.0)
        if len(logits) > 1:
            for m, each in logits.items():
                certain = (
                    PredictiveDistribution(softmax(each, axis=1)).bald
                    <= self.calibrations[m].known_up_to
                )
                trust = self.heads[m].share * (1 if certain else CALIBRATION.uncertain_weight)
                weights[m] = trust * logit_sums.windows[m]
        # The heads' samples are independent, so this divisor keeps their spread and BALD's scale.
        fused = sum(weights[m] * logits[m] for m in logits) / math.hypot(*weights.values())
        total = sum(weights.values())
        return PredictiveDistribution(softmax(fused, axis=1)), {
            m: weight / total for m, weight in weights.items()
        }

    def sum_clip_logits(self, observations: Observations) -> LogitSums:
        """Sums the logits over the windows of a whole clip."""
        return sum_logits(
            self.heads,
            {
                modality: clip_features(observations, modality, head.trusted, WINDOWS.max_per_clip)
                for modality, head in self.heads.items()
            },
        )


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
