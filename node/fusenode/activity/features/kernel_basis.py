"""The last deterministic layer, which makes the layer after it a Gaussian process.

The anchors A are a subset of the training windows. With the kernel k(a, b) = exp(-|a - b|^2 /
width) and the eigendecomposition k(A, A) = U L U', a window x has the Nyström coordinates

    phi = k(x, A) U L^(-1/2)

A function from the process is phi w + residual * e, where w and e are standard normal and
residual^2 = k(x, x) - |phi|^2. Training changes the posterior of w only, as in Titsias's sparse
variational Gaussian process. The sampled networks therefore disagree about anything unfamiliar.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fusenode.activity.features.windows import Features
from fusenode.activity.parameters import KERNEL
from fusenode.core.arrays import Floats


class KernelBasis(NamedTuple):
    parts: Sequence[str]  # the fields of `Features` that it reads
    centre: Floats
    scale: Floats  # scales the features so that the kernel's width is 1
    anchors: Floats  # (anchors, features)
    projection: Floats  # (anchors, coordinates)
    origin: Floats  # is subtracted from phi; it is zero except in models of format 2

    def phi(self, windows: Sequence[Features]) -> Floats:
        x = (np.hstack(parts_of(windows, self.parts)) - self.centre) * self.scale
        return np.asarray(np.exp(-squared_distances(x, self.anchors)) @ self.projection)

    def coordinates(self, windows: Sequence[Features]) -> Floats:
        """Returns (windows, coordinates + 1). The last column is the residual."""
        coordinates = with_residual(self.phi(windows))
        coordinates[:, :-1] -= self.origin
        return coordinates

    def rotated(self, rotation: Floats) -> "KernelBasis":
        """Any direction that `rotation` leaves out becomes part of the residual."""
        return self._replace(projection=self.projection @ rotation, origin=self.origin @ rotation)


def fit_basis(windows: Sequence[Features], shares: Mapping[str, float]) -> KernelBasis:
    """`shares` says how much of the squared distance each part of `Features` makes up."""
    rows = np.linspace(0, len(windows) - 1, min(len(windows), KERNEL.max_anchors))
    parts = parts_of([windows[round(row)] for row in rows], shares)
    centre = np.concatenate([part.mean(axis=0) for part in parts])
    shared = zip(parts, shares.values(), strict=True)
    scale = np.concatenate([unit_scale(p) * (share / KERNEL.width) ** 0.5 for p, share in shared])
    anchors = (np.hstack(parts) - centre) * scale
    values, vectors = np.linalg.eigh(np.exp(-squared_distances(anchors, anchors)))
    kept = values > 1e-3
    projection = vectors[:, kept] / np.sqrt(values[kept])
    return KernelBasis(
        list(shares), centre, scale, anchors, projection, np.zeros_like(values[kept])
    )


def with_residual(phi: Floats) -> Floats:
    return np.column_stack([phi, np.sqrt(np.maximum(1 - (phi * phi).sum(axis=1), 0))])


def parts_of(windows: Sequence[Features], names: Iterable[str]) -> list[Floats]:
    """Returns one (windows, features) array for each of these fields of `Features`."""
    return [np.array([getattr(each, name) for each in windows], np.float32) for name in names]


def unit_scale(part: Floats) -> Floats:
    """Returns a scale for each feature that makes the total variance 1.

    The features are only partly standardised, so that a nearly constant one is not amplified.
    """
    variance = part.var(axis=0) + 1e-12
    squared = 1 / (variance + variance.mean())
    return np.asarray(np.sqrt(squared / (squared @ variance)), np.float32)


def squared_distances(a: Floats, b: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    return np.asarray(np.maximum(squares - 2 * a @ b.T, 0))
