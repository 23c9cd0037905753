"""`fusenode recognize`."""

import functools
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Exit, Option

from fusenode.cli import activity, objects
from fusenode.errors import InputError
from fusenode.models import model_kind

log = logging.getLogger(__name__)

ModelFolder = Annotated[Path, Argument(help="A folder that `fusenode train` wrote.")]
_Handler = TypeVar("_Handler")


def recognize(
    model: ModelFolder,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Media, or PLY or PCD scans.")],
    partial: Annotated[
        bool, Option("--partial", help="Print every revision, withdrawals included.")
    ] = False,
    annotate: objects.Annotate = None,
    threshold: objects.Threshold = None,
    scales: objects.Scales = None,
    max_angle: objects.MaxAngle = None,
    intrinsics: objects.Intrinsics = None,
    units: objects.Units = None,
) -> None:
    """Print what a model recognises in files, as JSON Lines."""
    search = objects.Search(threshold, scales, max_angle, intrinsics, units)
    search.check(model, annotate=annotate)
    _objects = functools.partial(objects.recognizer, search=search, annotate=annotate)
    kinds: dict[str, Callable[[Path], objects.Recognize]] = {
        "activity": activity.recognize,
        "objects": _objects,
        "speech": _speech,
    }
    hypotheses_of = for_kind(model, kinds)(model)
    failed = False
    for file in files:
        try:
            for hypothesis in hypotheses_of(file):
                if partial or (hypothesis["final"] and not hypothesis.get("withdrawn")):
                    print(json.dumps({"file": str(file)} | hypothesis), flush=True)
        except InputError as error:
            log.error("%s", error)
            failed = True
    if failed:
        raise Exit(1)


def for_kind(model: Path, handlers: Mapping[str, _Handler]) -> _Handler:
    if (kind := model_kind(model)) not in handlers:
        raise InputError(f"{model} is a model for {kind}; name one for {' or '.join(handlers)}")
    return handlers[kind]


def _speech(model: Path) -> Callable[[Path], Iterator[dict[str, Any]]]:
    from fusenode.compiling import announce_compilation
    from fusenode.datasets.speech.recognition import recognize_speech
    from fusenode.speech import SpeechRecognizer

    recognizer = SpeechRecognizer(model)
    with announce_compilation("speech"):
        recognizer.warm_up()
    return lambda file: (each.to_dict() for each in recognize_speech(recognizer, file))
