"""Finds where the nearest voice begins and ends, from the level of the sound.

The loudest sound is taken to be the nearest voice. Its threshold lies just above whatever was
heard before it, so a quieter talker counts as a pause. Sound at about its own level is never
background, so a command in the middle of a sentence is not an utterance of its own.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.phone_models.mfcc import RATE_HZ
from fusenode.speech.second_pass.parameters import ENDPOINT

_VOICE_BAND_HZ = 200, 4000  # narrow-band sound has it too
_hann = cache(np.hanning)
_SMOOTHING_FRAMES = 4
_SYLLABLE_FRAMES = 15  # the fainter sound on either side of a loud frame
_POWER_FLOOR = 1e-8  # about that of 16-bit rounding


class Span(NamedTuple):
    """A first frame, and the frame after the last."""

    start: int
    end: int


class Loudness(NamedTuple):
    """How a stretch of sound compares with its surroundings."""

    levels_db: Floats  # of each frame, above the steady noise
    before_db: float  # of the loudest sound just before, unless that was a command
    is_over_talk: bool  # a quieter talker was heard just before

    @property
    def peak_db(self) -> float:
        return float(self.levels_db.max())

    @property
    def is_loud(self) -> np.ndarray:
        """Whether each frame is close to the peak."""
        return self.levels_db > self.peak_db - ENDPOINT.near_db


def voice_powers(frames: Floats) -> Floats:
    """Returns the power in the band of the voice, for each row of 16 kHz samples."""
    return band_powers(frames, *_VOICE_BAND_HZ)


def band_powers(frames: Floats, low_hz: int, high_hz: int) -> Floats:
    size = frames.shape[1]
    low, high = (hz * size // RATE_HZ for hz in (low_hz, high_hz))
    spectra = np.fft.rfft(frames * _hann(size))[:, low:high]
    return np.asarray((np.abs(spectra) ** 2).sum(axis=1) + _POWER_FLOOR)


class Endpointer:
    """Follows one stream.

    Attributes:
        since: The first frame that may belong to the current utterance.
    """

    def __init__(self) -> None:
        self.since = self._first = 0
        self._powers: Floats = np.empty(0)
        self._levels_db: Floats = np.empty(0)  # from the frame `_first` on
        self._commands: list[Span] = []

    def push(self, frames: Floats) -> None:
        """`frames` has a row of samples for each frame."""
        new = voice_powers(frames)
        before = self._powers if len(self._powers) else new[:1].repeat(_SMOOTHING_FRAMES - 1)
        powers = np.concatenate([before, new])
        self._powers = powers[1 - _SMOOTHING_FRAMES :]
        levels_db = 10 * np.log10(np.convolve(powers, np.ones(_SMOOTHING_FRAMES), "valid"))
        first = max(self.since - ENDPOINT.background_frames, self._first)
        self._levels_db = np.concatenate([self._levels_db[first - self._first :], levels_db])
        self._first = first

    def exclude(self, command: Span) -> None:
        """Keeps an accepted command from being taken for the background of the next one."""
        self._commands = [*(each for each in self._commands if each.end > self._first), command]

    def utterance(self, speech: Sequence[Span] = ()) -> Span | None:
        """Returns the current utterance so far, if there is one.

        `speech` is where words have been recognised, which in loud noise is more than the level
        shows. Those of a quieter voice are ignored.
        """
        if not len(levels_db := self._levels_db[self.since - self._first :]):
            return None
        peak_db, spans = levels_db.max(), []
        lowest_db = self._floor_db() + ENDPOINT.above_floor_db
        if peak_db > lowest_db:
            loud = np.flatnonzero(levels_db > max(lowest_db, self._threshold_db(peak_db)))
            after_pause = loud[1:][np.diff(loud) > ENDPOINT.join_frames]
            start = after_pause[after_pause <= levels_db.argmax()].max(initial=loud[0])
            spans.append(Span(self.since + int(start), self.since + int(loud[-1]) + 1))
        for start, end in ((max(start, self.since), end) for start, end in speech):
            own_db = levels_db[start - self.since : max(end - self.since, 0)]
            if own_db.max(initial=-np.inf) > peak_db - ENDPOINT.near_db:
                spans.append(Span(start, end))
        return Span(min(s.start for s in spans), max(s.end for s in spans)) if spans else None

    def loudness(self, span: Span) -> Loudness:
        start, end = span.start - self._first, span.end - self._first
        levels_db = self._levels_db - self._floor_db()
        before_db = (levels_db * ~self._in_commands())[:start][-ENDPOINT.lead_in_frames :]
        return Loudness(
            levels_db[start:end], float(before_db.max(initial=0)), bool(self.talk_before(span))
        )

    def talk_before(self, span: Span) -> Span | None:
        """Returns the stretch just before the span, if it sounds like a quieter talker."""
        start, end = max(span.start - ENDPOINT.talk_frames, self._first), span.start
        if end - start < ENDPOINT.end_frames:
            return None
        before_db = self._levels_db[start - self._first : end - self._first]
        peak_db = self._levels_db[end - self._first : span.end - self._first].max()
        is_quieter = before_db.max() < peak_db - ENDPOINT.near_db
        varies = np.ptp(np.quantile(before_db, [0.15, 0.85])) > ENDPOINT.talk_range_db
        # A noise that begins varies too, but its level does not fall again.
        falls = (
            np.quantile(np.maximum.accumulate(before_db) - before_db, 0.85) > ENDPOINT.talk_range_db
        )
        return Span(start, end) if is_quieter and varies and falls else None

    def _in_commands(self) -> np.ndarray:
        is_inside = np.zeros(len(self._levels_db), bool)
        for start, end in self._commands:
            is_inside[max(start - self._first, 0) : max(end - self._first, 0)] = True
        return is_inside

    def _floor_db(self) -> float:
        recent = np.sort(self._levels_db[-ENDPOINT.background_frames :])
        return float(recent[int(ENDPOINT.floor_quantile * len(recent))])

    def _threshold_db(self, peak_db: float) -> float:
        near = self._levels_db > peak_db - ENDPOINT.near_db
        onset = self.since - self._first + int(near[self.since - self._first :].argmax())
        voiced = np.convolve(near, np.ones(2 * _SYLLABLE_FRAMES + 1))[_SYLLABLE_FRAMES:] > 0
        is_background = ~(voiced[:onset] | self._in_commands()[:onset])
        background = self._levels_db[:onset][is_background][-ENDPOINT.background_frames :]
        if len(background) < _SYLLABLE_FRAMES:
            return peak_db - ENDPOINT.range_db
        # The more the background varies, the higher its next peak may be.
        median_db, high_db = np.sort(background)[[len(background) // 2, len(background) * 9 // 10]]
        reach_db = high_db + 0.7 * (high_db - median_db) + 2
        return float(min(max(reach_db, peak_db - ENDPOINT.range_db), peak_db - ENDPOINT.near_db))
