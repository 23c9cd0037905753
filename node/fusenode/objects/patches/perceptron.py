"""A small multilayer perceptron, and its training with AdamW."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fusenode.core.arrays import Floats

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99


def activations(layers: Sequence[Floats], inputs: Floats) -> list[Floats]:
    """Returns the inputs and each layer's outputs. A layer's last row is its bias."""
    values = [inputs]
    for layer in layers:
        output = values[-1] @ layer[:-1]
        output += layer[-1]
        values.append(output if layer is layers[-1] else np.maximum(output, 0, out=output))
    return values


def softmax(scores: Floats) -> Floats:
    """Turns each row of scores into probabilities."""
    odds = np.exp(scores - scores.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))


class PerceptronTrainer:
    """Holds `layers` of the given `widths`, from the inputs to the outputs."""

    def __init__(self, widths: Sequence[int], random: np.random.Generator) -> None:
        self.layers = [
            np.pad(random.normal(0, ins**-0.5, (ins, outs)), ((0, 1), (0, 0))).astype(np.float32)
            for ins, outs in pairwise(widths)
        ]
        self._means = [np.zeros_like(layer) for layer in self.layers]
        self._squares = [np.zeros_like(layer) for layer in self.layers]

    def step(self, values: Sequence[Floats], slope: Floats, rate: float, decay: float) -> None:
        """Takes the `activations` of a batch, and the loss's derivative by the outputs."""
        for n in reversed(range(len(self.layers))):
            layer, mean, square = self.layers[n], self._means[n], self._squares[n]
            gradient = np.vstack([values[n].T @ slope, slope.sum(0)])
            if n:
                slope = (slope @ layer[:-1].T) * (values[n] > 0)
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SQUARE_MOMENTUM) * (gradient * gradient - square)
            layer *= 1 - rate * decay
            layer -= rate * mean / np.sqrt(square + 1e-8)
