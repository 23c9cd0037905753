"""The weights, against the eigenvector form of ML and MAP."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fusenode.imaging.fusion import pyramid
from fusenode.imaging.fusion.estimation import affine_model
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.planes import plane

NOISES = st.tuples(st.floats(2, 8), st.floats(2, 8))
SIGNALS = st.tuples(st.floats(1, 400), st.floats(1, 400))
MIDDLE = 8


class Cells:
    """A row of cells that all hold the same moments."""

    def __init__(self, noise=(1, 1)):
        self.noise = noise
        self.state, self.for_finer = plane((1, len(affine_model.STATE_ROWS), 16)), plane((1, 1, 16))
        self.model_variance = plane((1, 16))

    def weigh(self, covariance, salience=(0, 0), *, trust=1, frame_share=1, noise_share=1):
        moments, trusts = plane((1, len(pyramid.MOMENTS), 16)), plane((1, 16))
        moments[0] = np.c_[[*np.diag(covariance), covariance[0][1], *salience]]
        trusts[:], weights = trust, plane((1, 3, 32), np.int16)
        scratch = plane((1, affine_model.WORK_ROWS, 16))
        cells = moments, self.state, moments[:0], self.for_finer, scratch, trusts
        affine_model.weigh(
            0, 1, *cells, *self.noise, 0.1, frame_share, noise_share, weights, self.model_variance
        )
        return weights[0, :, 2 * MIDDLE] / 2**pyramid.WEIGHT_BITS


@given(SIGNALS, NOISES, st.floats(-1, 1), st.sampled_from([0, 1]), st.sampled_from([0, 1]))
def test_weights_follow_from_the_top_eigenpair(signals, noise, rho, leader, noise_share):
    other, shared = 1 - leader, rho * np.sqrt(np.prod(signals))
    signal = np.array([[signals[0], shared], [shared, signals[1]]])
    cells = Cells(noise)
    sampled = signal + np.diag(noise) * (1 + FUSION.noise_margin)
    weights = cells.weigh(sampled, np.eye(2)[leader] * 1e4, noise_share=noise_share)

    v = np.array(noise)
    v[other] += signals[other] * (1 - rho**2)
    values, vectors = np.linalg.eigh((signal + np.diag(noise)) / np.sqrt(np.outer(v, v)))
    beta = np.sqrt(v) * vectors[:, -1]
    v_s, beta = (values[-1] - 1) * beta[leader] ** 2, beta / beta[leader]
    ml = beta / v / np.sum(beta**2 / v)
    ml[other] += FUSION.follower_share * (1 - rho**2)
    ml_variance = ml**2 @ noise
    gain = v_s / (v_s + noise_share * ml_variance)
    assert_allclose(weights, [*gain * ml, 1 - gain], 0, 2e-3)
    assert_allclose(cells.for_finer[0, affine_model.NOISE, MIDDLE], gain**2 * ml_variance, 2e-3)


def test_variance_is_one_over_the_posterior_precision_when_the_model_fits():
    beta, v_s, noise = np.array([1, -0.5]), 20, np.array([9, 4])
    cells = Cells(noise)
    cells.weigh(v_s * np.outer(beta, beta) + np.diag(noise) * (1 + FUSION.noise_margin))
    variance = cells.model_variance[0, MIDDLE] + cells.for_finer[0, affine_model.NOISE, MIDDLE]
    assert variance == pytest.approx(1 / (np.sum(beta**2 / noise) + 1 / v_s), rel=0.02)


def test_an_untrusted_ir_sensor_gets_no_weight():
    weights = Cells().weigh([[100, 200], [200, 900]], trust=0, noise_share=0)
    assert_allclose(weights, [1, 0, 0])


def test_covariance_is_averaged_when_steady_and_replaced_when_it_jumps():
    cells = Cells()
    cells.weigh(np.diag([100, 100]))
    cells.weigh(np.diag([110, 100]), frame_share=0.01)
    assert 101 < cells.state[0, affine_model.COV_AA, MIDDLE] < 102
    cells.weigh(np.diag([5000, 100]), frame_share=0.01)
    assert cells.state[0, affine_model.COV_AA, MIDDLE] == pytest.approx(5000)
