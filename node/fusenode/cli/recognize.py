"""`fusenode recognize`."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fusenode.cli import models
from fusenode.cli.groups import with_groups
from fusenode.core.errors import InputError
from fusenode.recognizers.activity import commands as activity
from fusenode.recognizers.objects import commands as objects
from fusenode.recognizers.speech import commands as speech

log = logging.getLogger(__name__)


@with_groups(search=objects.Search)
def recognize(
    model: models.Folder,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Media, or PLY or PCD scans.")],
    partial: Annotated[
        bool, Option("--partial", help="Print every revision, withdrawals included.")
    ] = False,
    annotate: objects.Annotate = None,
    *,
    search: objects.Search,
) -> None:
    """Print what a model recognises in files, as JSON Lines."""
    match models.kind_of(model, objects=vars(search) | {"annotate": annotate}):
        case "activity":
            hypotheses_of = activity.recognizer(model)
        case "objects":
            if annotate:
                objects.check_annotations(annotate, files)
            hypotheses_of = objects.recognizer(model, search, annotate)
        case "speech":
            hypotheses_of = speech.recognizer(model)
    failed = False
    for file in files:
        try:
            if file.is_dir():
                raise InputError(f"{file} is a folder; name its files, as in {file / '*'}")
            for hypothesis in hypotheses_of(file):
                if partial or (hypothesis["final"] and not hypothesis.get("withdrawn")):
                    print(json.dumps({"file": str(file)} | hypothesis), flush=True)
        except InputError as error:
            log.error("%s", error)
            failed = True
    if failed:
        raise Exit(1)
