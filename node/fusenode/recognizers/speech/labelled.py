"""Trains a speech model on labelled clips, and lets an English one understand other people too."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.speech import DEFAULT_WHISPER
from fusenode.recognizers.speech.training import build_speech, unknown_words
from fusenode.speech import Grammar, TrainingClip, WordModel
from fusenode.speech.word_models import training

log = logging.getLogger(__name__)

_MAX_UNKNOWN_SHARE = 0.2  # of an English vocabulary; they may be names


def train_speech(
    clips: Sequence[TrainingClip],
    grammar: Grammar | None = None,
    *,
    audio_model: WordModel | None = None,
    other_speakers: bool = True,
    whisper: str | Path | None = DEFAULT_WHISPER,
    progress: Progress = no_progress,
) -> WordModel:
    """Trains a model of whole words on labelled clips.

    Clips that show a face also train lip reading. Unusable clips are logged and skipped.

    Args:
        clips: The training clips, for example from `read_speech_clips`.
        grammar: The sentences to recognise. By default, any sequence of the trained words, or
            the grammar of `audio_model`.
        audio_model: A trained model whose audio stream is kept. Only the lips are then trained.
        other_speakers: If the words are English, include the model that `build_speech` makes of
            the grammar. It recognises the people whom the trained words do not fit.
        whisper: As for `build_speech`, for that model.
        progress: Called with the name of a step, the work done and the total.

    Returns:
        The model, which is not yet saved.

    Raises:
        InputError: No clip is usable, the grammar has a word that no clip says, or `audio_model`
            is given and no clip shows a face.
    """
    model = training.train_speech(clips, grammar, audio_model=audio_model, progress=progress)
    if not other_speakers:
        return model
    words = model.grammar.vocabulary
    try:
        if len(unknown_words(words)) > _MAX_UNKNOWN_SHARE * len(words):
            raise InputError("its words are not in the English dictionary")
        general = build_speech(model.grammar, whisper=whisper)
    except InputError as error:
        log.warning("the model will know only the voices in the clips, because %s", error)
        return model
    log.info("adding the English model for other people's voices; --own-voices leaves it out")
    return replace(model, general=general)
