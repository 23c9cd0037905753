"""Solves a single variational layer in closed form.

The layer's outputs are regressed on one-hot targets Y, with the prior N(0, 1) for each weight and
Gaussian noise of variance `noise_n` for row n. Divide the rows of X and Y by sqrt(noise), and take
the singular value decomposition X = U S V'. In the rotated inputs x V, the exact posterior has no
correlations, so it is also the mean-field posterior that maximises the evidence lower bound:

    sigma^2 = 1 / (1 + S^2)        mean = sigma^2 S U' Y

In the directions that V leaves out, the posterior is the prior.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats


class LinearPosterior(NamedTuple):
    rotation: Floats  # V: (inputs, directions)
    mean: Floats  # (directions, classes)
    sigma: Floats  # (directions,), the same for each class


def solve_linear(x: Floats, targets: Floats, noise: Floats, max_directions: int) -> LinearPosterior:
    """Keeps the directions about which the rows of `x` say most."""
    scale = noise[:, None] ** -0.5
    u, s, v = np.linalg.svd(x * scale, full_matrices=False)
    u, s, v = u[:, :max_directions], s[:max_directions], v[:max_directions]
    variance = 1 / (1 + s**2)
    return LinearPosterior(v.T, (variance * s)[:, None] * (u.T @ (targets * scale)), variance**0.5)
