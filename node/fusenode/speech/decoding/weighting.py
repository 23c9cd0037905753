"""Turns each stream's log likelihoods into likelihood ratios, and combines the streams.

With the audio's score a, the lips' score v and the audio weight alpha, a state scores a + v (1 -
alpha) / alpha. That ranks paths as the usual alpha a + (1 - alpha) v does, but keeps the audio's
scale for any alpha, so that one set of thresholds serves.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.decoding.parameters import LIMITS
from fusenode.speech.hmm.topology import SILENCE


class FrameScores(NamedTuple):
    """The states' scores for a block of frames. Each array is (frames, states + 1)."""

    audio: list[Floats]  # one for each acoustic model; the lips' scores if no audio is used
    # the last of those plus the lips; None if no lips are visible
    fused: Floats | None = None
    audio_weight: float = 1.0
    snr_db: float = 0.0  # of the loudest frame


def audio_evidence(log_likelihoods: Floats) -> Floats:
    """Returns each state's score relative to the frame's best, and last the background's."""
    evidence = np.empty((len(log_likelihoods), log_likelihoods.shape[1] + 1), np.float32)
    best = log_likelihoods.max(axis=1, keepdims=True)
    np.maximum(log_likelihoods - best, LIMITS.audio_floor, out=evidence[:, :-1])
    evidence[:, -1] = np.maximum(evidence[:, SILENCE], LIMITS.other_sound)
    return evidence


def lip_evidence(log_likelihoods: Floats) -> Floats:
    """Returns each state's score relative to lips that rest or do something unrelated.

    Silence and the background get zero, because a mouth may do anything between commands.
    """
    best = log_likelihoods.max(axis=1)
    unrelated = np.maximum(log_likelihoods[:, SILENCE], best + LIMITS.other_movement)
    evidence = np.zeros((len(best), log_likelihoods.shape[1] + 1), np.float32)
    np.maximum(log_likelihoods - unrelated[:, None], LIMITS.lip_floor, out=evidence[:, :-1])
    evidence[:, SILENCE] = 0
    return evidence


class StreamWeighting:
    """Sets the audio's weight from how far speech is above the background noise.

    Until somebody speaks, speech is assumed to be somewhat softer than in training.
    """

    def __init__(self, speech_level_db: float, weights_by_snr_db: Mapping[float, float]) -> None:
        self._curve = list(weights_by_snr_db), list(weights_by_snr_db.values())
        self._expected_db = speech_level_db - LIMITS.expected_level_drop_db
        self._peak_db = -np.inf

    def weigh(
        self, audio: list[Floats], lips: Floats | None, level_db: Floats, floor_db: Floats
    ) -> FrameScores:
        """Combines the scores. An absent stream is an empty list or None."""
        if not audio:
            assert lips is not None
            return FrameScores([LIMITS.lips_alone_gain * lips], audio_weight=0.0)
        loudest_db, background_db = float(level_db.max()), float(floor_db[-1])
        self._peak_db = max(self._peak_db - LIMITS.peak_decay_db * len(level_db), loudest_db)
        if lips is None:
            return FrameScores(audio, snr_db=loudest_db - background_db)
        snr_db = max(self._peak_db, self._expected_db) - background_db
        alpha = float(np.interp(snr_db, *self._curve))
        fused = audio[-1] + (1 - alpha) / alpha * lips
        return FrameScores(audio, fused, alpha, loudest_db - background_db)
