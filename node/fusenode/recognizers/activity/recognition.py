"""Runs an activity model on files."""

from collections.abc import Iterator
from pathlib import Path

from fusenode.activity import ActivityHypothesis, ActivityModel, ActivityRecognizer
from fusenode.core.errors import InputError
from fusenode.recognizers.activity.data import duration_s, read_stimuli

SHORT_CLIP_S = 8


def recognize_activity(model: ActivityModel, path: str | Path) -> Iterator[ActivityHypothesis]:
    """Recognises the activities in a file, as if it were played live.

    A clip of at most 8 s is treated as one activity. A longer one is cut into segments.

    Args:
        model: The model to use.
        path: A video or sound file.

    Yields:
        Every revision of every hypothesis. Times are nanoseconds from the file's start.

    Raises:
        InputError: If the file is missing, empty or damaged.
    """
    recognizer = ActivityRecognizer(model, whole=duration_s(Path(path)) <= SHORT_CLIP_S)
    for stimulus in read_stimuli(Path(path), thermal=model.thermal):
        yield from recognizer.take(stimulus)
    if not (last := recognizer.finish()):
        raise InputError(f"{path} is empty or damaged; check that it plays elsewhere")
    yield from last
