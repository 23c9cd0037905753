"""Training clips, and their alignment with HMMs."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.speech.grammar.jsgf import spoken_words
from fusenode.speech.word_models import hmms
from fusenode.speech.word_models.hmms import SILENCE, Topology, Utterance
from fusenode.speech.word_models.mixtures import Mixtures
from fusenode.speech.word_models.plp import FRAME_RATE_HZ, MUTE_DB, Frames, PlpStream
from fusenode.sync.sound import Resampler, as_mono

log = logging.getLogger(__name__)

_MARGIN_FRAMES = 20
_MISFIT_DEVIATIONS = 8.0


@dataclass(frozen=True, eq=False)
class TrainingClip:
    """`pictures` starts the clip's (stamp_ns, picture) pairs afresh; the sound starts at 0 ns."""

    name: str
    transcript: str
    samples: np.ndarray
    rate_hz: int
    pictures: Callable[[], Iterable[tuple[int, Pixels]]] | None = None
    word_times_s: Sequence[tuple[float, float]] | None = None

    def sound(self, rate_hz: int) -> Floats:
        return Resampler(self.rate_hz, rate_hz).push(as_mono(self.samples), last=True)


class Aligned(NamedTuple):
    clip: TrainingClip
    sound: Floats
    frames: Frames
    states: Ints


def analyse(sound: Floats, rate_hz: int, speech_mean: Floats | None) -> Frames:
    return PlpStream(rate_hz, speech_mean).push(sound, last=True)


class Corpus:
    """A clip that is trimmed to its words is aligned between margins of faint noise.

    Without them the words' outer states would learn silence, and silence would learn nothing.
    """

    def __init__(
        self,
        clips: Sequence[TrainingClip],
        sounds: Sequence[Floats],
        rate_hz: int,
        speech_mean: Floats,
    ) -> None:
        self._clips, self._sounds = clips, sounds
        self._rate_hz, self._speech_mean = rate_hz, speech_mean
        self._random = np.random.default_rng(0)
        self._frames = [analyse(sound, rate_hz, speech_mean) for sound in sounds]
        timed = list(map(_timed_positions, clips, self._frames))
        self.utterances = list(map(self._utterance, clips, sounds, self._frames, timed))
        unfit = [c.name for c, t in zip(clips, timed, strict=True) if c.word_times_s and t is None]
        if unfit:
            log.warning(
                "ignored the word times of %d clips, such as %s; "
                "give one for each word of the transcript, in seconds",
                *(len(unfit), unfit[0]),
            )

    def align(self, topology: Topology, mixtures: Mixtures) -> list[Aligned]:
        """Leaves out, by name, the clips with no alignment or a far worse one than the others."""
        fits = [_fit(utterance, topology, mixtures) for utterance in self.utterances]
        misfits = np.array([fit[1] for fit in fits if not isinstance(fit, str)] or [0])
        deviation = max(1.48 * np.median(np.abs(misfits - np.median(misfits))), 0.5)
        limit = np.median(misfits) + _MISFIT_DEVIATIONS * deviation
        aligned = []
        for clip, sound, frames, fit in zip(
            self._clips, self._sounds, self._frames, fits, strict=True
        ):
            if isinstance(fit, str):
                log.warning("skipped %s: %s", clip.name, fit)
            elif fit[1] > limit:
                log.warning("skipped %s: it does not sound like its transcript", clip.name)
            else:
                aligned.append(Aligned(clip, sound, frames, fit[0]))
        if not aligned:
            raise InputError("no clip could be aligned; check that the transcripts match the sound")
        return aligned

    def _utterance(
        self, clip: TrainingClip, sound: Floats, frames: Frames, positions: Ints | None
    ) -> Utterance:
        words = spoken_words(clip.transcript)
        if frames.level_db.max(initial=MUTE_DB) <= MUTE_DB:
            return Utterance(words, [frames.features[:0]], np.empty(0, int))
        if positions is None:
            positions = hmms.guess_positions(len(words), frames.level_db)
        if positions[: _MARGIN_FRAMES // 2].max() >= 0:
            padded = np.pad(sound, _MARGIN_FRAMES * self._rate_hz // FRAME_RATE_HZ)
            faint = sound.std() * 10 ** self._random.uniform(-2.5, -1.5)
            padded += self._random.normal(0, faint, len(padded))
            frames = analyse(padded, self._rate_hz, self._speech_mean)
            positions = np.pad(positions, _MARGIN_FRAMES, constant_values=-1)
            return Utterance(words, [frames.features], positions, _MARGIN_FRAMES)
        return Utterance(words, [frames.features], positions)


def _timed_positions(clip: TrainingClip, frames: Frames) -> Ints | None:
    """As `Alignment.positions`, if the clip's word times fit its transcript and its length."""
    times_s, positions = clip.word_times_s or (), np.full(len(frames.level_db), -1)
    for position, (start_s, end_s) in enumerate(times_s):
        positions[round(start_s * FRAME_RATE_HZ) : round(end_s * FRAME_RATE_HZ)] = position
    placed = len(np.unique(positions[positions >= 0]))
    return positions if placed == len(times_s) == len(spoken_words(clip.transcript)) else None


def _fit(utterance: Utterance, topology: Topology, mixtures: Mixtures) -> tuple[Ints, float] | str:
    """The states and how far the speech scores below each frame's best state; or the fault."""
    (features,) = utterance.streams
    if not len(features):
        return "it is silent"
    if unknown := [word for word in utterance.words if word not in topology.lexicon]:
        return f"the audio model lacks the word {unknown[0]!r}"
    if not (alignment := hmms.align(utterance, topology, [mixtures])):
        return "it is too short for its transcript"
    spoken = alignment.states != SILENCE
    scores = mixtures.log_likelihoods(features[spoken])
    shortfall = scores.max(axis=1) - scores[np.arange(len(scores)), alignment.states[spoken]]
    inner = slice(utterance.margin, len(features) - utterance.margin)
    return alignment.states[inner], float(shortfall.mean())
