"""Reads a grammar file, and a folder of transcribed clips."""

import logging
from functools import partial
from pathlib import Path

from fusenode.capture.files.media import has_video
from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.media import read_pictures, read_sound
from fusenode.recognizers.speech.labels import read_labels, read_word_times
from fusenode.speech import Grammar, TrainingClip
from fusenode.speech.word_models.training import MAX_CLIP_S

log = logging.getLogger(__name__)


def read_grammar(path: str | Path) -> Grammar:
    """Reads the commands that a speech model should recognise.

    Args:
        path: A UTF-8 file of at most 1 MB, in JSGF or with one phrase on each line.

    Returns:
        The grammar, for `build_speech` or `train_speech`.

    Raises:
        InputError: If the file cannot be read, or the grammar is wrong or too large.
    """
    return Grammar.from_text(read_text(path), str(path))


def read_speech_clips(
    data: str | Path, split: str = "train", *, lips: bool = True, progress: Progress = no_progress
) -> list[TrainingClip]:
    """Reads transcribed clips for `train_speech`. A damaged clip is logged and skipped.

    Args:
        data: A folder with `labels.tsv`, or that file. Word times are read from `alignments.tsv`
            beside it, if there is one.
        split: Which rows to read, if the table has a column `split`.
        lips: False to ignore the clips' video.
        progress: Called with a stage's name, the steps done and their total.

    Returns:
        The clips, in the table's order.

    Raises:
        InputError: If a table cannot be used, lacks the split, or names no file that exists.
    """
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
