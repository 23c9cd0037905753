import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.activity.examples import Examples
from fusenode.activity.features.windows import Features
from fusenode.activity.kernel_selection import choose_settings, held_out_predictions

NUMBERS = np.arange(60)
TRUTH, FOLDS = NUMBERS % 3, NUMBERS % 10


def shares_for(parts):
    windows = [[Features(*each)] for each in parts]
    return choose_settings(Examples(["ok"], windows, NUMBERS, TRUTH, FOLDS)).shares


@given(st.integers(0, 999))
def test_the_closed_form_equals_refitting_without_each_fold(seed):
    rng = np.random.default_rng(seed)
    x, targets, folds = rng.normal(size=(12, 5)), rng.normal(size=(12, 2)), np.arange(12) % 4
    predictions = held_out_predictions(x @ x.T, np.full(12, 0.3), targets, folds)
    for out in (folds == fold for fold in range(4)):
        weights = np.linalg.solve(x[~out].T @ x[~out] + 0.3 * np.eye(5), x[~out].T @ targets[~out])
        assert predictions[out] == pytest.approx(x[out] @ weights, abs=1e-4)


@pytest.mark.parametrize("telling", range(4), ids=Features._fields)
def test_the_part_that_tells_the_labels_apart_gets_the_largest_share(telling):
    parts = np.random.default_rng(0).normal(size=(60, 4, 8))
    parts[NUMBERS, telling, TRUTH] += 6
    assert shares_for(parts)[Features._fields[telling]] > 0.5


def test_a_part_that_only_recognises_each_recording_gets_little():
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(60, 4, 8))
    parts[:, 0] = rng.normal(size=(30, 8))[NUMBERS % 30]  # the same for a label within a fold
    parts[NUMBERS, 3, TRUTH] += 4
    assert shares_for(parts)["action"] > 0.5
