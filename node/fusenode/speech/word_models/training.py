"""Trains audio HMMs from transcripts, and then their video stream by Fused-HMM adaptation.

Adaptation aligns each clip with the audio HMMs, and fits the video states to that alignment. The
audio states are refitted in the same way, to noisy copies that use the clean clip's alignment.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.speech.frames import FRAME_RATE_HZ, frame_times_ns
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.grammar.jsgf import spoken_words
from fusenode.speech.hmm.mixtures import Mixtures, fit_mixtures, mmi_step
from fusenode.speech.hmm.topology import SILENCE, Topology
from fusenode.speech.lips.face_tracking import average_face
from fusenode.speech.lips.lip_model import (
    LipModel,
    fit_lda,
    fit_lip_mixtures,
    score_spread,
)
from fusenode.speech.lips.mouth_features import MouthHistory, MouthReader
from fusenode.speech.lips.offset import OffsetEstimator
from fusenode.speech.word_models import reestimation
from fusenode.speech.word_models.augmentation import Augmenter
from fusenode.speech.word_models.corpus import AlignedClip, Corpus, TrainingClip, analyse
from fusenode.speech.word_models.parameters import TRAINING
from fusenode.speech.word_models.plp import ORDER
from fusenode.speech.word_models.word_model import WordModel

log = logging.getLogger(__name__)


MAX_CLIP_S = 60


def train_speech(
    clips: Sequence[TrainingClip],
    grammar: Grammar | None = None,
    *,
    audio_model: WordModel | None = None,
    progress: Progress = no_progress,
) -> WordModel:
    """Trains the words and the lips. `fusenode.train_speech` describes the arguments."""
    for clip in clips:
        if not spoken_words(clip.transcript):
            log.warning("skipped %s: its transcript is empty", clip.name)
    if not (clips := [clip for clip in clips if spoken_words(clip.transcript)]):
        raise InputError("there is no clip to train on; give some with their transcripts")
    if audio_model:
        grammar = grammar.keeping_numerals(audio_model.topology.lexicon) if grammar else None
        model = replace(audio_model, grammar=grammar or audio_model.grammar, general=None)
        sounds = [clip.sound(model.rate_hz) for clip in clips]
        corpus = Corpus(clips, sounds, model.rate_hz, model.speech_mean)
        aligned = corpus.align(model.topology, model.audio)
    else:
        if grammar:
            said = {word for clip in clips for word in spoken_words(clip.transcript)}
            grammar = grammar.keeping_numerals(said)
            grammar.check_vocabulary(said)
        model, aligned = _train_audio(clips, grammar, progress)
    lips = _adapt_lips(model, aligned, progress)
    if audio_model and not lips:
        raise InputError("no clip shows a face; give videos of the speaker from the front")
    return replace(model, lips=lips)


def lip_contexts(
    clip: TrainingClip, face: Floats, frame_count: int, offset_ns: int = 0
) -> tuple[Floats, np.ndarray]:
    """Returns the result of `MouthHistory.contexts` for every audio frame of the clip."""
    reader, mouths = MouthReader(face), MouthHistory()
    try:
        for stamp_ns, picture in clip.pictures() if clip.pictures else ():
            if mouth := reader.read(picture, stamp_ns):
                mouths.add(mouth)
    except InputError as error:
        log.warning("skipped the rest of the video of %s: %s", clip.name, error)
    return mouths.contexts(frame_times_ns(0, frame_count) + offset_ns)


def fit_audio_mixtures(
    features: Floats, states: Ints, state_count: int, progress: Progress = no_progress
) -> Mixtures:
    """Fits by maximum likelihood, and then takes a few discriminative (MMI) steps."""
    mixtures = fit_mixtures(
        features,
        states,
        state_count,
        components=TRAINING.components,
        frames_per_component=TRAINING.frames_per_component,
        prior_frames=TRAINING.prior_frames,
        background_components=TRAINING.silence_components,
    )
    random = np.random.default_rng(0)
    frames = np.flatnonzero((states != SILENCE) | (np.arange(len(states)) % 3 == 0))
    for done in range(1, TRAINING.mmi_steps + 1):
        subset = random.permutation(frames)[: min(len(frames) // 3, TRAINING.mmi_frames)]
        mixtures = mmi_step(mixtures, features[subset], states[subset])
        progress("telling states apart", done, TRAINING.mmi_steps)
    return mixtures


def noisy_copies(
    aligned: Sequence[AlignedClip], rate_hz: int, speech_mean: Floats, progress: Progress
) -> Iterable[tuple[int, Floats, int]]:
    """Yields a clip's index, a noisy copy's features, and the frames added at each end."""
    rooms, random = Augmenter([each.sound for each in aligned], rate_hz), np.random.default_rng(0)
    frame_count = len(TRAINING.copy_snrs_db) * sum(len(each.states) for each in aligned)
    ranges_db = TRAINING.copy_snrs_db * min(1 + TRAINING.min_copy_frames // frame_count, 4)
    for done, range_db in enumerate(ranges_db, 1):
        for index, each in enumerate(aligned):
            # Energy is measured against the background, so a trimmed clip needs some added.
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
) -> tuple[WordModel, list[AlignedClip]]:
    rate_hz = 16_000 if np.median([clip.rate_hz for clip in clips]) >= 16_000 else 8000
    sounds = [clip.sound(rate_hz) for clip in clips]
    raw = np.concatenate([analyse(sound, rate_hz, None).features for sound in sounds])
    if not len(raw):
        raise InputError("the clips hold no sound; check that they play elsewhere")
    speech_mean = raw[raw[:, ORDER] >= np.percentile(raw[:, ORDER], 55), :ORDER].mean(0, float)
    corpus = Corpus(clips, sounds, rate_hz, speech_mean)
    topology, mixtures = reestimation.reestimate(
        corpus.utterances, on_round=lambda done: progress("aligning", done, reestimation.ROUNDS)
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
    model: WordModel, aligned: Sequence[AlignedClip], progress: Progress
) -> LipModel | None:
    """Fits the video stream to the audio's alignment. Returns None if no face is visible."""
    with_video = [each for each in aligned if each.clip.pictures]
    subset = with_video[:: len(with_video) // TRAINING.faces_averaged + 1]
    face = average_face(chain.from_iterable(_first_picture(each.clip) for each in subset))
    if face is None:
        if with_video:
            log.warning("found no face in the videos, so the model will use the audio alone")
        return None
    contexts, states, offset_ns = [], [], _picture_offset_ns(subset, face)
    for done, each in enumerate(with_video, 1):
        context, seen = lip_contexts(each.clip, face, len(each.states), offset_ns)
        if seen.mean() < TRAINING.min_visible_share:
            log.warning(
                "skipped the video of %s: no face is in view for most of it", each.clip.name
            )
        else:
            # There is far more silence than needed, so only a quarter of it is kept.
            seen &= (each.states != SILENCE) | (np.arange(len(seen)) % 4 == 0)
            contexts.append(context[seen])
            states.append(each.states[seen])
        progress("reading lips", done, len(with_video))
    if not any(map(np.any, states)):
        return None
    x, labels = np.concatenate(contexts), np.concatenate(states)
    del contexts
    projection = fit_lda(x, labels)
    features = x @ projection
    mixtures = fit_lip_mixtures(features, labels, len(model.topology.stay))
    heard = np.concatenate([each.frames.features[each.states != SILENCE] for each in with_video])
    scale = score_spread(model.audio, heard) / score_spread(mixtures, features[labels != SILENCE])
    frames_per_state = np.count_nonzero(labels != SILENCE) / len(model.topology.stay)
    trust = min(frames_per_state / TRAINING.trusted_frames_per_state, 1) ** 0.5
    return LipModel(face, projection, mixtures, round(scale, 4), round(float(trust), 3))


def _picture_offset_ns(clips: Sequence[AlignedClip], face: Floats) -> int:
    estimator = OffsetEstimator()
    for each in clips[: TRAINING.offset_clips]:
        contexts, seen = lip_contexts(each.clip, face, len(each.states), estimator.offset_ns)
        estimator.compare_changes(each.frames.features, contexts, seen)
        estimator.interrupt()
    if estimator.offset_ns:
        log.info("allowing for pictures that are %+d ms late", estimator.offset_ns // 10**6)
    return estimator.offset_ns


def _first_picture(clip: TrainingClip) -> list[Pixels]:
    try:
        return [picture for _, picture in islice(clip.pictures(), 1)] if clip.pictures else []
    except InputError:
        return []  # `lip_contexts` reports the error later
