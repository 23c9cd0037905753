"""The last deterministic layer: features as coordinates among the training windows.

With the kernel k(a, b) = exp(-|a - b|^2 / width) and the anchors' k(A, A) = U L U', a window has

    phi = k(x, A) U L^(-1/2)        novelty = sqrt(1 - |phi|^2)

The coordinates are uncorrelated over the training set, which is what a mean-field posterior
assumes. Novelty is the part of the window that no anchor explains: its weights keep their prior,
so the sampled networks disagree about anything unfamiliar.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.activity.features.evidence import Features
from fusenode.core.arrays import Floats, Ints

_MAX_ANCHORS, _MAX_COORDINATES = 512, 192


class Kernel(NamedTuple):
    shares: Sequence[float]  # of the squared distance, for each part of `Features`
    width: float  # two training windows are a squared distance of 2 apart, on average


class Basis(NamedTuple):
    centre: Floats
    scale: Floats  # to where the kernel's width is 1
    anchors: Floats  # (anchors, features)
    projection: Floats  # (anchors, coordinates)
    origin: Floats  # the mean phi; without it, the label with most clips would win every doubt

    def coordinates(self, windows: Sequence[Features]) -> Floats:
        """(windows, coordinates + 1); the last is novelty."""
        x = (np.array([np.concatenate(each) for each in windows]) - self.centre) * self.scale
        phi = np.exp(-squared_distances(x, self.anchors)) @ self.projection
        novelty = np.sqrt(np.maximum(1 - (phi * phi).sum(axis=1), 0))
        return np.column_stack([phi - self.origin, novelty])


def fit_basis(windows: Sequence[Features], kernel: Kernel) -> Basis:
    parts = parts_of(windows)
    centre = np.concatenate([part.mean(axis=0) for part in parts])
    shared = zip(parts, kernel.shares, strict=True)
    scale = np.concatenate([unit_scale(p) * (share / kernel.width) ** 0.5 for p, share in shared])
    anchors = (np.hstack(parts)[anchor_rows(len(windows))] - centre) * scale
    similarities = np.exp(-squared_distances(anchors, anchors))
    values, vectors = np.linalg.eigh(similarities)
    kept = np.flatnonzero(values > 1e-3)[-_MAX_COORDINATES:]
    projection = vectors[:, kept] / np.sqrt(values[kept])
    return Basis(centre, scale, anchors, projection, similarities.mean(axis=0) @ projection)


def parts_of(windows: Sequence[Features]) -> list[Floats]:
    """(windows, features) for each part of `Features`."""
    return [np.array(part, np.float32) for part in zip(*windows, strict=True)]


def unit_scale(part: Floats) -> Floats:
    """To a total variance of 1. Features count more alike, but a constant one is not blown up."""
    variance = part.var(axis=0) + 1e-12
    squared = 1 / (variance + variance.mean())
    return np.asarray(np.sqrt(squared / (squared @ variance)), np.float32)


def anchor_rows(count: int) -> Ints:
    return np.linspace(0, count - 1, min(count, _MAX_ANCHORS)).round().astype(int)


def squared_distances(a: Floats, b: Floats) -> Floats:
    squares = np.einsum("ij,ij->i", a, a)[:, None] + np.einsum("ij,ij->i", b, b)
    return np.asarray(np.maximum(squares - 2 * a @ b.T, 0))
