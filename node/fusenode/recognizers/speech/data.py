"""A grammar file, and a folder of transcribed clips."""

import logging
from functools import partial
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.media import has_video, read_pictures, read_sound
from fusenode.recognizers.speech.labels import read_labels, read_word_times
from fusenode.speech import Grammar, TrainingClip
from fusenode.speech.word_models.training import MAX_CLIP_S

log = logging.getLogger(__name__)


def read_grammar(path: str | Path) -> Grammar:
    return Grammar.from_text(read_text(path), str(path))


def read_speech_clips(
    data: str | Path, split: str = "train", *, lips: bool = True, progress: Progress = no_progress
) -> list[TrainingClip]:
    """The clips that `data`'s labels.tsv lists. A damaged one is logged and skipped."""
    labels, word_times_s = read_labels(data, split), read_word_times(data)
    if not any(label.path.is_file() for label in labels):
        raise InputError(f"{labels[0].path} and the other clips are missing; correct their names")
    clips = []
    for done, (name, path, transcript) in enumerate(labels, 1):
        try:
            samples, rate_hz = read_sound(path, MAX_CLIP_S)
        except InputError as error:
            log.warning("skipped %s: %s", name, error)
        else:
            pictures = partial(read_pictures, path) if lips and has_video(path) else None
            times_s = word_times_s.get(path)
            clips.append(TrainingClip(name, transcript, samples, rate_hz, pictures, times_s))
        progress("reading clips", done, len(labels))
    return clips
