"""Turns each stream's log likelihoods into evidence, and weighs one against the other.

With a the audio's evidence and v the lips', a state scores a + v (1 - alpha) / alpha. That ranks
paths as alpha a + (1 - alpha) v does, and keeps the audio's scale whatever the weight.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.word_models.hmms import SILENCE

OTHER_SOUND = -6.0  # a frame's score, against the best state's, if no command is being said
_WORST_SOUND = -12.0  # a click or a slurred sound costs no more than this
_OTHER_MOVEMENT = -4.6  # likewise for lips that do not belong to the voice
_WORST_MOVEMENT = -12.0  # likewise for a hand or a glitch
_LIPS_ALONE_GAIN = 1.5
_PEAK_DECAY_DB = 0.1  # a frame


class Evidence(NamedTuple):
    """About a few frames. Scores are (frames, states + 1)."""

    voices: list[Floats]  # by each acoustic model; the lips' if the audio has no weight
    fused: Floats | None = None  # with the last voice; None while there are no lips to see
    audio_weight: float = 1.0
    snr_db: float = 0.0  # of the loudest frame


def audio_evidence(log_likelihoods: Floats) -> Floats:
    """(frames, states + 1): each state against the frame's best, then other sound."""
    evidence = np.empty((len(log_likelihoods), log_likelihoods.shape[1] + 1), np.float32)
    best = log_likelihoods.max(axis=1, keepdims=True)
    np.maximum(log_likelihoods - best, _WORST_SOUND, out=evidence[:, :-1])
    evidence[:, -1] = np.maximum(evidence[:, SILENCE], OTHER_SOUND)
    return evidence


def lip_evidence(log_likelihoods: Floats) -> Floats:
    """(frames, states + 1): each state against lips that rest or do something else.

    Silence and other sound get zero, since a mouth may do anything between commands.
    """
    best = log_likelihoods.max(axis=1)
    unrelated = np.maximum(log_likelihoods[:, SILENCE], best + _OTHER_MOVEMENT)
    evidence = np.zeros((len(best), log_likelihoods.shape[1] + 1), np.float32)
    np.maximum(log_likelihoods - unrelated[:, None], _WORST_MOVEMENT, out=evidence[:, :-1])
    evidence[:, SILENCE] = 0
    return evidence


class StreamWeighting:
    """The audio's weight follows how far speech stands above the background.

    Until somebody speaks, speech is taken to be somewhat softer than in training.
    """

    def __init__(self, speech_level_db: float, weights_by_snr_db: Mapping[float, float]) -> None:
        self._curve = list(weights_by_snr_db), list(weights_by_snr_db.values())
        self._expected_db = speech_level_db - 10
        self._peak_db = -np.inf

    def weigh(
        self, voices: list[Floats], lips: Floats | None, level_db: Floats, floor_db: Floats
    ) -> Evidence:
        """Takes the evidence of each stream that is present."""
        if not voices:
            assert lips is not None
            return Evidence([_LIPS_ALONE_GAIN * lips], audio_weight=0.0)
        loudest_db, background_db = float(level_db.max()), float(floor_db[-1])
        self._peak_db = max(self._peak_db - _PEAK_DECAY_DB * len(level_db), loudest_db)
        if lips is None:
            return Evidence(voices, snr_db=loudest_db - background_db)
        headroom_db = max(self._peak_db, self._expected_db) - background_db
        alpha = float(np.interp(headroom_db, *self._curve))
        fused = voices[-1] + (1 - alpha) / alpha * lips
        return Evidence(voices, fused, alpha, loudest_db - background_db)
