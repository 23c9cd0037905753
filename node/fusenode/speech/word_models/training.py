"""Training: audio HMMs from transcripts, then their video stream by Fused-HMM adaptation.

Adaptation aligns each clip with the audio HMMs and fits the video states to that alignment. The
audio states are refitted the same way, to noisy copies under the clean clips' alignment.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.grammar.jsgf import spoken_words
from fusenode.speech.lips.face import average_face
from fusenode.speech.lips.mouths import MouthHistory, MouthReader
from fusenode.speech.word_models import hmms
from fusenode.speech.word_models.corpus import Aligned, Corpus, TrainingClip, analyse
from fusenode.speech.word_models.hmms import SILENCE, Topology
from fusenode.speech.word_models.mixtures import Mixtures, fit_mixtures, sharpen
from fusenode.speech.word_models.plp import FRAME_RATE_HZ, ORDER, frame_times_ns
from fusenode.speech.word_models.rooms import Rooms
from fusenode.speech.word_models.video_stream import (
    LipModel,
    discriminant_projection,
    fit_lip_mixtures,
    score_spread,
)
from fusenode.speech.word_models.word_model import WordModel

log = logging.getLogger(__name__)


MAX_CLIP_S = 60
_COPY_SNRS_DB = ((30, 50), (20, 30), (10, 20), (5, 12), (0, 6), (-3, 3), (-8, 0))
_MIN_COPY_FRAMES = 300_000  # a small corpus is copied more often
_SHARPENING_STEPS, _SHARPENING_FRAMES = 4, 200_000
_TRUSTED_FRAMES_PER_STATE = 150
_FACES_AVERAGED = 40


def train_speech(
    clips: Sequence[TrainingClip],
    grammar: Grammar | None = None,
    *,
    audio_model: WordModel | None = None,
    progress: Progress = no_progress,
) -> WordModel:
    """With `audio_model`, only the lips are trained. Unusable clips are logged and skipped."""
    for clip in clips:
        if not spoken_words(clip.transcript):
            log.warning("skipped %s: its transcript is empty", clip.name)
    if not (clips := [clip for clip in clips if spoken_words(clip.transcript)]):
        raise InputError("there is no clip to train on; give some with their transcripts")
    if audio_model:
        model = replace(audio_model, grammar=grammar or audio_model.grammar)
        sounds = [clip.sound(model.rate_hz) for clip in clips]
        corpus = Corpus(clips, sounds, model.rate_hz, model.speech_mean)
        aligned = corpus.align(model.topology, model.audio)
    else:
        if grammar:
            grammar.check_vocabulary({word for c in clips for word in spoken_words(c.transcript)})
        model, aligned = _train_audio(clips, grammar, progress)
    lips = _adapt_lips(model, aligned, progress)
    if audio_model and not lips:
        raise InputError("no clip shows a face; give videos of the speaker from the front")
    return replace(model, lips=lips)


def lip_contexts(clip: TrainingClip, face: Floats, frame_count: int) -> tuple[Floats, np.ndarray]:
    """As `MouthHistory.contexts`, for every audio frame of the clip."""
    reader, mouths = MouthReader(face), MouthHistory()
    try:
        for stamp_ns, picture in clip.pictures() if clip.pictures else ():
            if mouth := reader.read(picture, stamp_ns):
                mouths.add(mouth)
    except InputError as error:
        log.warning("skipped the rest of the video of %s: %s", clip.name, error)
    return mouths.contexts(frame_times_ns(0, frame_count))


def fit_audio_mixtures(
    features: Floats, states: Ints, state_count: int, progress: Progress = no_progress
) -> Mixtures:
    """Maximum likelihood first, then a few discriminative steps."""
    mixtures = fit_mixtures(
        features,
        states,
        state_count,
        components=16,
        frames_per_component=120,
        prior_frames=20,
        background_components=64,
    )
    random = np.random.default_rng(0)
    frames = np.flatnonzero((states != SILENCE) | (np.arange(len(states)) % 3 == 0))
    for done in range(1, _SHARPENING_STEPS + 1):
        some = random.permutation(frames)[: min(len(frames) // 3, _SHARPENING_FRAMES)]
        mixtures = sharpen(mixtures, features[some], states[some])
        progress("telling states apart", done, _SHARPENING_STEPS)
    return mixtures


def noisy_copies(
    aligned: Sequence[Aligned], rate_hz: int, speech_mean: Floats, progress: Progress
) -> Iterable[tuple[int, Floats, int]]:
    """A clip's index, the features of a copy, and the frames of silence added at each end."""
    rooms, random = Rooms([each.sound for each in aligned], rate_hz), np.random.default_rng(0)
    frame_count = len(_COPY_SNRS_DB) * sum(len(each.states) for each in aligned)
    ranges_db = _COPY_SNRS_DB * min(1 + _MIN_COPY_FRAMES // frame_count, 4)
    for done, range_db in enumerate(ranges_db, 1):
        for index, each in enumerate(aligned):
            # A trimmed clip needs a background for its energy to be measured against, as when live.
            trimmed = np.any(each.states[:20] != SILENCE)
            snr_db = random.uniform(*range_db)
            padded = trimmed and (snr_db < 10 or random.random() < 0.4)
            padding = int(random.integers(20, 40)) if padded else 0
            samples = padding * rate_hz // FRAME_RATE_HZ
            sound = rooms.degrade(each.sound, snr_db, samples)
            yield index, analyse(sound, rate_hz, speech_mean).features, padding
        progress("adding noise", done, len(ranges_db))


def _train_audio(
    clips: Sequence[TrainingClip], grammar: Grammar | None, progress: Progress
) -> tuple[WordModel, list[Aligned]]:
    rate_hz = 16_000 if np.median([clip.rate_hz for clip in clips]) >= 16_000 else 8000
    sounds = [clip.sound(rate_hz) for clip in clips]
    raw = np.concatenate([analyse(sound, rate_hz, None).features for sound in sounds])
    if not len(raw):
        raise InputError("the clips hold no sound; check that they play elsewhere")
    speech_mean = raw[raw[:, ORDER] >= np.percentile(raw[:, ORDER], 55), :ORDER].mean(0, float)
    corpus = Corpus(clips, sounds, rate_hz, speech_mean)
    topology, (mixtures,) = hmms.reestimate(
        corpus.utterances, on_round=lambda done: progress("aligning", done, hmms.ROUNDS)
    )
    aligned = corpus.align(topology, mixtures)
    heard = {word for each in aligned for word in spoken_words(each.clip.transcript)}
    topology = Topology({w: s for w, s in topology.lexicon.items() if w in heard}, topology.stay)

    features, states = [each.frames.features for each in aligned], [each.states for each in aligned]
    for index, copy, padding in noisy_copies(aligned, rate_hz, speech_mean, progress):
        features.append(copy)
        states.append(np.pad(aligned[index].states, padding, constant_values=SILENCE))
    audio = fit_audio_mixtures(
        np.concatenate(features), np.concatenate(states), len(topology.stay), progress
    )
    level_db = round(float(np.median([each.frames.level_db.max() for each in aligned])), 1)
    grammar = grammar or Grammar.word_loop(topology.lexicon)
    return WordModel(grammar, topology, rate_hz, speech_mean, level_db, audio), aligned


def _adapt_lips(
    model: WordModel, aligned: Sequence[Aligned], progress: Progress
) -> LipModel | None:
    filmed = [each for each in aligned if each.clip.pictures]
    some = filmed[:: len(filmed) // _FACES_AVERAGED + 1]
    face = average_face(chain.from_iterable(_first_picture(each.clip) for each in some))
    if face is None:
        if filmed:
            log.warning("found no face in the videos, so the model will use the audio alone")
        return None
    contexts, states = [], []
    for done, each in enumerate(filmed, 1):
        context, seen = lip_contexts(each.clip, face, len(each.states))
        if seen.mean() < 0.5:
            log.warning(
                "skipped the video of %s: no face is in view for most of it", each.clip.name
            )
        else:
            seen &= (each.states != SILENCE) | (np.arange(len(seen)) % 4 == 0)  # silence abounds
            contexts.append(context[seen])
            states.append(each.states[seen])
        progress("reading lips", done, len(filmed))
    if not any(map(np.any, states)):
        return None
    x, labels = np.concatenate(contexts), np.concatenate(states)
    del contexts
    projection = discriminant_projection(x, labels)
    features = x @ projection
    mixtures = fit_lip_mixtures(features, labels, len(model.topology.stay))
    heard = np.concatenate([each.frames.features[each.states != SILENCE] for each in filmed])
    scale = score_spread(model.audio, heard) / score_spread(mixtures, features[labels != SILENCE])
    frames_per_state = np.count_nonzero(labels != SILENCE) / len(model.topology.stay)
    trust = min(frames_per_state / _TRUSTED_FRAMES_PER_STATE, 1) ** 0.5
    return LipModel(face, projection, mixtures, round(scale, 4), round(float(trust), 3))


def _first_picture(clip: TrainingClip) -> list[Pixels]:
    try:
        return [picture for _, picture in islice(clip.pictures(), 1)] if clip.pictures else []
    except InputError:
        return []  # it is named when its lips are read
