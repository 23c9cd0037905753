"""Conventional one-layer networks, to compare with the variational one on the same features."""

import numpy as np
from scipy.special import softmax

from fusenode.activity.bayesian.network import Layer, VariationalNetwork

DROPOUT_RATE = 0.5


class DeterministicNetwork(VariationalNetwork):
    """Uses only the weights' means, and is trained on the cross-entropy alone."""

    def inputs(self, x, noise):
        return self._with_bias(x, 0)

    def logits(self, x, noise):
        ((mean, _),) = self.layers
        rows = self.inputs(x, noise).reshape(-1, len(mean))
        return (rows @ mean).reshape(-1, len(x), mean.shape[1])

    def gradients(self, x, labels, weights, noise):
        d_y = softmax(self.logits(x, noise)[0], axis=-1)
        d_y[np.arange(len(labels)), labels] -= 1
        d_mean = self.inputs(x, noise).T @ (d_y * weights[:, None])
        return [Layer(d_mean, np.zeros_like(d_mean))]


class DropoutNetwork(DeterministicNetwork):
    """Monte Carlo dropout: half of the inputs are dropped, in training and in prediction."""

    def draw_noise(self, rng, *shape):
        return [rng.standard_normal((*shape, len(self.layers[0].mean)), np.float32)]

    def inputs(self, x, noise):
        return super().inputs(x, noise) * ((noise[0] > 0) / np.float32(1 - DROPOUT_RATE))
