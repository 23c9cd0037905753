"""Chooses the thresholds, temperatures and fusion weights on held-out clips."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fusenode.activity.bayesian.uncertainty import PredictiveDistribution, best_avu_threshold
from fusenode.activity.classifier import (
    Classifier,
    FusionCalibration,
    Head,
    LogitSums,
    combination,
    scale_temperature,
)
from fusenode.activity.parameters import CALIBRATION
from fusenode.core.arrays import Floats

_SHARPNESSES = np.geomspace(*CALIBRATION.sharpness_grid)
_SHARES = np.linspace(*CALIBRATION.share_grid)


class HeldOutClip(NamedTuple):
    """The predictions for one clip by heads that were trained without the clip's group."""

    truth: int  # the index of the true label
    logit_sums: LogitSums
    look_alike: LogitSums  # for a synthetic unknown activity: see `TrainingSet.look_alike`


def calibrate(
    labels: Sequence[str], heads: Mapping[str, Head], trials: Sequence[HeldOutClip]
) -> Classifier:
    """Returns the calibrated classifier.

    Each modality is calibrated alone first, because fusion needs its uncertainty threshold.
    """
    classifier = Classifier(labels, heads, {})
    alone = {m: _calibration(classifier, _with_modalities([m], trials)) for m in heads}
    classifier = replace(classifier, calibrations=alone)
    if len(heads) == 1:
        return classifier
    trials = _with_modalities(heads, trials)
    classifier = _with_share(classifier, _expected_share(classifier, trials))
    together = {combination(heads): _calibration(classifier, trials)}
    return replace(classifier, calibrations=alone | together)


def _with_modalities(
    modalities: Collection[str], trials: Sequence[HeldOutClip]
) -> list[HeldOutClip]:
    """Returns the trials that have all of these modalities, with other modalities removed."""
    return [
        HeldOutClip(truth, logit_sums.only(*modalities), look_alike.only(*modalities))
        for truth, logit_sums, look_alike in trials
        if all(modality in logit_sums.logits for modality in modalities)
    ]


def _calibration(classifier: Classifier, trials: Sequence[HeldOutClip]) -> FusionCalibration:
    """Chooses the threshold that maximises AvU, and the most likely sharpness."""
    if not trials:
        return FusionCalibration(1.0, float(np.log(len(classifier.labels))) / 2)
    known = [classifier.fuse(trial.logit_sums)[0] for trial in trials]
    # Every label is wrong for a look-alike. Real clips alone may give too few errors to place a
    # threshold.
    unknown = [classifier.fuse(trial.look_alike)[0] for trial in trials]
    accurate = [
        prediction.best == trial.truth for prediction, trial in zip(known, trials, strict=True)
    ]
    threshold = best_avu_threshold(
        np.array(accurate + [False] * len(unknown)),
        np.array([prediction.bald for prediction in known + unknown]),
    )
    return FusionCalibration(
        float(_SHARPNESSES[_log_likelihoods(known, trials).argmax()]), threshold
    )


def _expected_share(classifier: Classifier, trials: Sequence[HeldOutClip]) -> float:
    """Returns the posterior mean of the first modality's fusion weight.

    With few clips, the single best weight would depend on chance.
    """
    if not trials:
        return 0.5
    candidates = (_with_share(classifier, share) for share in _SHARES)
    predictions = ([each.fuse(trial.logit_sums)[0] for trial in trials] for each in candidates)
    return float(_SHARES @ softmax([_log_likelihoods(each, trials).max() for each in predictions]))


def _with_share(classifier: Classifier, share: float) -> Classifier:
    shared = zip(classifier.heads.items(), (share, 1 - share), strict=True)
    return replace(classifier, heads={m: replace(head, share=s) for (m, head), s in shared})


def _log_likelihoods(
    predictions: Sequence[PredictiveDistribution], trials: Sequence[HeldOutClip]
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
