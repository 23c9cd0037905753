"""`fusenode recognize`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from fusenode.cli.recognition import models
from fusenode.core.errors import InputError
from fusenode.core.recognizers import kind_of_model

log = logging.getLogger(__name__)


def recognize(
    model: models.Folder,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Media, folders or scans.")],
    partial: Annotated[
        bool, Option("--partial", help="Print every revision, withdrawals included.")
    ] = False,
    **options: Any,
) -> None:
    """Print what a model recognises in files, as JSON Lines.

    To see only the options for one model, name it before --help.
    """
    kind = kind_of_model(model)
    hypotheses_of = kind.load(model, files, **options)
    failed = False
    for file in files:
        try:
            if file.is_dir() and not kind.takes_folders:
                raise InputError(f"{file} is a folder; name its files, as in {file / '*'}")
            for hypothesis in hypotheses_of(file):
                fields = hypothesis.to_dict()
                if partial or (hypothesis.final and not fields.get("withdrawn")):
                    print(json.dumps({"file": str(file)} | fields), flush=True)
        except InputError as error:
            log.error("%s", error)
            failed = True
    if failed:
        raise Exit(1)
