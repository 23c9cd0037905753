import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.activity.features.windows import Features
from fusenode.activity.kernel_selection import choose_settings, held_out_predictions

TRUTH, GROUPS = np.arange(60) % 3, np.arange(60) % 15


@given(st.integers(0, 999))
def test_the_closed_form_equals_refitting_without_each_group(seed):
    rng = np.random.default_rng(seed)
    x, targets, groups = rng.normal(size=(12, 5)), rng.normal(size=(12, 2)), np.arange(12) % 4
    predictions = held_out_predictions(x @ x.T, targets, groups)
    x -= x.mean(axis=0)
    ridge = 0.3 * np.square(x).sum(axis=1).mean()
    for out in (groups == group for group in range(4)):
        weights = np.linalg.solve(
            x[~out].T @ x[~out] + ridge * np.eye(5), x[~out].T @ targets[~out]
        )
        assert predictions[out] == pytest.approx(x[out] @ weights, abs=1e-4)


@pytest.mark.parametrize("telling", range(3), ids=Features._fields)
def test_the_part_that_tells_the_labels_apart_gets_the_largest_share(telling):
    parts = np.random.default_rng(0).normal(size=(60, 3, 8))
    parts[range(60), telling, TRUTH] += 4
    kernel, _ = choose_settings([Features(*each) for each in parts], TRUTH, GROUPS)
    assert np.argmax(kernel.shares) == telling


def test_a_varied_label_gets_more_gain_than_a_uniform_one():
    parts = np.random.default_rng(0).normal(size=(60, 3, 30))
    parts[range(60), 0, TRUTH] += np.array([12, 3, 3])[TRUTH]
    _, gains = choose_settings([Features(*each) for each in parts], TRUTH, GROUPS)
    assert gains[0] < 1 < min(gains[1:])
