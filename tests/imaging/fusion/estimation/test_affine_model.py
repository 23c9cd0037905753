"""The weights, against the eigenvector form of ML and MAP."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fusenode.imaging.fusion import pyramid
from fusenode.imaging.fusion.estimation import affine_model
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import load_kernels
from fusenode.jit.planes import plane
from tests.imaging.fusion.scenes import SEEDS

MIDDLE = 8


class Cells:
    """A row of cells that all hold the same moments."""

    def __init__(self, noise=(1, 1)):
        self.count = len(noise)
        load_kernels(1, sensors=self.count)
        self.sensors = np.zeros((self.count, len(pyramid.SENSOR_FIELDS)), np.float32)
        self.sensors[:, pyramid.NOISE_AT_BLACK] = noise
        self.state = plane((1, affine_model.COVARIANCE + self.count, self.count, 16))
        self.noise, self.model_variance = plane((2, 1, 16))

    def weigh(self, covariance, salience=0, *, trust=1, frame_share=1, noise_share=1):
        count = self.count
        moments, trusts = plane((1, pyramid.PRODUCT + count, count, 16)), plane((3, count, 1, 16))
        moments[0] = np.vstack(
            [np.zeros(count) + salience, [128] * count, [0] * count, covariance]
        )[..., None]
        trusts[:], trusts[:, 1:], self.sensors[1:, pyramid.IS_DOUBTED] = 1, trust, trust < 1
        weights = plane((1, count + 2, 32), np.int16)
        scratch, empty = plane((1, affine_model.WORK_ROWS, count, 16)), self.noise[:0]
        cells = moments, self.state, trusts, moments[:0], moments[:0], scratch
        inputs = (False,) * count, *cells, self.sensors, weights[:0], empty
        settings = False, 1, 0.1, frame_share, noise_share
        affine_model.weigh(0, 1, *inputs, *settings, weights, self.noise, self.model_variance)
        return np.delete(weights[0, :, 2 * MIDDLE], count) / 2**pyramid.WEIGHT_BITS


@pytest.mark.parametrize("count", [2, pytest.param(4, marks=pytest.mark.slow)])
@given(SEEDS, st.sampled_from([0, 1]))
def test_weights_follow_from_the_top_eigenpair(count, seed, noise_share):
    random = np.random.default_rng(seed)
    signals, noise = random.uniform(1, 400, count), random.uniform(2, 8, count)
    leader, rho = random.integers(count), random.uniform(-1, 1, count)
    rho[leader] = 1
    unshared = signals * (1 - rho**2)
    signal = np.outer(rho * signals**0.5, rho * signals**0.5) + np.diag(unshared)
    cells, sampled = Cells(noise), signal + np.diag(noise) * (1 + FUSION.noise_margin)
    weights = cells.weigh(sampled, np.eye(count)[leader] * 1e4, noise_share=noise_share)

    v = noise + unshared
    values, vectors = np.linalg.eigh((signal + np.diag(noise)) / np.sqrt(np.outer(v, v)))
    beta = np.sqrt(v) * vectors[:, -1]
    v_s, beta = (values[-1] - 1) * beta[leader] ** 2, beta / beta[leader]
    ml = beta / v / np.sum(beta**2 / v) + FUSION.follower_share * (1 - rho**2)
    ml_variance = ml**2 @ noise
    gain = v_s / (v_s + noise_share * ml_variance)
    assert_allclose(weights, [*gain * ml, 1 - gain], 0, 2e-3)
    assert_allclose(cells.noise[0, MIDDLE], gain**2 * ml_variance, 2e-3)


def test_variance_is_one_over_the_posterior_precision_when_the_model_fits():
    beta, v_s, noise = np.array([1, -0.5]), 20, np.array([9, 4])
    cells = Cells(noise)
    cells.weigh(v_s * np.outer(beta, beta) + np.diag(noise) * (1 + FUSION.noise_margin))
    variance = cells.model_variance[0, MIDDLE] + cells.noise[0, MIDDLE]
    assert variance == pytest.approx(1 / (np.sum(beta**2 / noise) + 1 / v_s), rel=0.02)


def test_an_untrusted_ir_sensor_gets_no_weight():
    weights = Cells().weigh([[100, 200], [200, 900]], trust=0, noise_share=0)
    assert_allclose(weights, [1, 0, 0])


def test_covariance_is_averaged_when_steady_and_replaced_when_it_jumps():
    cells = Cells()
    cells.weigh(np.diag([100, 100]))
    cells.weigh(np.diag([110, 100]), frame_share=0.01)
    assert 101 < cells.state[0, affine_model.COVARIANCE, 0, MIDDLE] < 102
    cells.weigh(np.diag([5000, 100]), frame_share=0.01)
    assert cells.state[0, affine_model.COVARIANCE, 0, MIDDLE] == pytest.approx(5000)
