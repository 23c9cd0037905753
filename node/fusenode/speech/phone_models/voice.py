"""Adapts the acoustic model to the voices heard, from sums over aligned frames.

The means move first by one affine map for each stream (MLLR), which also reaches phones that were
never said. Then each mean, and each senone's weights, move towards their own frames (MAP).
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.phone_models.phones import (
    CEPSTRA,
    PHONE_STATES,
    STREAMS,
    PhoneSet,
    TiedMixtures,
)
from fusenode.speech.phone_models.sums import Sums

# How many frames count for as much as the general model.
_MAP_PRIOR_FRAMES, _MEAN_PRIOR_FRAMES, _WEIGHT_PRIOR_FRAMES = 300.0, 8.0, 8.0


class VoiceSums(NamedTuple):
    gaussians: Floats  # (streams, phones, Gaussians, cepstra + 1): of share * (x, 1)
    shares: Sums  # by senone, and by the phone's own state above it: (streams * Gaussians)

    @classmethod
    def empty(cls, phones: PhoneSet) -> "VoiceSums":
        *shape, size, _ = phones.means.shape
        gaussians = np.zeros((*shape, size, CEPSTRA + 1), np.float32)
        return cls(gaussians, Sums.empty(STREAMS * size))

    def plus(
        self, phones: PhoneSet, features: Floats, senones: Ints, shares: Floats, keep: float
    ) -> "VoiceSums":
        """`shares` is as `TiedMixtures.shares` gives it."""
        x = _with_ones(features.reshape(-1, STREAMS, CEPSTRA).swapaxes(0, 1))
        gaussians, parents = self.gaussians * np.float32(keep), phones.parents[senones]
        for phone in np.unique(owners := parents // PHONE_STATES):
            gaussians[:, phone] += shares[:, owners == phone].swapaxes(1, 2) @ x[:, owners == phone]
        rows, refined = shares.swapaxes(0, 1).reshape(len(senones), -1), parents != senones
        new = Sums.by_key(np.r_[senones, parents[refined]], np.r_[rows, rows[refined]])
        return VoiceSums(gaussians, self.shares.plus(new, keep))

    def merged(self, base: "VoiceSums", other: "VoiceSums", keep: float) -> "VoiceSums":
        """With what `other` has gained since `base`, faded by `keep`."""
        gaussians = self.gaussians + np.float32(keep) * (other.gaussians - base.gaussians)
        keys, rows = base.shares.plus(other.shares, -1).plus(self.shares, keep)
        return VoiceSums(gaussians, Sums(keys, rows.clip(0)))  # rounding can go below zero

    def mixtures(self, phones: PhoneSet, senones: Ints) -> TiedMixtures:
        sums, counts = self.gaussians[..., :-1], self.gaussians[..., -1:]
        means, spoken = phones.means.copy(), phones.is_speech
        for stream in range(STREAMS):
            parts = means, phones.variances, sums, counts
            means[stream, spoken] = mapped_means(*(part[stream, spoken] for part in parts))
        means = (sums + _MEAN_PRIOR_FRAMES * means) / (counts + _MEAN_PRIOR_FRAMES)
        weights = _WEIGHT_PRIOR_FRAMES * phones.weights(senones)
        weights += self.shares.of(senones).reshape(len(senones), STREAMS, -1).swapaxes(0, 1)
        weights /= weights.sum(axis=2, keepdims=True)
        owners = phones.parents[senones] // PHONE_STATES
        return TiedMixtures(means, phones.variances, weights, owners)


def mapped_means(means: Floats, variances: Floats, sums: Floats, counts: Floats) -> Floats:
    """mean + W (mean, 1) for the likeliest W. Row i of W solves G_i w = k_i, where over Gaussians

        G_i = sum (n + prior) / variance_i (mean, 1)(mean, 1)'
        k_i = sum (sum x_i - n mean_i) / variance_i (mean, 1)

    The prior is a few frames, spread over all Gaussians, that lie on their means.
    """
    extended = _with_ones(means).reshape(-1, CEPSTRA + 1)
    precisions = ((counts + _MAP_PRIOR_FRAMES / len(extended)) / variances).reshape(-1, CEPSTRA)
    g = np.array([extended.T * precision @ extended for precision in precisions.T], float)
    k = ((sums - counts * means) / variances).reshape(-1, CEPSTRA).T @ extended
    w = np.linalg.solve(g, k[:, :, None])[:, :, 0]
    return np.asarray(means + (extended @ w.T).reshape(means.shape), np.float32)


def _with_ones(x: Floats) -> Floats:
    return np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)
