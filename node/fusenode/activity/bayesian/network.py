"""A classifier made of mean-field Gaussian variational layers.

Each weight has the prior N(0, 1) and the posterior q = N(mean, sigma^2). A layer's outputs are
then Gaussian too, so they are drawn in place of the weights (the local reparameterisation):

    y = x mean + sqrt(x^2 sigma^2) * noise        x: (..., inputs + 1), the last for the bias

A single layer is solved in closed form by `linear`. A deeper network is trained by stochastic
gradient descent on the negative evidence lower bound,

    -ELBO = -sum_n weight_n E_q[log p(label_n | x_n)] + KL[q || prior]
    KL    = sum (mean^2 + sigma^2 - 1) / 2 - log sigma
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fusenode.activity.bayesian.linear import LinearPosterior
from fusenode.activity.parameters import NETWORK
from fusenode.core.arrays import Floats, Ints


class Layer(NamedTuple):
    """The posterior of one layer's weights, or a gradient with respect to it."""

    mean: Floats  # (inputs + 1, outputs)
    log_sigma: Floats


class _ForwardPass(NamedTuple):
    """The values from a layer's forward pass that its gradient needs."""

    x: Floats
    y: Floats
    noise_per_sigma: Floats


@dataclass(frozen=True)
class VariationalNetwork:
    """Layers with ReLU between them, for inputs of about unit length."""

    layers: Sequence[Layer]

    def draw_noise(self, rng: np.random.Generator, *shape: int) -> list[Floats]:
        """Returns standard normal noise of shape (*shape, outputs) for each layer."""
        sizes = [layer.mean.shape[1] for layer in self.layers]
        return [rng.standard_normal((*shape, size), np.float32) for size in sizes]

    def draw_balanced_noise(self, rng: np.random.Generator, samples: int) -> list[Floats]:
        """Returns noise for at least `samples` networks that favours no class.

        Each draw is used with both signs (antithetic sampling), and in every rotation of the
        classes.
        """
        classes = self.layers[-1].mean.shape[1]
        draws = self.draw_noise(rng, math.ceil(samples / (2 * classes)), 1)
        *hidden, last = (np.concatenate([draw, -draw]) for draw in draws)
        rotations = [np.roll(last, shift, axis=-1) for shift in range(classes)]
        return [*(np.tile(each, (classes, 1, 1)) for each in hidden), np.concatenate(rotations)]

    def logits(self, x: Floats, noise: Sequence[Floats]) -> Floats:
        """Maps `x` (rows, inputs) to logits (samples, rows, classes).

        Each layer's `noise` has the shape (samples, rows or 1, outputs).
        """
        y = self._forward(x, noise)[-1].y
        return y if y.ndim == 3 else y[None]

    def gradients(
        self, x: Floats, labels: Ints, weights: Floats, noise: Sequence[Floats]
    ) -> list[Layer]:
        """Returns the gradient of the negative ELBO for each layer, by backpropagation."""
        passes = self._forward(x, noise)
        d_y = softmax(passes[-1].y, axis=-1)
        d_y[np.arange(len(labels)), labels] -= 1
        d_y *= weights[:, None]
        gradients = []
        for depth, (mean, log_sigma) in reversed(list(enumerate(self.layers))):
            x, _, noise_per_sigma = passes[depth]
            variance, d_spread = np.exp(2 * log_sigma), d_y * noise_per_sigma
            # The KL term adds `mean` to the first gradient, and `variance - 1` to the second.
            d_mean = x.T @ d_y + mean
            d_log_sigma = ((x * x).T @ d_spread + 1) * variance - 1
            gradients.append(Layer(d_mean, d_log_sigma))
            if depth:
                d_x = d_y @ mean.T + x * (d_spread @ variance.T)
                d_y = d_x[:, :-1] * self._gain(depth) * (passes[depth - 1].y > 0)
        return gradients[::-1]

    def _forward(self, x: Floats, noise: Sequence[Floats]) -> list[_ForwardPass]:
        passes: list[_ForwardPass] = []
        for depth, ((mean, log_sigma), draw) in enumerate(zip(self.layers, noise, strict=True)):
            x = np.maximum(passes[-1].y, 0) if depth else x
            x = self._with_bias(x, depth)
            sigma = np.sqrt(_product(x * x, np.exp(2 * log_sigma)))
            passes.append(_ForwardPass(x, _product(x, mean) + sigma * draw, draw / sigma))
        return passes

    def _with_bias(self, x: Floats, depth: int) -> Floats:
        bias = np.full_like(x[..., :1], NETWORK.bias_input)
        return np.concatenate([x, bias], -1) * self._gain(depth)

    def _gain(self, depth: int) -> float:
        """Returns the input scale that gives the logits the same prior at any depth and width."""
        return (
            (2 / (len(self.layers[depth].mean) - 1)) ** 0.5 if depth else NETWORK.logit_prior_sigma
        )


def linear_network(posterior: LinearPosterior) -> VariationalNetwork:
    """Returns a layer for the posterior's directions, and one more input that keeps its prior.

    It has no bias, so that it favours no class for an unfamiliar input.
    """
    classes = posterior.mean.shape[1]
    scale = NETWORK.linear_logit_sigma * math.log(classes) / NETWORK.logit_prior_sigma
    mean = np.pad(scale * posterior.mean, ((0, 2), (0, 0))).astype(np.float32)
    log_sigma = np.log(scale * np.append(posterior.sigma, [1, 1e-6]), dtype=np.float32)
    return VariationalNetwork([Layer(mean, np.tile(log_sigma[:, None], classes))])


def fit_network(
    x: Floats,
    labels: Ints,
    weights: Floats,
    classes: int,
    hidden: Sequence[int],
) -> VariationalNetwork:
    """Trains a network with Adam on the rows of `x`.

    `weights` says how much of an independent example each row counts for. `hidden` gives the
    widths of the layers before the last.
    """
    rng = np.random.default_rng(0)
    layers = []
    for inputs, outputs in pairwise([x.shape[1], *hidden, classes]):
        mean = rng.standard_normal((inputs + 1, outputs), np.float32) * 0.5
        layers.append(Layer(mean, np.full_like(mean, -2)))
    network = VariationalNetwork(layers)
    optimisers = [_Adam(parameter) for layer in layers for parameter in layer]
    for step, rows in enumerate(_batches(len(x), rng)):
        shares = weights[rows] * np.float32(len(x) / len(rows))
        gradients = network.gradients(
            x[rows], labels[rows], shares, network.draw_noise(rng, len(rows))
        )
        rate = NETWORK.learning_rate * (1 - step / NETWORK.steps)
        for optimiser, gradient in zip(
            optimisers, (g for pair in gradients for g in pair), strict=True
        ):
            optimiser.descend(gradient, rate)
    return network


def _batches(count: int, rng: np.random.Generator) -> Iterator[Ints]:
    return (rng.permutation(count)[: NETWORK.batch_size] for _ in range(NETWORK.steps))


def _product(x: Floats, matrix: Floats) -> Floats:
    """Computes `x @ matrix` as one large product, which is faster than one for each sample."""
    return (x.reshape(-1, len(matrix)) @ matrix).reshape(*x.shape[:-1], -1)


class _Adam:
    """Kingma and Ba's optimiser, with decay rates 0.9 and 0.99. It updates its array in place."""

    def __init__(self, parameter: Floats) -> None:
        self._parameter = parameter
        self._mean, self._square = np.zeros_like(parameter), np.zeros_like(parameter)
        self._steps = 0

    def descend(self, gradient: Floats, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        bias_correction = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self._parameter -= rate * bias_correction * self._mean / (np.sqrt(self._square) + 1e-8)
