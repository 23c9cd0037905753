"""Chooses a head's settings by how well each group of clips is predicted from the others.

Kernel ridge regression stands in for the network, because it leaves out every group in closed
form. With C = (K + ridge I)^-1 and the targets Y, the rows g of a group are missed by

    Y_g - prediction_g = C_gg^-1 (C Y)_g
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fusenode.activity.features.basis import (
    Kernel,
    anchor_rows,
    parts_of,
    squared_distances,
    unit_scale,
)
from fusenode.activity.features.evidence import Features
from fusenode.core.arrays import Floats, Ints

# For the embedding, its trend, and the dynamics.
_SHARES = (
    (0.95, 0.0, 0.05),
    (0.75, 0.0, 0.25),
    (0.4, 0.0, 0.6),
    (0.05, 0.0, 0.95),
    (0.5, 0.5, 0.0),
    (0.05, 0.95, 0.0),
    (0.3, 0.35, 0.35),
    (0.05, 0.6, 0.35),
    (0.05, 0.25, 0.7),
)
_WIDTHS = (3.0, 9.0)
_RIDGE = 0.3
_MIN_RESPONSE = 0.2  # a label that is hardly learned is not amplified without bound


class Settings(NamedTuple):
    kernel: Kernel
    gains: Floats  # for each label's logit


def choose_settings(windows: Sequence[Features], truth: Ints, groups: Ints) -> Settings:
    rows = anchor_rows(len(windows))
    targets, groups = np.eye(truth.max() + 1)[truth[rows]], groups[rows]
    scaled = (((part - part.mean(axis=0)) * unit_scale(part))[rows] for part in parts_of(windows))
    distances = np.array([squared_distances(part, part) for part in scaled])
    centred = targets - targets.mean(axis=0)
    predictions = {
        Kernel(shares, width): held_out_predictions(
            np.exp(-np.tensordot(shares, distances, 1) / width), centred, groups
        )
        for shares, width in product(_SHARES, _WIDTHS)
    }
    best = max(predictions, key=lambda kernel: _agreement(predictions[kernel], centred))
    return Settings(best, _gains(predictions[best], targets, groups))


def held_out_predictions(similarities: Floats, targets: Floats, groups: Ints) -> Floats:
    """Of each row from the other groups, by ridge regression with the kernel centred."""
    centred = similarities - similarities.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    ridge = _RIDGE * centred.diagonal().mean() + 1e-6
    inverse = np.linalg.inv(centred + ridge * np.eye(len(centred)))
    dual, predictions = inverse @ targets, targets.copy()
    for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        predictions[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
    return predictions


def _agreement(predictions: Floats, targets: Floats) -> float:
    """Whatever their scale, which a temperature sets later; or predicting nothing might win."""
    return float(np.vdot(predictions, targets) / (np.linalg.norm(predictions) + 1e-12))


def _gains(predictions: Floats, targets: Floats, groups: Ints) -> Floats:
    """Even out how strongly each label responds to new clips of its own.

    Otherwise a mere likeness to a label whose clips are all alike would count for more than a true
    clip of a varied one. A label with a single group cannot be measured, and is left as it is.
    """
    measured = np.array([len(set(groups[own > 0])) > 1 for own in targets.T])
    gains = np.ones(len(measured), np.float32)
    if measured.any():
        responses = (predictions * targets).sum(axis=0)[measured] / targets.sum(axis=0)[measured]
        responses = np.maximum(responses, _MIN_RESPONSE)
        gains[measured] = responses.mean() / responses
    return gains
