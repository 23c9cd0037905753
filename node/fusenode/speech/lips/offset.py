"""Estimates a fixed offset between the times of the pictures and those of the sound.

Both methods multiply a description of the sound with one of the lips, at every candidate offset,
and sum the products over time. With a lip model, the descriptions are the two streams' scores of
the HMM states, and one command is usually enough, even in noise. Without one, they are how the
spectrum and the mouth change, and their canonical correlations peak after about three commands.
"""

import math

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.frames import FRAME_NS
from fusenode.speech.hmm.mixtures import softmax
from fusenode.speech.lips.mouth_features import movement
from fusenode.speech.lips.parameters import OFFSET

_OFFSETS = np.arange(-OFFSET.max_frames, OFFSET.max_frames + 1, OFFSET.step_frames)
# Of a frame's features: the deltas of the first cepstra, and of the energy, which PLP has last.
_SPECTRAL_CHANGE = [13, 14, 15, 16, 17, 25]


class OffsetEstimator:
    """Follows one camera and microphone. Give it the lips as read at the current `offset_ns`."""

    def __init__(self) -> None:
        self._offset = 0  # in frames
        self._states, self._changes = _StateAgreement(), _ChangeCorrelation()

    @property
    def offset_ns(self) -> int:
        """How much later a picture is stamped than the sound of the same moment."""
        return self._offset * FRAME_NS

    def interrupt(self) -> None:
        """Says that the next frames do not follow the last ones. The estimate is kept."""
        self._states.pairs, self._changes.pairs = _Pairs(), _Pairs()

    def compare_scores(self, audio: Floats, lips: Floats, seen: np.ndarray) -> None:
        """Takes each stream's scores of the states, as (frames, states)."""
        self._move_to(self._states.update(audio, lips, seen, self._offset))

    def compare_changes(self, features: Floats, contexts: Floats, seen: np.ndarray) -> None:
        """Takes the audio's features and the lips' contexts."""
        sound, lips = features[:, _SPECTRAL_CHANGE], movement(contexts)
        self._move_to(self._changes.update(sound, lips * seen[:, None], self._offset))

    def _move_to(self, offset: int) -> None:
        if offset != self._offset:
            self._offset = offset
            self.interrupt()


class _Pairs:
    """Pairs each new frame of either stream with the other's earlier frames."""

    _KEPT = 2 * OFFSET.max_frames

    def __init__(self) -> None:
        self._past: list[Floats] = []

    def push(self, sound: Floats, lips: Floats, offset: int) -> tuple[Floats, Floats]:
        """Returns both as (offsets, frames, values)."""
        past = self._past or [np.zeros((self._KEPT, x.shape[1]), np.float32) for x in (sound, lips)]
        now, lags = self._KEPT + np.arange(len(sound)), (_OFFSETS - offset)[:, None]
        sound, lips = np.concatenate([past[0], sound]), np.concatenate([past[1], lips])
        self._past = [sound[-self._KEPT :], lips[-self._KEPT :]]
        return sound[now - np.maximum(lags, 0)], lips[now + np.minimum(lags, 0)]


class _StateAgreement:
    """Sums how much better than usual the audio scores the states that the lips suggest."""

    def __init__(self) -> None:
        self.pairs = _Pairs()
        self._totals, self._variance = np.zeros(len(_OFFSETS)), 0.0
        self._means: Floats = np.zeros((2, 1, 1), np.float32)
        self._frames = 0

    def update(self, audio: Floats, lips: Floats, seen: np.ndarray, offset: int) -> int:
        audio = np.maximum(audio, OFFSET.audio_floor)
        both = np.stack([audio - audio.mean(axis=1, keepdims=True), softmax(lips.copy())])
        self._frames = min(self._frames + len(seen), OFFSET.mean_frames)
        step = np.float32(len(seen) / max(self._frames, len(seen)))
        self._means = self._means + step * (both.mean(axis=1, keepdims=True) - self._means)
        audio, lips = both - self._means
        products = np.einsum("oti,oti->ot", *self.pairs.push(audio, lips * seen[:, None], offset))
        keep = math.exp(-len(seen) / OFFSET.memory_frames)
        self._totals = keep * self._totals + products.sum(axis=1)
        self._variance = keep**2 * self._variance + float((products**2).mean(axis=0).sum())
        lead = self._totals.max() - self._totals[offset == _OFFSETS].item()
        deviation = math.sqrt(2 * OFFSET.correlated_frames * self._variance)
        is_clear = lead > OFFSET.min_deviations * deviation
        return int(_OFFSETS[self._totals.argmax()]) if is_clear else offset


class _ChangeCorrelation:
    """Sums the covariances within and between the two streams."""

    def __init__(self) -> None:
        self.pairs = _Pairs()
        self._sums: list[Floats] = [np.zeros(1)] * 3
        self._unjudged_frames = 0

    def update(self, sound: Floats, lips: Floats, offset: int) -> int:
        shifted_sound, shifted_lips = self.pairs.push(sound, lips, offset)
        new = sound.T @ sound, lips.T @ lips, shifted_sound.swapaxes(1, 2) @ shifted_lips
        keep = math.exp(-len(sound) / OFFSET.memory_frames)
        self._sums = [keep * old + more for old, more in zip(self._sums, new, strict=True)]
        self._unjudged_frames += len(sound)
        if self._unjudged_frames < OFFSET.judging_frames:
            return offset
        self._unjudged_frames = 0
        of_sound, of_lips, between = self._sums
        # The sum of the squared canonical correlations, for each offset.
        strengths = ((_whitening(of_sound) @ between @ _whitening(of_lips).T) ** 2).sum(axis=(1, 2))
        rival = max(np.median(strengths), strengths[offset == _OFFSETS].item())
        is_clear = strengths.max() > OFFSET.min_peak_ratio * rival
        return int(_OFFSETS[strengths.argmax()]) if is_clear else offset


def _whitening(scatter: Floats) -> Floats:
    ridge = 0.01 * np.trace(scatter) / len(scatter) + 1e-9
    return np.linalg.inv(np.linalg.cholesky(scatter + ridge * np.eye(len(scatter))))
