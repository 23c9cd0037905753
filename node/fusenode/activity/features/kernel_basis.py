"""The last deterministic layer: a Nyström approximation of a Gaussian kernel.

The anchors A are a subset of the training windows. With the kernel k(a, b) = exp(-|a - b|^2 /
width) and the eigendecomposition k(A, A) = U L U', a window x has

    phi = k(x, A) U L^(-1/2)        novelty = sqrt(1 - |phi|^2)

The coordinates phi are uncorrelated over the training set, as a mean-field posterior assumes.
Novelty is the part of the window that no anchor explains. Its weights keep their prior, so the
sampled networks disagree about anything unfamiliar.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.activity.features.windows import Features
from fusenode.activity.parameters import KERNEL
from fusenode.core.arrays import Floats, Ints


class Kernel(NamedTuple):
    shares: Sequence[float]  # of the squared distance, for each part of `Features`
    width: float  # two training windows are a squared distance of 2 apart, on average


class KernelBasis(NamedTuple):
    centre: Floats
    scale: Floats  # scales the features so that the kernel's width is 1
    anchors: Floats  # (anchors, features)
    projection: Floats  # (anchors, coordinates)
    # The mean phi. Subtracting it removes a bias towards the label with the most clips.
    origin: Floats

    def coordinates(self, windows: Sequence[Features]) -> Floats:
        """Returns (windows, coordinates + 1). The last column is the novelty."""
        x = (np.array([np.concatenate(each) for each in windows]) - self.centre) * self.scale
        phi = np.exp(-squared_distances(x, self.anchors)) @ self.projection
        novelty = np.sqrt(np.maximum(1 - (phi * phi).sum(axis=1), 0))
        return np.column_stack([phi - self.origin, novelty])


def fit_basis(windows: Sequence[Features], kernel: Kernel) -> KernelBasis:
    parts = parts_of(windows)
    centre = np.concatenate([part.mean(axis=0) for part in parts])
    shared = zip(parts, kernel.shares, strict=True)
    scale = np.concatenate([unit_scale(p) * (share / kernel.width) ** 0.5 for p, share in shared])
    anchors = (np.hstack(parts)[anchor_rows(len(windows))] - centre) * scale
    similarities = np.exp(-squared_distances(anchors, anchors))
    values, vectors = np.linalg.eigh(similarities)
    kept = np.flatnonzero(values > 1e-3)[-KERNEL.max_coordinates :]
    projection = vectors[:, kept] / np.sqrt(values[kept])
    return KernelBasis(centre, scale, anchors, projection, similarities.mean(axis=0) @ projection)


def parts_of(windows: Sequence[Features]) -> list[Floats]:
    """Returns one (windows, features) array for each field of `Features`."""
    return [np.array(part, np.float32) for part in zip(*windows, strict=True)]


def unit_scale(part: Floats) -> Floats:
    """Returns a scale for each feature that makes the total variance 1.

    The features are only partly standardised, so that a nearly constant one is not amplified.
    """
    variance = part.var(axis=0) + 1e-12
    squared = 1 / (variance + variance.mean())
    return np.asarray(np.sqrt(squared / (squared @ variance)), np.float32)


def anchor_rows(count: int) -> Ints:
    """Returns evenly spaced indices of the windows that serve as anchors."""
    return np.linspace(0, count - 1, min(count, KERNEL.max_anchors)).round().astype(int)


def squared_distances(a: Floats, b: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    return np.asarray(np.maximum(squares - 2 * a @ b.T, 0))
