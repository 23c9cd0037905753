"""From windows of evidence to a verdict: one head a modality, fused by their uncertainties."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import softmax

from fusenode.activity.bayesian.network import Network
from fusenode.activity.bayesian.uncertainty import Belief
from fusenode.activity.features.basis import Basis
from fusenode.activity.features.evidence import Features, Observations, pool, window_ends_ns
from fusenode.core.arrays import Floats

_SAMPLES = 512
_DOUBTED_WEIGHT = 0.5
_MAX_WINDOWS = 60


@dataclass(frozen=True)
class Head:
    modality: str
    trusted: Sequence[str]  # the conditions that it has learned from
    basis: Basis
    network: Network
    share: float = 1.0  # in the fusion, while the modalities are equally certain

    def logits(self, windows: Sequence[Features]) -> Floats:
        """(samples, classes), summed over the windows."""
        each = self.network.logits(self.basis.coordinates(windows), self._noise)
        return np.asarray(each.sum(axis=1, dtype=np.float64))

    @cached_property
    def _noise(self) -> list[Floats]:
        """Drawn once, so that beliefs do not jitter."""
        rng = np.random.default_rng(zlib.crc32(self.modality.encode()))
        return self.network.draw_fair_noise(rng, _SAMPLES)


@dataclass(frozen=True)
class Tally:
    """The evidence of any number of windows, by modality, in constant space."""

    logits: Mapping[str, Floats] = field(default_factory=dict)
    windows: Mapping[str, int] = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        logits, windows = dict(self.logits), dict(self.windows)
        for modality, more in other.logits.items():
            logits[modality] = more + logits.get(modality, 0)
            windows[modality] = other.windows[modality] + windows.get(modality, 0)
        return Tally(logits, windows)

    def only(self, *modalities: str) -> "Tally":
        kept = [modality for modality in self.logits if modality in modalities]
        return Tally({m: self.logits[m] for m in kept}, {m: self.windows[m] for m in kept})


@dataclass(frozen=True)
class Calibration:
    """For one combination of modalities."""

    sharpness: float  # the power that calibrates the mean of the sampled probabilities
    known_up_to: float  # the BALD at which AvU peaks; above it, the answer is "don't know"


@dataclass(frozen=True)
class Verdict:
    label: str | None  # None is "don't know"
    probabilities: Floats
    belief: Belief
    known_up_to: float
    weights: Mapping[str, float]  # each modality's share; empty with no evidence


@dataclass(frozen=True)
class Classifier:
    labels: Sequence[str]
    heads: Mapping[str, Head]
    calibrations: Mapping[str, Calibration]  # by `combination`

    def judge(self, tally: Tally) -> Verdict:
        if not tally.logits:
            # Every class is as good as any other: the most that networks can disagree.
            belief = Belief(np.eye(len(self.labels)))
            return Verdict(None, belief.probabilities, belief, 0.0, {})
        belief, weights = self.fuse(tally)
        calibration = self.calibrations[combination(tally.logits)]
        known = belief.bald <= calibration.known_up_to
        return Verdict(
            self.labels[belief.best] if known else None,
            sharpen(belief.probabilities, calibration.sharpness),
            belief,
            calibration.known_up_to,
            weights,
        )

    def fuse(self, tally: Tally) -> tuple[Belief, dict[str, float]]:
        """A weighted sum of the sampled logits. A modality weighs by its share, by how many
        windows it saw, and by whether it is certain."""
        logits = {m: total / tally.windows[m] for m, total in tally.logits.items()}
        weights = dict.fromkeys(logits, 1.0)
        if len(logits) > 1:
            for m, each in logits.items():
                certain = Belief(softmax(each, axis=1)).bald <= self.calibrations[m].known_up_to
                trust = self.heads[m].share * (1 if certain else _DOUBTED_WEIGHT)
                weights[m] = trust * tally.windows[m]
        # The heads' samples are independent, so this divisor keeps their spread and BALD's scale.
        fused = sum(weights[m] * logits[m] for m in logits) / math.hypot(*weights.values())
        total = sum(weights.values())
        return Belief(softmax(fused, axis=1)), {m: weight / total for m, weight in weights.items()}

    def tally(self, observations: Observations) -> Tally:
        """Of a whole clip."""
        return tally_of(
            self.heads,
            {
                modality: clip_features(observations, modality, head.trusted, _MAX_WINDOWS)
                for modality, head in self.heads.items()
            },
        )


def combination(modalities: Iterable[str]) -> str:
    return "+".join(sorted(modalities))


def sharpen(probabilities: Floats, sharpness: float) -> Floats:
    return np.asarray(softmax(sharpness * np.log(probabilities + 1e-12), axis=-1))


def tally_of(heads: Mapping[str, Head], features: Mapping[str, Sequence[Features]]) -> Tally:
    present = {modality: features[modality] for modality in heads if features.get(modality)}
    logits = {modality: heads[modality].logits(windows) for modality, windows in present.items()}
    return Tally(logits, {modality: len(windows) for modality, windows in present.items()})


def clip_features(
    observations: Observations, modality: str, trusted: Sequence[str], most: int
) -> list[Features]:
    stream = observations.get(modality, ())
    windows = (pool(stream, end_ns, trusted) for end_ns in window_ends_ns(observations, most))
    return [window.features for window in windows if window.features]
