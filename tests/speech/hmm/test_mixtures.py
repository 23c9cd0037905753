import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fusenode.speech.hmm.mixtures import Mixtures, fit_mixtures


@given(st.integers(0, 2**32 - 1), st.lists(st.integers(1, 20), min_size=1, max_size=5))
def test_scores_are_the_log_density(seed, sizes):
    random, bounds = np.random.default_rng(seed), np.cumsum([0, *sizes])
    weights, means = random.uniform(0.1, 1, bounds[-1]), random.normal(size=(bounds[-1], 6))
    variances, x = random.uniform(0.3, 2, means.shape), random.normal(size=(7, 1, 6))
    normal = np.exp(-((x - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
    expected = np.log(np.add.reduceat(weights * normal.prod(axis=2), bounds[:-1], axis=1))
    mixtures = Mixtures(weights, means, variances, bounds)
    np.testing.assert_allclose(mixtures.log_likelihoods(x[:, 0]), expected, atol=0.01)
    backwards = mixtures.of_states(np.arange(len(sizes))[::-1])
    np.testing.assert_allclose(backwards.log_likelihoods(x[:, 0]), expected[:, ::-1], atol=0.01)


def test_fitting_finds_the_modes_and_survives_a_state_without_frames():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 2)) + np.repeat([[-4], [4]], [1000, 3000], axis=0)
    fitted = fit_mixtures(
        x, np.zeros(4000, int), 2, components=2, frames_per_component=10, prior_frames=1
    )
    np.testing.assert_allclose(fitted.means[:2], [[-4, -4], [4, 4]], atol=0.15)
    np.testing.assert_allclose(fitted.weights[:2], [0.25, 0.75], atol=0.01)
    assert np.isfinite(fitted.log_likelihoods(x)).all()
