"""Scores of predictions. `probabilities` is (clips, classes), and `truth` holds class numbers."""

import numpy as np
from numpy.typing import NDArray

from fusenode.core.arrays import Floats, Ints

_CALIBRATION_BINS = 10


def top_k(probabilities: Floats, truth: Ints, k: int) -> float:
    """Returns the top-k accuracy. A tie counts against the true class."""
    own = probabilities[np.arange(len(truth)), truth]
    return float(np.mean((probabilities >= own[:, None]).sum(axis=1) <= k))


def reliability_curve(probabilities: Floats, truth: Ints) -> tuple[Floats, Floats, Floats]:
    """Returns the mean confidence, accuracy and share of clips of each non-empty bin."""
    confidence, accurate = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    _, places, counts = np.unique(bins, return_inverse=True, return_counts=True)
    sums = np.bincount(places, confidence), np.bincount(places, accurate)
    return sums[0] / counts, sums[1] / counts, counts / len(truth)


def calibration_error(probabilities: Floats, truth: Ints) -> float:
    """Returns the expected calibration error (ECE)."""
    confidence, accuracy, shares = reliability_curve(probabilities, truth)
    return float(shares @ np.abs(confidence - accuracy))


def detection_curve(scores: Floats, positive: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """Returns the false-positive rate, recall and precision for each falling threshold."""
    _, places = np.unique(-scores, return_inverse=True)
    hits, false_alarms = (np.cumsum(np.bincount(places, kind)) for kind in (positive, ~positive))
    rates = false_alarms / false_alarms[-1], hits / hits[-1]
    return (
        np.append(0, rates[0]),
        np.append(0, rates[1]),
        np.append(1, hits / (hits + false_alarms)),
    )


def class_curve(probabilities: Floats, truth: Ints) -> tuple[Floats, Floats, Floats]:
    """Returns `detection_curve` over every pair of clip and class (the micro-average)."""
    positive = truth[:, None] == np.arange(probabilities.shape[1])
    return detection_curve(probabilities.ravel(), positive.ravel())


def precision_recall_auc(probabilities: Floats, truth: Ints) -> float:
    _, recall, precision = class_curve(probabilities, truth)
    return float(np.diff(recall) @ precision[1:])


def roc_auc(curve: tuple[Floats, Floats, Floats]) -> float:
    false_rate, recall, _ = curve
    return float(np.diff(false_rate) @ (recall[1:] + recall[:-1]) / 2)


def unseen_auroc(known: Floats, unseen: Floats) -> float:
    """Returns the probability that a clip of an unseen class scores above a known one."""
    scores = np.concatenate([known, unseen])
    return roc_auc(detection_curve(scores, np.arange(len(scores)) >= len(known)))
