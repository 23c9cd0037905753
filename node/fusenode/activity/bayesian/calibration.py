"""Sets the thresholds, temperatures and fusion weights on clips that the heads had not seen."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fusenode.activity.bayesian.uncertainty import Belief, best_avu_threshold
from fusenode.activity.classifier import (
    Calibration,
    Classifier,
    Head,
    Tally,
    combination,
    sharpen,
)
from fusenode.core.arrays import Floats

_SHARPNESSES = np.geomspace(0.25, 12, 29)
_SHARES = np.linspace(0.05, 0.95, 10)  # of the first of two modalities


class Trial(NamedTuple):
    """What heads that had not seen a clip's group made of it."""

    truth: int
    tally: Tally
    look_alike: Tally


def calibrate(
    labels: Sequence[str], heads: Mapping[str, Head], trials: Sequence[Trial]
) -> Classifier:
    """Each modality alone comes first, as their fusion asks whether each is certain."""
    classifier = Classifier(labels, heads, {})
    alone = {m: _calibration(classifier, _having([m], trials)) for m in heads}
    classifier = replace(classifier, calibrations=alone)
    if len(heads) == 1:
        return classifier
    trials = _having(heads, trials)
    classifier = _with_share(classifier, _likely_share(classifier, trials))
    together = {combination(heads): _calibration(classifier, trials)}
    return replace(classifier, calibrations=alone | together)


def _having(modalities: Collection[str], trials: Sequence[Trial]) -> list[Trial]:
    """The trials that have all of these modalities, less any other."""
    return [
        Trial(truth, tally.only(*modalities), look_alike.only(*modalities))
        for truth, tally, look_alike in trials
        if all(modality in tally.logits for modality in modalities)
    ]


def _calibration(classifier: Classifier, trials: Sequence[Trial]) -> Calibration:
    if not trials:
        return Calibration(1.0, float(np.log(len(classifier.labels))) / 2)
    known = [classifier.fuse(trial.tally)[0] for trial in trials]
    # Any label for a look-alike is wrong. Without them, few errors would mean no threshold at all.
    strange = [classifier.fuse(trial.look_alike)[0] for trial in trials]
    accurate = [belief.best == trial.truth for belief, trial in zip(known, trials, strict=True)]
    threshold = best_avu_threshold(
        np.array(accurate + [False] * len(strange)),
        np.array([belief.bald for belief in known + strange]),
    )
    return Calibration(float(_SHARPNESSES[_log_likelihoods(known, trials).argmax()]), threshold)


def _likely_share(classifier: Classifier, trials: Sequence[Trial]) -> float:
    """The posterior mean: on few clips, the one best share would be an accident."""
    if not trials:
        return 0.5
    candidates = (_with_share(classifier, share) for share in _SHARES)
    beliefs = ([each.fuse(trial.tally)[0] for trial in trials] for each in candidates)
    return float(_SHARES @ softmax([_log_likelihoods(each, trials).max() for each in beliefs]))


def _with_share(classifier: Classifier, share: float) -> Classifier:
    shared = zip(classifier.heads.items(), (share, 1 - share), strict=True)
    return replace(classifier, heads={m: replace(head, share=s) for (m, head), s in shared})


def _log_likelihoods(beliefs: Sequence[Belief], trials: Sequence[Trial]) -> Floats:
    """Of the true labels, at each sharpness."""
    probabilities = np.array([belief.probabilities for belief in beliefs])
    count, classes = probabilities.shape
    # As if one more clip had been wrong, so that a few right answers do not make for certainty.
    targets = (np.eye(classes)[[trial.truth for trial in trials]] * count + 1 / classes) / (
        count + 1
    )
    sharpened = (sharpen(probabilities, sharpness) for sharpness in _SHARPNESSES)
    return np.array([(targets * np.log(each)).sum() for each in sharpened])
