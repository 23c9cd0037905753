"""Scores a phone model's states relative to a free phone loop.

The loop allows any phones in any order, so it models speech that is not a command.
"""

from collections.abc import Sequence

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.frames import Frames
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.kernels import kernel
from fusenode.speech.phone_models.acoustic_model import PHONE_STATES, PhoneSet, TiedMixtures
from fusenode.speech.phone_models.parameters import PHONE_LOOP


def silent_states(phones: PhoneSet) -> Ints:
    """Returns the silence phone's states in a `TriphoneGraph`. The best of them scores a pause."""
    return 1 + PHONE_STATES * phones.silence + np.arange(PHONE_STATES)


class PhoneLoop:
    """Scores one stream with each of the acoustic `models`: the general and the adapted one.

    All are scored against the same silence and the same loop, so their searches can be compared.
    """

    def __init__(self, phones: PhoneSet, models: Sequence[TiedMixtures]) -> None:
        self._models, self._stay = models, phones.stay
        self._totals = np.zeros((len(models), *phones.stay.shape))
        self._silent = silent_states(phones)
        self._quiet: Floats | None = None  # the scores of a frame of the present quiet
        self._quiet_frames = 0

    def __call__(self, frames: Frames) -> list[Floats]:
        """Returns scores (frames, states + 1) for each acoustic model."""
        return self._evidence(self._reusing_quiet(frames))

    def score(self, features: Floats) -> list[Floats]:
        """Does the same for one utterance, all of whose frames are computed."""
        return self._evidence(self._log_likelihoods(features))

    def _evidence(self, scores: Floats) -> list[Floats]:
        own = scores[:, :, 1 : 1 + self._stay.size].reshape(*scores.shape[:2], -1, PHONE_STATES)
        loop = best_path_gains(
            own, self._stay, self._totals, PHONE_LOOP.phone_cost, PHONE_LOOP.switch_cost
        )
        evidence = np.empty((*scores.shape[:2], scores.shape[2] + 1), np.float32)
        evidence[:, :, :-1] = scores - loop[:, None]
        evidence[:, :, SILENCE] = evidence[:, :, self._silent].max(axis=(0, 2))
        if self._quiet_frames > PHONE_LOOP.idle_frames:  # no command is in progress
            evidence[:, :, SILENCE + 1 : -1] = PHONE_LOOP.score_floor
        np.maximum(evidence[:, :, :-1], PHONE_LOOP.score_floor, out=evidence[:, :, :-1])
        evidence[:, :, -1] = np.maximum(evidence[0, :, SILENCE], -PHONE_LOOP.frame_penalty)
        return list(evidence)

    def _log_likelihoods(self, features: Floats) -> Floats:
        """Returns (models, frames, states)."""
        scores = np.array([model.log_likelihoods(features) for model in self._models])
        scores *= PHONE_LOOP.acoustic_scale
        return scores

    def _reusing_quiet(self, frames: Frames) -> Floats:
        """During quiet, one frame's log likelihoods are used again."""
        is_quiet = (frames.level_db - frames.floor_db).max() < PHONE_LOOP.quiet_db
        self._quiet_frames = (self._quiet_frames + len(frames.features)) * bool(is_quiet)
        if is_quiet and self._quiet is not None:
            return self._quiet.repeat(len(frames.features), axis=1)
        scores = self._log_likelihoods(frames.features)
        self._quiet = scores.mean(axis=1, keepdims=True) if is_quiet else None
        if self._quiet is not None and self._quiet[0].argmax() not in (SILENCE, *self._silent):
            self._quiet = None
        return scores


@kernel
def best_path_gains(
    scores: Floats, stay: Floats, totals: Floats, phone_cost: float, switch_cost: float
) -> Floats:
    """Runs Viterbi on the loop, and returns how much the best total grows in each frame.

    `scores` is (models, frames, phones, states). `totals` is updated in place for the next call,
    with its best value at zero.
    """
    models, frames, phones, states = scores.shape
    log_stay, log_leave = np.log(stay), np.log(1 - stay)
    gains, exits = np.empty(frames), np.empty(models)
    for frame in range(frames):
        for model in range(models):
            exits[model] = max(totals[model, :, -1] + log_leave[:, -1])
        for model in range(models):
            entry = max(exits[model], max(exits) - switch_cost) - phone_cost
            for phone in range(phones):
                total = totals[model, phone]
                for k in range(states - 1, -1, -1):
                    moved = total[k - 1] + log_leave[phone, k - 1] if k else entry
                    total[k] = max(total[k] + log_stay[phone, k], moved)
                    total[k] += scores[model, frame, phone, k]
        gains[frame] = max(totals.ravel())
        totals -= gains[frame]
    return gains
