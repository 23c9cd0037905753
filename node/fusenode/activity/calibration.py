"""Chooses the thresholds and temperatures on held-out clips."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from fusenode.activity.bayesian.uncertainty import PredictiveDistribution, best_avu_threshold
from fusenode.activity.classifier import (
    Classifier,
    FusionCalibration,
    Head,
    LogitSums,
    combination,
    scale_temperature,
)
from fusenode.activity.kernel_selection import balanced_weights
from fusenode.activity.parameters import CALIBRATION
from fusenode.core.arrays import Floats, Ints

_SHARPNESSES = np.geomspace(*CALIBRATION.sharpness_grid)
_SOFTNESSES = np.geomspace(*CALIBRATION.softness_grid)


class Trial(NamedTuple):
    """The prediction for one example, by heads that were trained without it."""

    truth: int  # the index of the true label
    logit_sums: LogitSums


def calibrate(
    labels: Sequence[str],
    heads: Mapping[str, Head],
    known: Sequence[Trial],
    unknown: Sequence[Trial],
) -> Classifier:
    """Returns the calibrated classifier.

    The trials in `known` were predicted without their group, and those in `unknown` without their
    label. Each modality is calibrated alone first, because fusion needs its threshold.
    """
    classifier = Classifier(labels, heads, {})
    alone = {m: _calibration(classifier, [m], known, unknown) for m in heads}
    classifier = replace(classifier, calibrations=alone)
    if len(heads) == 1:
        return classifier
    together = {combination(heads): _calibration(classifier, heads, known, unknown)}
    return replace(classifier, calibrations=alone | together)


def _with_modalities(modalities: Collection[str], trials: Sequence[Trial]) -> list[Trial]:
    """Returns the trials that have all of these modalities, with other modalities removed."""
    return [
        Trial(truth, logit_sums.only(*modalities))
        for truth, logit_sums in trials
        if all(modality in logit_sums.logits for modality in modalities)
    ]


def _calibration(
    classifier: Classifier,
    modalities: Collection[str],
    known: Sequence[Trial],
    unknown: Sequence[Trial],
) -> FusionCalibration:
    """Chooses the threshold that maximises AvU, and the most likely sharpness.

    AvU needs errors, and the known trials may have none. Any label is an error for an unknown one.
    """
    known, unknown = _with_modalities(modalities, known), _with_modalities(modalities, unknown)
    if not known:
        half = float(np.log(len(classifier.labels))) / 2
        return FusionCalibration(sharpness=1.0, known_up_to=half, softness=half)
    fused = [classifier.fuse(trial.logit_sums) for trial in [*known, *unknown]]
    predictions = [each.distribution for each in fused[: len(known)]]
    right = [each.best == trial.truth for each, trial in zip(predictions, known, strict=True)]
    accurate = np.array(right + [False] * len(unknown))
    bald = np.array([each.uncertainty for each in fused])
    spread = float(bald.std()) + 1e-6
    error_weight = CALIBRATION.error_weight * max(sum(accurate), 1) / max(sum(~accurate), 1)
    weights = np.where(accurate, 1, error_weight)
    # Leaving out one of two labels leaves a model that knows very little, so the unknown trials are
    # more uncertain than real unknown activities. The low edge of AvU's peak makes up for that.
    tolerance = CALIBRATION.avu_tolerance if len(classifier.labels) == 2 else 0
    smoothing = CALIBRATION.avu_smoothing * spread
    threshold = best_avu_threshold(accurate, bald, weights, smoothing, tolerance)
    # The softness comes from a logistic regression of accuracy on BALD, about that threshold.
    margins = np.where(accurate, threshold - bald, bald - threshold) / spread
    softness = _SOFTNESSES[(log_expit(margins / _SOFTNESSES[:, None]) @ weights).argmax()] * spread
    # Where all clips sound alike, BALD barely varies, and any new sound would seem decisive.
    softness = max(softness, CALIBRATION.min_softness * np.log(len(classifier.labels)))
    sharpness = _SHARPNESSES[_log_likelihoods(predictions, known).argmax()]
    skill = _skill(
        np.array(right), np.array([trial.truth for trial in known]), len(classifier.labels)
    )
    return FusionCalibration(float(sharpness), threshold, float(softness), max_weight=skill)


def _skill(right: NDArray[np.bool_], truth: Ints, classes: int) -> float:
    """Returns the balanced accuracy, rescaled so that guessing scores about 0 and perfection 1."""
    accuracy = np.average(right, weights=balanced_weights(truth))
    return max(float(accuracy * classes - 1) / (classes - 1), CALIBRATION.min_skill)


def _log_likelihoods(
    predictions: Sequence[PredictiveDistribution], trials: Sequence[Trial]
) -> Floats:
    """Returns the log likelihood of the true labels for each candidate sharpness."""
    probabilities = np.array([prediction.probabilities for prediction in predictions])
    count, classes = probabilities.shape
    # Label smoothing, worth one clip, keeps a few correct answers from implying certainty.
    targets = (np.eye(classes)[[trial.truth for trial in trials]] * count + 1 / classes) / (
        count + 1
    )
    sharpened = (scale_temperature(probabilities, sharpness) for sharpness in _SHARPNESSES)
    return np.array([(targets * np.log(each)).sum() for each in sharpened])
