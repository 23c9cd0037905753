"""Running an activity model over files."""

from collections.abc import Iterator
from pathlib import Path

from fusenode.activity import ActivityHypothesis, ActivityModel, ActivityRecognizer
from fusenode.core.errors import InputError
from fusenode.recognizers.activity.data import duration_s, read_stimuli

SHORT_CLIP_S = 8


def recognize_activity(model: ActivityModel, path: str | Path) -> Iterator[ActivityHypothesis]:
    """Every revision, as if the file were live. A short clip is one segment."""
    recognizer = ActivityRecognizer(model, whole=duration_s(Path(path)) <= SHORT_CLIP_S)
    for stimulus in read_stimuli(Path(path)):
        yield from recognizer.take(stimulus)
    if not (last := recognizer.finish()):
        raise InputError(f"{path} is empty or damaged; check that it plays elsewhere")
    yield from last
