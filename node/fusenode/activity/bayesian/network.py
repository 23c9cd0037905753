"""Mean-field Gaussian variational layers, and two conventional networks to compare them with.

Each weight has the prior N(0, 1) and the posterior q = N(mean, sigma^2). A layer's outputs are
then Gaussian too, so they are drawn in place of the weights (the local reparameterisation):

    y = x mean + sqrt(x^2 sigma^2) * noise        x: (..., inputs + 1), the last for the bias

Training is stochastic gradient descent on the negative evidence lower bound,

    -ELBO = -sum_n weight_n E_q[log p(label_n | x_n)] + KL[q || prior]
    KL    = sum (mean^2 + sigma^2 - 1) / 2 - log sigma
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import softmax

from fusenode.core.arrays import Floats, Ints

Method: TypeAlias = Literal["variational", "deterministic", "dropout"]

_LOGIT_PRIOR_SIGMA = 12.0  # wide, so that the networks it allows disagree wherever data is absent
_BIAS_INPUT = 0.1
_DROPOUT_RATE = 0.5
_STEPS, _BATCH, _LEARNING_RATE = 300, 256, 0.1


class Layer(NamedTuple):
    mean: Floats  # (inputs + 1, outputs)
    log_sigma: Floats


class _Pass(NamedTuple):
    """What a layer's gradient needs of its forward pass."""

    x: Floats
    y: Floats
    noise_per_sigma: Floats | None
    kept: Floats | float


@dataclass(frozen=True)
class Network:
    """Layers with ReLU between them, for inputs of about unit length."""

    layers: Sequence[Layer]
    method: Method = "variational"

    def draw_noise(self, rng: np.random.Generator, *shape: int) -> list[Floats]:
        """One standard normal value for each place of `shape` and each unit that is random."""
        sizes = [len(w) if self.method == "dropout" else w.shape[1] for w, _ in self.layers]
        return [rng.standard_normal((*shape, size), np.float32) for size in sizes]

    def draw_fair_noise(self, rng: np.random.Generator, samples: int) -> list[Floats]:
        """At least so many samples. Each draw comes with either sign, and goes round the classes,
        so that chance favours none of them."""
        classes = self.layers[-1].mean.shape[1]
        draws = self.draw_noise(rng, math.ceil(samples / (2 * classes)), 1)
        *hidden, last = (np.concatenate([draw, -draw]) for draw in draws)
        turns = [np.roll(last, turn, axis=-1) for turn in range(classes)]
        return [*(np.tile(each, (classes, 1, 1)) for each in hidden), np.concatenate(turns)]

    def logits(self, x: Floats, noise: Sequence[Floats]) -> Floats:
        """(samples, rows, classes), from (rows, inputs) and (samples, rows or 1, units)."""
        y = self._forward(x, noise)[-1].y
        return y if y.ndim == 3 else y[None]

    def scaled(self, gains: Floats) -> "Network":
        """With each class's mean logit multiplied by its gain."""
        *hidden, (mean, log_sigma) = self.layers
        return Network([*hidden, Layer(mean * gains, log_sigma)], self.method)

    def gradients(
        self, x: Floats, labels: Ints, weights: Floats, noise: Sequence[Floats]
    ) -> list[Layer]:
        """Of the negative ELBO, or of the cross-entropy alone for a conventional network."""
        passes = self._forward(x, noise)
        d_y = softmax(passes[-1].y, axis=-1)
        d_y[np.arange(len(labels)), labels] -= 1
        d_y *= weights[:, None]
        gradients = []
        for depth, (mean, log_sigma) in reversed(list(enumerate(self.layers))):
            x, _, noise_per_sigma, kept = passes[depth]
            d_mean, d_log_sigma = x.T @ d_y, np.zeros_like(log_sigma)
            d_x = d_y @ mean.T if depth else 0
            if noise_per_sigma is not None:
                variance, d_spread = np.exp(2 * log_sigma), d_y * noise_per_sigma
                d_mean += mean
                d_log_sigma = ((x * x).T @ d_spread + 1) * variance - 1
                d_x += x * (d_spread @ variance.T) if depth else 0
            if depth:
                d_y = np.multiply(d_x, kept)[:, :-1] * self._gain(depth) * (passes[depth - 1].y > 0)
            gradients.append(Layer(d_mean, d_log_sigma))
        return gradients[::-1]

    def _forward(self, x: Floats, noise: Sequence[Floats]) -> list[_Pass]:
        passes: list[_Pass] = []
        for depth, ((mean, log_sigma), draw) in enumerate(zip(self.layers, noise, strict=True)):
            x = np.maximum(passes[-1].y, 0) if depth else x
            x = np.concatenate([x, np.full_like(x[..., :1], _BIAS_INPUT)], -1) * self._gain(depth)
            kept: Floats | float = 1.0
            if self.method == "dropout":
                kept = (draw > 0) / np.float32(1 - _DROPOUT_RATE)
                x = x * kept
            y, noise_per_sigma = _product(x, mean), None
            if self.method == "variational":
                sigma = np.sqrt(_product(x * x, np.exp(2 * log_sigma)))
                y, noise_per_sigma = y + sigma * draw, draw / sigma
            passes.append(_Pass(x, y, noise_per_sigma, kept))
        return passes

    def _gain(self, depth: int) -> float:
        """Gives the logits the same prior at any depth and width."""
        return (2 / (len(self.layers[depth].mean) - 1)) ** 0.5 if depth else _LOGIT_PRIOR_SIGMA


def fit_network(
    x: Floats,
    labels: Ints,
    weights: Floats,
    classes: int,
    hidden: Sequence[int] = (),
    method: Method = "variational",
) -> Network:
    """`weights` says how much of an independent example each row is."""
    rng = np.random.default_rng(0)
    layers = []
    for inputs, outputs in pairwise([x.shape[1], *hidden, classes]):
        mean = rng.standard_normal((inputs + 1, outputs), np.float32) * (0.5 if hidden else 0)
        layers.append(Layer(mean, np.full_like(mean, -2 if hidden else -0.5)))
    network = Network(layers, method)
    optimisers = [_Adam(parameter) for layer in layers for parameter in layer]
    for step, rows in enumerate(_batches(len(x), rng)):
        shares = weights[rows] * np.float32(len(x) / len(rows))
        gradients = network.gradients(
            x[rows], labels[rows], shares, network.draw_noise(rng, len(rows))
        )
        rate = _LEARNING_RATE * (1 - step / _STEPS)
        for optimiser, gradient in zip(
            optimisers, (g for pair in gradients for g in pair), strict=True
        ):
            optimiser.descend(gradient, rate)
    return network


def _batches(count: int, rng: np.random.Generator) -> Iterator[Ints]:
    return (rng.permutation(count)[:_BATCH] for _ in range(_STEPS))


def _product(x: Floats, matrix: Floats) -> Floats:
    """One matrix product for all samples, where `@` would make one for each."""
    return (x.reshape(-1, len(matrix)) @ matrix).reshape(*x.shape[:-1], -1)


class _Adam:
    def __init__(self, parameter: Floats) -> None:
        self._parameter = parameter
        self._mean, self._square = np.zeros_like(parameter), np.zeros_like(parameter)
        self._steps = 0

    def descend(self, gradient: Floats, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        unbiasing = (1 - 0.99**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self._parameter -= rate * unbiasing * self._mean / (np.sqrt(self._square) + 1e-8)
