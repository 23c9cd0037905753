"""Chooses a head's kernel and logit gains by leave-one-group-out cross-validation.

Kernel ridge regression is used in place of the network, because its held-out predictions have a
closed form. With C = (K + ridge I)^-1 and the targets Y, the residual of a group's rows g is

    Y_g - prediction_g = C_gg^-1 (C Y)_g
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fusenode.activity.features.kernel_basis import (
    Kernel,
    anchor_rows,
    parts_of,
    squared_distances,
    unit_scale,
)
from fusenode.activity.features.windows import Features
from fusenode.activity.parameters import KERNEL
from fusenode.core.arrays import Floats, Ints


class KernelSettings(NamedTuple):
    kernel: Kernel
    gains: Floats  # one factor for each label's logit


def choose_settings(windows: Sequence[Features], truth: Ints, groups: Ints) -> KernelSettings:
    """Tries each kernel in the grid. `truth` and `groups` have one number for each window."""
    rows = anchor_rows(len(windows))
    targets, groups = np.eye(truth.max() + 1)[truth[rows]], groups[rows]
    scaled = (((part - part.mean(axis=0)) * unit_scale(part))[rows] for part in parts_of(windows))
    distances = np.array([squared_distances(part, part) for part in scaled])
    centred = targets - targets.mean(axis=0)
    predictions = {
        Kernel(shares, width): held_out_predictions(
            np.exp(-np.tensordot(shares, distances, 1) / width), centred, groups
        )
        for shares, width in product(KERNEL.share_grid, KERNEL.width_grid)
    }
    best = max(predictions, key=lambda kernel: _agreement(predictions[kernel], centred))
    return KernelSettings(best, _gains(predictions[best], targets, groups))


def held_out_predictions(similarities: Floats, targets: Floats, groups: Ints) -> Floats:
    """Predicts each row from the other groups, by ridge regression with a centred kernel."""
    centred = similarities - similarities.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    ridge = KERNEL.ridge * centred.diagonal().mean() + 1e-6
    inverse = np.linalg.inv(centred + ridge * np.eye(len(centred)))
    dual, predictions = inverse @ targets, targets.copy()
    for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
        predictions[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
    return predictions


def _agreement(predictions: Floats, targets: Floats) -> float:
    """Scores predictions regardless of their scale, which calibration sets later.

    A squared error would favour a kernel that predicts zero everywhere.
    """
    return float(np.vdot(predictions, targets) / (np.linalg.norm(predictions) + 1e-12))


def _gains(predictions: Floats, targets: Floats, groups: Ints) -> Floats:
    """Returns gains that make all labels respond equally to their own held-out clips.

    Otherwise a label with very uniform clips would attract clips of a more varied label. A label
    with one group has no held-out clips, and keeps a gain of 1.
    """
    measured = np.array([len(set(groups[own > 0])) > 1 for own in targets.T])
    gains = np.ones(len(measured), np.float32)
    if measured.any():
        responses = (predictions * targets).sum(axis=0)[measured] / targets.sum(axis=0)[measured]
        responses = np.maximum(responses, KERNEL.min_response)
        gains[measured] = responses.mean() / responses
    return gains
