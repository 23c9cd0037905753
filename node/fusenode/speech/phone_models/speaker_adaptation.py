"""Adapts the acoustic model to the voices heard, from sums over aligned frames.

Maximum likelihood linear regression (MLLR) first moves all means by one affine transform for
each stream, which also adapts phones that were never said. Maximum a posteriori (MAP) estimation
then moves each mean, and each senone's weights, towards its own frames.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.phone_models.acoustic_model import (
    CEPSTRA,
    PHONE_STATES,
    STREAMS,
    PhoneSet,
    TiedMixtures,
)
from fusenode.speech.phone_models.keyed_sums import KeyedSums
from fusenode.speech.phone_models.parameters import ADAPTATION


class VoiceSums(NamedTuple):
    """The sufficient statistics for adaptation. x is a frame's features in one stream."""

    # The sum of posterior * (x, 1), as (streams, phones, Gaussians, cepstra + 1).
    gaussians: Floats
    # The sum of each Gaussian's posterior, for each senone and its context-independent parent.
    shares: KeyedSums

    @classmethod
    def empty(cls, phones: PhoneSet) -> "VoiceSums":
        *shape, size, _ = phones.means.shape
        gaussians = np.zeros((*shape, size, CEPSTRA + 1), np.float32)
        return cls(gaussians, KeyedSums.empty(STREAMS * size))

    def plus(
        self, phones: PhoneSet, features: Floats, senones: Ints, posteriors: Floats, keep: float
    ) -> "VoiceSums":
        """Returns the sums with these frames added, after scaling the old sums by `keep`."""
        x = _with_ones(features.reshape(-1, STREAMS, CEPSTRA).swapaxes(0, 1))
        gaussians, parents = self.gaussians * np.float32(keep), phones.parents[senones]
        for phone in np.unique(owners := parents // PHONE_STATES):
            gaussians[:, phone] += (
                posteriors[:, owners == phone].swapaxes(1, 2) @ x[:, owners == phone]
            )
        rows, refined = posteriors.swapaxes(0, 1).reshape(len(senones), -1), parents != senones
        new = KeyedSums.by_key(np.r_[senones, parents[refined]], np.r_[rows, rows[refined]])
        return VoiceSums(gaussians, self.shares.plus(new, keep))

    def merged(self, base: "VoiceSums", other: "VoiceSums", keep: float) -> "VoiceSums":
        """Adds what `other` has learned since `base`, scaled by `keep`."""
        gaussians = self.gaussians + np.float32(keep) * (other.gaussians - base.gaussians)
        keys, rows = base.shares.plus(other.shares, -1).plus(self.shares, keep)
        return VoiceSums(gaussians, KeyedSums(keys, rows.clip(0)))  # rounding can go below zero

    def mixtures(self, phones: PhoneSet, senones: Ints) -> TiedMixtures:
        """Returns the adapted mixtures of these senones."""
        sums, counts = self.gaussians[..., :-1], self.gaussians[..., -1:]
        means, spoken = phones.means.copy(), phones.is_speech
        for stream in range(STREAMS):
            parts = means, phones.variances, sums, counts
            means[stream, spoken] = mllr_means(*(part[stream, spoken] for part in parts))
        means = (sums + ADAPTATION.mean_prior_frames * means) / (
            counts + ADAPTATION.mean_prior_frames
        )
        weights = ADAPTATION.weight_prior_frames * phones.weights(senones)
        weights += self.shares.of(senones).reshape(len(senones), STREAMS, -1).swapaxes(0, 1)
        weights /= weights.sum(axis=2, keepdims=True)
        owners = phones.parents[senones] // PHONE_STATES
        return TiedMixtures(means, phones.variances, weights, owners)


def mllr_means(means: Floats, variances: Floats, sums: Floats, counts: Floats) -> Floats:
    """Returns mean + W (mean, 1) for the most likely W.

    Row i of W solves G_i w = k_i. With sums over the Gaussians, each of which has n frames,

        G_i = sum (n + prior) / variance_i (mean, 1)(mean, 1)'
        k_i = sum (sum x_i - n mean_i) / variance_i (mean, 1)

    The prior acts as extra frames that lie exactly on the means, which pulls W towards zero.
    """
    extended = _with_ones(means).reshape(-1, CEPSTRA + 1)
    precisions = ((counts + ADAPTATION.mllr_prior_frames / len(extended)) / variances).reshape(
        -1, CEPSTRA
    )
    g = np.array([extended.T * precision @ extended for precision in precisions.T], float)
    k = ((sums - counts * means) / variances).reshape(-1, CEPSTRA).T @ extended
    w = np.linalg.solve(g, k[:, :, None])[:, :, 0]
    return np.asarray(means + (extended @ w.T).reshape(means.shape), np.float32)


def _with_ones(x: Floats) -> Floats:
    return np.concatenate([x, np.ones_like(x[..., :1])], axis=-1)
