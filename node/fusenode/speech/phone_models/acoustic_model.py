"""A speaker-independent acoustic model: triphone HMMs with phonetically tied mixtures.

A phone has three states. Its neighbouring phones select a senone (a tied state) for each. All
senones of a phone share one codebook of Gaussians, and differ only in their mixture weights.
Cepstra, deltas and accelerations are independent streams, each with its own codebooks.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.hmm.mixtures import as_polynomial, powers_of, softmax
from fusenode.speech.kernels import summing_kernel

STREAMS, CEPSTRA, PHONE_STATES = 3, 13, 3
INSIDE, FIRST, LAST, ALONE = range(4)  # a phone's place in its word
_NATS_PER_STEP = 1024 * np.log(1.0001)  # of a stored weight


@dataclass(frozen=True, eq=False)
class PhoneSet:
    """The acoustic model's arrays.

    The first senones are context-independent: state k of phone p is senone 3 p + k.
    """

    names: Sequence[str]
    chains: Ints  # (chains, 3): the senones of a phone in some context
    # indices into `chains`, by (place in word, phone, left phone, right phone)
    chain_of: Ints
    stay: Floats  # (phones, 3): the probability of spending another frame in the state
    means: Floats  # (streams, phones, Gaussians, cepstra)
    variances: Floats
    costs: Ints  # (streams, senones, Gaussians): quantised -log weights

    @cached_property
    def silence(self) -> int:
        return self.names.index("SIL")

    @cached_property
    def is_speech(self) -> np.ndarray:
        """Whether each phone is speech, rather than silence or a noise."""
        return np.array([name != "SIL" and name.isalpha() for name in self.names])

    @cached_property
    def parents(self) -> Ints:
        """The context-independent senone that corresponds to each senone."""
        parents = np.arange(self.costs.shape[1])
        own = parents[: self.stay.size].reshape(-1, PHONE_STATES)
        parents[self.chains[self.chain_of]] = own[:, None, None].copy()
        return parents

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.means.tobytes()).hexdigest()[:16]

    def weights(self, senones: Ints) -> Floats:
        """Returns these senones' mixture weights: (streams, senones, Gaussians)."""
        weights = np.exp(-_NATS_PER_STEP * self.costs[:, senones])
        return np.ascontiguousarray(weights / weights.sum(axis=2, keepdims=True), np.float32)

    def mixtures(self, senones: Ints) -> "TiedMixtures":
        owners = self.parents[senones] // PHONE_STATES
        return TiedMixtures(self.means, self.variances, self.weights(senones), owners)


class TiedMixtures:
    """Scores some senones: sum over the streams of log sum_g w_g N(x; mean_g, variance_g).

    `weights` is (streams, senones, Gaussians), and `phones` gives each senone's codebook.
    """

    def __init__(self, means: Floats, variances: Floats, weights: Floats, phones: Ints) -> None:
        self._weights, self._phones, self._shape = weights, phones, means.shape[1:3]
        flat = (each.reshape(STREAMS, -1, CEPSTRA) for each in (means, variances))
        self._polynomial = np.stack(
            [as_polynomial(np.ones(len(m)), m, v) for m, v in zip(*flat, strict=True)]
        )
        self._by_phone = np.argsort(phones, kind="stable")

    def log_likelihoods(self, features: Floats) -> Floats:
        """Returns (frames, senones)."""
        scores = (_stream_powers(features) @ self._polynomial).reshape(STREAMS, -1, *self._shape)
        sums, best = _mix(scores, self._weights, self._phones, self._by_phone)
        return np.asarray(np.log(sums) + best[:, self._phones])

    def posteriors(self, features: Floats, senones: Ints) -> Floats:
        """Returns the posterior of each Gaussian in each frame's senone.

        The shape is (streams, frames, Gaussians).
        """
        polynomial = self._polynomial.reshape(STREAMS, -1, *self._shape)
        powers, phones = _stream_powers(features), self._phones[senones]
        scores = np.log(self._weights[:, senones])
        for phone in np.unique(phones):
            scores[:, phones == phone] += powers[:, phones == phone] @ polynomial[:, :, phone]
        return softmax(scores.reshape(-1, self._shape[1])).reshape(scores.shape)


def _stream_powers(features: Floats) -> Floats:
    powers = powers_of(features.reshape(-1, CEPSTRA))
    return np.ascontiguousarray(powers.reshape(len(features), STREAMS, -1).swapaxes(0, 1))


@summing_kernel
def _mix(scores: Floats, weights: Floats, phones: Ints, order: Ints) -> tuple[Floats, Floats]:
    """Returns the product over streams of sum_g w_g exp(score_g - best), and the sum of the
    bests.
    """
    streams, frames, codebooks, size = scores.shape
    sums = np.ones((frames, len(phones)), np.float32)
    bests = np.zeros((frames, codebooks), np.float32)
    one, half = np.float32(1), np.float32(0.5)
    for stream in range(streams):
        for frame in range(frames):
            for phone in range(codebooks):
                row = scores[stream, frame, phone]
                best = row[0]
                for g in range(size):
                    best = row[g] if row[g] > best else best
                bests[frame, phone] += best
                for g in range(size):  # exp by a series, as in `hmm.mixtures`
                    x = (row[g] - best) * np.float32(1 / 32)
                    x = x if x > -half else -half
                    row[g] = (one + x + half * x * x) ** 32
        for senone in order:
            phone = phones[senone]
            for frame in range(frames):
                total = np.float32(0)
                for g in range(size):
                    total += weights[stream, senone, g] * scores[stream, frame, phone, g]
                sums[frame, senone] *= total
    return sums, bests
