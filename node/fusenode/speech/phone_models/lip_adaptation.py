"""Online Fused-HMM adaptation: fits a video stream for phone HMMs from running sums.

Each state has one Gaussian in the space that LDA finds. Its mean is smoothed towards that of its
context-independent state, and that towards the mean of its viseme (the phones that look alike).
Words that were never said therefore have a lip model too.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.hmm.mixtures import Mixtures
from fusenode.speech.lips.lip_model import LipModel, lda_directions
from fusenode.speech.lips.mouth_features import CONTEXT_SIZE, FREQUENCIES
from fusenode.speech.phone_models.acoustic_model import PHONE_STATES, PhoneSet
from fusenode.speech.phone_models.keyed_sums import KeyedSums
from fusenode.speech.phone_models.parameters import ADAPTATION

_VISEMES = (  # the phones that look alike
    "B M P",
    "F V",
    "DH TH",
    "D L N T",
    "S Z",
    "CH JH SH ZH",
    "G HH K NG",
    "ER R",
    "UH UW W",
    "AO OW OY",
    "AA AH AW AY",
    "AE EH EY",
    "IH IY Y",
)
# Without an average face to align to, the mouth's crop shifts a little. Asymmetric DCT
# terms suffer most, so they are left out. High frequencies get added variance.
_USED = np.flatnonzero(FREQUENCIES[1] % 2 == 0)
_CROP_VARIANCES = ADAPTATION.crop_variance * (FREQUENCIES[:, _USED] ** 2).sum(axis=0)


class LipSums(NamedTuple):
    """The sufficient statistics of the video stream. x is a frame's context."""

    contexts: KeyedSums  # the sum of (x, 1) for each senone
    scatter: Floats  # the sum of x x' over speech frames
    information: float = 0.0  # nats per frame that the lips gave about recent commands

    @classmethod
    def empty(cls) -> "LipSums":
        return cls(KeyedSums.empty(len(_USED) + 1), np.zeros((len(_USED),) * 2, np.float32))

    @property
    def trust(self) -> float:
        """The share of their full weight that the lips get, from 0 to 1."""
        return float(np.clip(self.information / ADAPTATION.full_information, 0, 1))

    def plus(self, contexts: Floats, senones: Ints, spoken: np.ndarray, keep: float) -> "LipSums":
        """Returns the sums with these frames added, after scaling the old sums by `keep`."""
        contexts = contexts[:, _USED]
        new = KeyedSums.by_key(senones, np.c_[contexts, np.ones(len(contexts), np.float32)])
        x = contexts[spoken]
        scatter = np.float32(keep) * self.scatter + x.T @ x
        return LipSums(self.contexts.plus(new, keep), scatter, self.information)

    def merged(self, base: "LipSums", other: "LipSums", keep: float, commands: int) -> "LipSums":
        """Adds what `other` has learned since `base`, as if before this one's last `commands`."""
        keys, rows = base.contexts.plus(other.contexts, -1).plus(self.contexts, keep)
        seen = rows[:, -1] > 0  # rounding can take a faded count to zero
        memory = (1 - 1 / ADAPTATION.information_memory) ** commands
        return LipSums(
            KeyedSums(keys[seen], rows[seen]),
            self.scatter + np.float32(keep) * (other.scatter - base.scatter),
            self.information + memory * (other.information - base.information),
        )

    def tested_on(self, lips: LipModel, contexts: Floats, states: Ints) -> "LipSums":
        """Updates `information` from a command that `lips` was not trained on.

        It measures how much likelier each frame is in its own state than in the command's other
        states.
        """
        scores = lips.scale * lips.log_likelihoods(contexts)[:, states]
        gains = scores.diagonal() - np.logaddexp.reduce(scores, axis=1) + np.log(len(states))
        step = (
            max(gains.mean(), -ADAPTATION.full_information) - self.information
        ) / ADAPTATION.information_memory
        return self._replace(information=float(self.information + step))

    def model(self, phones: PhoneSet, senones: Ints) -> LipModel | None:
        """Returns the model for states with these senones, or None if there is too little data."""
        keys, rows = self.contexts
        spoken = phones.is_speech[phones.parents[keys] // PHONE_STATES]
        if rows[spoken, -1].sum() < ADAPTATION.min_lip_frames:
            return None
        classes = KeyedSums.by_key(phones.parents[keys[spoken]], rows[spoken]).rows.astype(float)
        total = classes.sum(axis=0)
        centre = total[:-1] / total[-1]
        scatter = self.scatter - total[-1] * np.outer(centre, centre)
        projection = lda_directions(
            scatter + np.diag(_CROP_VARIANCES * np.trace(scatter) / len(scatter)),
            classes[:, :-1] - classes[:, -1:] * centre,
            classes[:, -1],
        )
        rows = np.c_[rows[:, :-1] @ projection, rows[:, -1]]
        means = np.tile(centre @ projection, (len(senones), 1))
        mean_variances = np.tile(
            _between_variance(rows[spoken]), (len(senones), 1)
        )  # the variance of each mean
        for groups in (_visemes(phones), phones.parents, np.arange(len(phones.parents))):
            sums = KeyedSums.by_key(groups[keys], rows).of(groups[senones])
            prior_share = ADAPTATION.lip_prior_frames / (sums[:, -1:] + ADAPTATION.lip_prior_frames)
            means = prior_share * (means + sums[:, :-1] / ADAPTATION.lip_prior_frames)
            mean_variances *= prior_share
        mixtures = Mixtures(
            np.ones(len(senones)), means, 1 + mean_variances, np.arange(len(senones) + 1)
        )
        padded = np.zeros((CONTEXT_SIZE, projection.shape[1]), np.float32)
        padded[_USED] = projection
        return LipModel(None, padded, mixtures, ADAPTATION.lip_scale, self.trust)


def _between_variance(rows: Floats) -> Floats:
    """Returns the variance between the means of these sums."""
    shares, means = rows[:, -1] / rows[:, -1].sum(), rows[:, :-1] / rows[:, -1:]
    return np.asarray(shares @ (means - shares @ means) ** 2)


def _visemes(phones: PhoneSet) -> Ints:
    """Returns each senone's viseme. Silence and noises share the last one."""
    numbers = {name: n for n, group in enumerate(_VISEMES) for name in group.split()}
    by_phone = np.array([numbers.get(name, len(_VISEMES)) for name in phones.names])
    return np.asarray(by_phone[phones.parents // PHONE_STATES])
