import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from fusenode.activity.bayesian.linear import solve_linear
from fusenode.activity.bayesian.network import (
    Layer,
    VariationalNetwork,
    fit_network,
    linear_network,
)
from fusenode.activity.bayesian.uncertainty import PredictiveDistribution


def random_network(rng, sizes):
    shapes = [(i + 1, o) for i, o in itertools.pairwise(sizes)]
    return VariationalNetwork(
        [Layer(rng.normal(0, 0.3, s), rng.normal(-2, 0.3, s)) for s in shapes]
    )


@given(
    st.integers(0, 999),
    st.lists(st.integers(2, 4), min_size=2, max_size=4),
)
def test_gradients_are_those_of_the_negative_elbo(seed, sizes):
    rng = np.random.default_rng(seed)
    network = random_network(rng, sizes)
    x, weights = rng.normal(0, 0.3, (5, sizes[0])), rng.random(5)
    labels, noise = rng.integers(sizes[-1], size=5), network.draw_noise(rng, 5)

    def loss():
        likelihood = log_softmax(network.logits(x, noise)[0], axis=1)[range(5), labels]
        kl = sum(((m**2 + np.exp(2 * s) - 1) / 2 - s).sum() for m, s in network.layers)
        return kl - weights @ likelihood

    for layer, gradients in zip(
        network.layers, network.gradients(x, labels, weights, noise), strict=True
    ):
        for parameter, gradient in zip(layer, gradients, strict=True):
            step, before = rng.normal(0, 1e-8, parameter.shape), loss()
            parameter += step
            assert loss() - before == pytest.approx((gradient * step).sum(), rel=1e-3, abs=1e-12)


@given(st.integers(0, 999), st.integers(1, 9))
def test_the_closed_form_is_the_exact_posterior(seed, rows):
    rng = np.random.default_rng(seed)
    x, targets, noise = (
        rng.normal(size=(rows, 5)),
        rng.normal(size=(rows, 2)),
        rng.random(rows) + 0.1,
    )
    rotation, mean, sigma = solve_linear(x, targets, noise, 5)
    covariance = np.linalg.inv(np.eye(5) + x.T / noise @ x)
    assert rotation @ mean == pytest.approx(covariance @ (x.T / noise) @ targets)
    assert np.eye(5) + rotation * (sigma**2 - 1) @ rotation.T == pytest.approx(covariance, abs=1e-9)


def test_drawing_outputs_is_the_same_as_drawing_weights():
    rng = np.random.default_rng(0)
    network, x = random_network(rng, [4, 3]), rng.normal(size=(1, 4))
    ((mean, log_sigma),) = network.layers
    weights = rng.normal(mean, np.exp(log_sigma), (20_000, *mean.shape))
    by_weights = 12 * np.append(x, 0.1) @ weights
    by_outputs = network.logits(x, network.draw_noise(rng, 20_000, 1))[:, 0]
    assert by_outputs.mean(axis=0) == pytest.approx(by_weights.mean(axis=0), abs=0.1)
    assert by_outputs.std(axis=0) == pytest.approx(by_weights.std(axis=0), rel=0.03)


@pytest.mark.parametrize("hidden", [(), (16,)])
def test_the_networks_agree_where_there_was_data_and_disagree_elsewhere(hidden):
    inputs, labels = np.eye(3, dtype=np.float32), np.arange(200) % 2
    if hidden:
        network = fit_network(inputs[labels], labels, np.ones(200, np.float32), 2, hidden)
    else:
        posterior = solve_linear(inputs[labels, :2], np.eye(2)[labels], np.ones(200), 2)
        network = linear_network(posterior)
        inputs[:, :2] = inputs[:, :2] @ posterior.rotation
    logits = network.logits(inputs, network.draw_noise(np.random.default_rng(0), 500, 1))
    first, second, unseen = (
        PredictiveDistribution(softmax(logits[:, n], axis=1)) for n in range(3)
    )
    assert (first.best, second.best) == (0, 1)
    assert unseen.bald > 0.2 + max(first.bald, second.bald)


@pytest.mark.parametrize("classes", [2, 7, 200])
def test_with_no_evidence_the_balanced_noise_favours_no_class(classes):
    network = VariationalNetwork([Layer(np.zeros((2, classes)), np.zeros((2, classes)))])
    noise = network.draw_balanced_noise(np.random.default_rng(0), 512)
    distribution = PredictiveDistribution(
        softmax(network.logits(np.ones((1, 1)), noise)[:, 0], axis=1)
    )
    assert len(distribution.samples) >= 512
    assert distribution.probabilities == pytest.approx(1 / classes)
