"""Weighs a phone model's states against "any phones in any order", which is other speech."""

from collections.abc import Sequence

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.compiling import kernel
from fusenode.speech.phone_models.phones import PHONE_STATES, PhoneSet, TiedMixtures
from fusenode.speech.word_models.hmms import SILENCE
from fusenode.speech.word_models.plp import Frames

_ACOUSTIC_SCALE = 0.5  # against the transitions; neighbouring frames repeat their evidence
_PHONE_COST = 3.0
_HANDICAP = 1.0  # a frame: the loop is free to fit an accent, and a command is not
_WORST_SOUND = -15.0
_QUIET_DB = 5.0  # over the floor
_IDLE_FRAMES = 150
_SWITCH_COST = 8.0  # from one voice's loop to another's


def silent_states(phones: PhoneSet) -> Ints:
    """The silence phone's own states in a `Spelling`. The best of them scores a pause."""
    return 1 + PHONE_STATES * phones.silence + np.arange(PHONE_STATES)


class PhoneLoop:
    """Each of `voices` scores the states of a `Spelling`. All get the same silence and loop.

    So their searches can be compared, and the voice that fits best gives the result.
    """

    def __init__(self, phones: PhoneSet, voices: Sequence[TiedMixtures]) -> None:
        self._voices, self._stay = voices, phones.stay
        self._totals = np.zeros((len(voices), *phones.stay.shape))
        self._silent = silent_states(phones)
        self._quiet: Floats | None = None  # the scores of a frame of the present quiet
        self._quiet_frames = 0

    def __call__(self, frames: Frames) -> list[Floats]:
        """(frames, states + 1) for each voice."""
        scores = self._scores(frames)
        own = scores[:, :, 1 : 1 + self._stay.size].reshape(*scores.shape[:2], -1, PHONE_STATES)
        loop = best_path_gains(own, self._stay, self._totals, _PHONE_COST, _SWITCH_COST)
        evidence = np.empty((*scores.shape[:2], scores.shape[2] + 1), np.float32)
        evidence[:, :, :-1] = scores - loop[:, None]
        evidence[:, :, SILENCE] = evidence[:, :, self._silent].max(axis=(0, 2))
        if self._quiet_frames > _IDLE_FRAMES:  # no command is under way, so spare the search
            evidence[:, :, SILENCE + 1 : -1] = _WORST_SOUND
        np.maximum(evidence[:, :, :-1], _WORST_SOUND, out=evidence[:, :, :-1])
        evidence[:, :, -1] = np.maximum(evidence[0, :, SILENCE], -_HANDICAP)
        return list(evidence)

    def _scores(self, frames: Frames) -> Floats:
        """(voices, frames, states). Quiet sounds all the same, so it is scored only once."""
        is_quiet = (frames.level_db - frames.floor_db).max() < _QUIET_DB
        self._quiet_frames = (self._quiet_frames + len(frames.features)) * bool(is_quiet)
        if is_quiet and self._quiet is not None:
            return self._quiet.repeat(len(frames.features), axis=1)
        scores = np.array([voice.log_likelihoods(frames.features) for voice in self._voices])
        scores *= _ACOUSTIC_SCALE
        self._quiet = scores.mean(axis=1, keepdims=True) if is_quiet else None
        if self._quiet is not None and self._quiet[0].argmax() not in (SILENCE, *self._silent):
            self._quiet = None
        return scores


@kernel
def best_path_gains(
    scores: Floats, stay: Floats, totals: Floats, phone_cost: float, switch_cost: float
) -> Floats:
    """Viterbi: by how much the best total grows with each frame.

    `scores` is (voices, frames, phones, states). `totals` carries on, with its best at zero.
    """
    voices, frames, phones, states = scores.shape
    log_stay, log_leave = np.log(stay), np.log(1 - stay)
    gains, exits = np.empty(frames), np.empty(voices)
    for frame in range(frames):
        for voice in range(voices):
            exits[voice] = max(totals[voice, :, -1] + log_leave[:, -1])
        for voice in range(voices):
            entry = max(exits[voice], max(exits) - switch_cost) - phone_cost
            for phone in range(phones):
                total = totals[voice, phone]
                for k in range(states - 1, -1, -1):
                    moved = total[k - 1] + log_leave[phone, k - 1] if k else entry
                    total[k] = max(total[k] + log_stay[phone, k], moved)
                    total[k] += scores[voice, frame, phone, k]
        gains[frame] = max(totals.ravel())
        totals -= gains[frame]
    return gains
