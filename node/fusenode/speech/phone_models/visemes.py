"""Fused-HMM adaptation online: a video stream for phone HMMs, from sums over aligned frames.

Each state has one Gaussian in the space that LDA finds. Its mean leans on that of the phone's own
state, and that on the viseme's, so a word that was never said has lips too.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.lips.mouths import CONTEXT_SIZE, FREQUENCIES
from fusenode.speech.phone_models.phones import PHONE_STATES, PhoneSet
from fusenode.speech.phone_models.sums import Sums
from fusenode.speech.word_models.mixtures import Mixtures
from fusenode.speech.word_models.video_stream import LipModel, discriminant_directions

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
_PRIOR_FRAMES = 40.0  # count for as much as the mean that is leant on
# With no stored face to align to, the cut varies. That upsets lopsided patterns, which are left
# out, and fine ones, which count as noisier.
_USED = np.flatnonzero(FREQUENCIES[1] % 2 == 0)
_UNSTEADINESS = 0.0015 * (FREQUENCIES[:, _USED] ** 2).sum(axis=0)
_SCALE = 0.5
_MIN_FRAMES = 500
_FULL_INFORMATION = 1.5  # nats a frame
_INFORMATION_MEMORY = 15  # commands


class LipSums(NamedTuple):
    contexts: Sums  # by senone: of (x, 1)
    scatter: Floats  # of x x', over speech
    information: float = 0.0  # what the lips told of recent commands, before learning from them

    @classmethod
    def empty(cls) -> "LipSums":
        return cls(Sums.empty(len(_USED) + 1), np.zeros((len(_USED),) * 2, np.float32))

    @property
    def trust(self) -> float:
        """The share of their full weight that the lips have earned."""
        return float(np.clip(self.information / _FULL_INFORMATION, 0, 1))

    def plus(self, contexts: Floats, senones: Ints, spoken: np.ndarray, keep: float) -> "LipSums":
        contexts = contexts[:, _USED]
        new = Sums.by_key(senones, np.c_[contexts, np.ones(len(contexts), np.float32)])
        x = contexts[spoken]
        scatter = np.float32(keep) * self.scatter + x.T @ x
        return LipSums(self.contexts.plus(new, keep), scatter, self.information)

    def merged(self, base: "LipSums", other: "LipSums", keep: float, commands: int) -> "LipSums":
        """With what `other` has gained since `base`, as if before this one's last `commands`."""
        keys, rows = base.contexts.plus(other.contexts, -1).plus(self.contexts, keep)
        seen = rows[:, -1] > 0  # rounding can take a faded count to zero
        memory = (1 - 1 / _INFORMATION_MEMORY) ** commands
        return LipSums(
            Sums(keys[seen], rows[seen]),
            self.scatter + np.float32(keep) * (other.scatter - base.scatter),
            self.information + memory * (other.information - base.information),
        )

    def judged(self, lips: LipModel, contexts: Floats, states: Ints) -> "LipSums":
        """Notes how much likelier the lips are under their own state than under the others said."""
        scores = lips.scale * lips.log_likelihoods(contexts)[:, states]
        gains = scores.diagonal() - np.logaddexp.reduce(scores, axis=1) + np.log(len(states))
        step = (max(gains.mean(), -_FULL_INFORMATION) - self.information) / _INFORMATION_MEMORY
        return self._replace(information=float(self.information + step))

    def model(self, phones: PhoneSet, senones: Ints) -> LipModel | None:
        """For states with these senones."""
        keys, rows = self.contexts
        spoken = phones.is_speech[phones.parents[keys] // PHONE_STATES]
        if rows[spoken, -1].sum() < _MIN_FRAMES:
            return None
        classes = Sums.by_key(phones.parents[keys[spoken]], rows[spoken]).rows.astype(float)
        total = classes.sum(axis=0)
        centre = total[:-1] / total[-1]
        scatter = self.scatter - total[-1] * np.outer(centre, centre)
        projection = discriminant_directions(
            scatter + np.diag(_UNSTEADINESS * np.trace(scatter) / len(scatter)),
            classes[:, :-1] - classes[:, -1:] * centre,
            classes[:, -1],
        )
        rows = np.c_[rows[:, :-1] @ projection, rows[:, -1]]
        means = np.tile(centre @ projection, (len(senones), 1))
        unknown = np.tile(_spread(rows[spoken]), (len(senones), 1))  # the variance of each mean
        for groups in (_visemes(phones), phones.parents, np.arange(len(phones.parents))):
            sums = Sums.by_key(groups[keys], rows).of(groups[senones])
            leaning = _PRIOR_FRAMES / (sums[:, -1:] + _PRIOR_FRAMES)
            means = leaning * (means + sums[:, :-1] / _PRIOR_FRAMES)
            unknown *= leaning
        mixtures = Mixtures(np.ones(len(senones)), means, 1 + unknown, np.arange(len(senones) + 1))
        padded = np.zeros((CONTEXT_SIZE, projection.shape[1]), np.float32)
        padded[_USED] = projection
        return LipModel(None, padded, mixtures, _SCALE, self.trust)


def _spread(rows: Floats) -> Floats:
    """The variance between the means of these sums."""
    shares, means = rows[:, -1] / rows[:, -1].sum(), rows[:, :-1] / rows[:, -1:]
    return np.asarray(shares @ (means - shares @ means) ** 2)


def _visemes(phones: PhoneSet) -> Ints:
    """By senone. Silence and noises share the last."""
    numbers = {name: n for n, group in enumerate(_VISEMES) for name in group.split()}
    by_phone = np.array([numbers.get(name, len(_VISEMES)) for name in phones.names])
    return np.asarray(by_phone[phones.parents // PHONE_STATES])
