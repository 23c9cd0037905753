import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.activity import scores
from fusenode.activity.bayesian.uncertainty import PredictiveDistribution, avu, best_avu_threshold

LEVELS = st.lists(st.integers(1, 6).map(float), min_size=1, max_size=12).map(np.array)


def test_bald_tells_disagreement_from_shared_doubt():
    disagreeing, doubting = (
        PredictiveDistribution(np.eye(2)),
        PredictiveDistribution(np.full((2, 2), 0.5)),
    )
    assert disagreeing.entropy == doubting.entropy == pytest.approx(np.log(2))
    assert (disagreeing.bald, doubting.bald) == pytest.approx((np.log(2), 0))


@given(st.integers(0, 999))
def test_the_threshold_is_near_the_peak_of_avu(seed):
    accurate = np.arange(2000) % 2 == 0
    uncertainty = np.random.default_rng(seed).normal(np.where(accurate, 3, 5))
    threshold = best_avu_threshold(accurate, uncertainty, np.ones(2000), 0.3)
    assert threshold == pytest.approx(4, abs=0.3)
    assert avu(accurate, uncertainty, threshold) == pytest.approx(0.84, abs=0.04)


def test_a_tolerance_moves_the_threshold_to_the_low_edge_of_a_gap():
    accurate, uncertainty = np.arange(20) < 10, np.repeat([1.0, 9.0], 10)
    assert best_avu_threshold(accurate, uncertainty, np.ones(20), 0.5) == pytest.approx(5, abs=0.1)
    assert 2 < best_avu_threshold(accurate, uncertainty, np.ones(20), 0.5, 0.005) < 3.5


@given(LEVELS, LEVELS)
def test_auroc_is_the_share_of_pairs_in_order(known, unseen):
    in_order = np.mean((np.sign(unseen[:, None] - known) + 1) / 2)
    assert scores.unseen_auroc(known, unseen) == pytest.approx(in_order)


def test_a_worked_example():
    probabilities, truth = np.array([[0.95, 0.05], [0.75, 0.25], [0.28, 0.72]]), np.array([0, 1, 1])
    assert [scores.top_k(probabilities, truth, k) for k in (1, 2)] == [2 / 3, 1]
    assert scores.calibration_error(probabilities, truth) == pytest.approx((0.05 + 2 * 0.235) / 3)
    assert scores.precision_recall_auc(probabilities, truth) == pytest.approx(
        (1 + 2 / 3 + 3 / 5) / 3
    )
    assert scores.top_k(np.full((1, 4), 0.25), np.array([0]), 1) == 0
