"""Prepares the training clips, and aligns them with HMMs."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.speech.frames import FRAME_RATE_HZ, Frames
from fusenode.speech.grammar.jsgf import spoken_words
from fusenode.speech.hmm.mixtures import Mixtures
from fusenode.speech.hmm.topology import SILENCE, Topology
from fusenode.speech.word_models import reestimation
from fusenode.speech.word_models.parameters import ALIGNMENT
from fusenode.speech.word_models.plp import MUTE_DB, PlpStream
from fusenode.speech.word_models.reestimation import Utterance
from fusenode.sync.sound import Resampler, as_mono

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrainingClip:
    """One recorded utterance with its transcript, for `train_speech`.

    Attributes:
        name: What warnings call the clip.
        transcript: The words that are said. Case and punctuation do not matter.
        samples: int16, or float with full scale at 1; (samples,) or (samples, channels).
        rate_hz: The sample rate.
        pictures: A function that returns the video as (stamp_ns, picture) pairs, from the start
            each time it is called. The sound starts at 0 ns. None if there is no video.
        word_times_s: The start and end of each word in seconds, if known. They are used as the
            first alignment.
    """

    name: str
    transcript: str
    samples: np.ndarray
    rate_hz: int
    pictures: Callable[[], Iterable[tuple[int, Pixels]]] | None = None
    word_times_s: Sequence[tuple[float, float]] | None = None

    def sound(self, rate_hz: int) -> Floats:
        """Returns the samples as mono floats, resampled to `rate_hz`."""
        return Resampler(self.rate_hz, rate_hz).push(as_mono(self.samples), last=True)


class AlignedClip(NamedTuple):
    """A clip with the HMM state of each of its frames."""

    clip: TrainingClip
    sound: Floats
    frames: Frames
    states: Ints


def analyse(sound: Floats, rate_hz: int, speech_mean: Floats | None) -> Frames:
    """Returns the PLP frames of a whole clip."""
    return PlpStream(rate_hz, speech_mean).push(sound, last=True)


class Corpus:
    """The clips' features, ready for alignment.

    A clip that is trimmed to its words gets margins of faint noise. Without them, the first and
    last states of words would be trained on silence, and the silence state on nothing.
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

    def align(self, topology: Topology, mixtures: Mixtures) -> list[AlignedClip]:
        """Aligns the clips. Those that fail, or fit far worse than the rest, are logged and
        skipped.
        """
        fits = [_fit(utterance, topology, mixtures) for utterance in self.utterances]
        misfits = np.array([fit[1] for fit in fits if not isinstance(fit, str)] or [0])
        # The factor 1.48 turns a median absolute deviation into a standard deviation.
        deviation = max(1.48 * np.median(np.abs(misfits - np.median(misfits))), 0.5)
        limit = np.median(misfits) + ALIGNMENT.outlier_deviations * deviation
        aligned = []
        for clip, sound, frames, fit in zip(
            self._clips, self._sounds, self._frames, fits, strict=True
        ):
            if isinstance(fit, str):
                log.warning("skipped %s: %s", clip.name, fit)
            elif fit[1] > limit:
                log.warning("skipped %s: it does not sound like its transcript", clip.name)
            else:
                aligned.append(AlignedClip(clip, sound, frames, fit[0]))
        if not aligned:
            raise InputError("no clip could be aligned; check that the transcripts match the sound")
        return aligned

    def _utterance(
        self, clip: TrainingClip, sound: Floats, frames: Frames, positions: Ints | None
    ) -> Utterance:
        words = spoken_words(clip.transcript)
        if frames.level_db.max(initial=MUTE_DB) <= MUTE_DB:
            return Utterance(words, frames.features[:0], np.empty(0, int))
        if positions is None:
            positions = reestimation.guess_positions(len(words), frames.level_db)
        if positions[: ALIGNMENT.margin_frames // 2].max() >= 0:
            padded = np.pad(sound, ALIGNMENT.margin_frames * self._rate_hz // FRAME_RATE_HZ)
            faint = sound.std() * 10 ** self._random.uniform(-2.5, -1.5)
            padded += self._random.normal(0, faint, len(padded))
            frames = analyse(padded, self._rate_hz, self._speech_mean)
            positions = np.pad(positions, ALIGNMENT.margin_frames, constant_values=-1)
            return Utterance(words, frames.features, positions, ALIGNMENT.margin_frames)
        return Utterance(words, frames.features, positions)


def _timed_positions(clip: TrainingClip, frames: Frames) -> Ints | None:
    """Returns `Alignment.positions` from the clip's word times, or None if they do not fit."""
    times_s, positions = clip.word_times_s or (), np.full(len(frames.level_db), -1)
    for position, (start_s, end_s) in enumerate(times_s):
        positions[round(start_s * FRAME_RATE_HZ) : round(end_s * FRAME_RATE_HZ)] = position
    placed = len(np.unique(positions[positions >= 0]))
    return positions if placed == len(times_s) == len(spoken_words(clip.transcript)) else None


def _fit(utterance: Utterance, topology: Topology, mixtures: Mixtures) -> tuple[Ints, float] | str:
    """Returns the frames' states and the misfit, or a sentence that says why alignment failed.

    The misfit is how far the aligned states score below each frame's best state, on average.
    """
    features = utterance.features
    if not len(features):
        return "it is silent"
    if unknown := [word for word in utterance.words if word not in topology.lexicon]:
        return f"the audio model lacks the word {unknown[0]!r}"
    if not (alignment := reestimation.align(utterance, topology, mixtures)):
        return "it is too short for its transcript"
    spoken = alignment.states != SILENCE
    scores = mixtures.log_likelihoods(features[spoken])
    shortfall = scores.max(axis=1) - scores[np.arange(len(scores)), alignment.states[spoken]]
    inner = slice(utterance.margin, len(features) - utterance.margin)
    return alignment.states[inner], float(shortfall.mean())
