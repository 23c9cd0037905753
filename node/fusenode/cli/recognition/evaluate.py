"""`fusenode evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fusenode.cli.recognition import models
from fusenode.core.recognizers import kind_of_model


def evaluate(
    model: models.Folder,
    data: Annotated[Path, Argument(help="A folder laid out as for training.")],
    split: Annotated[
        str | None, Option(help="Which part of the data to score; by default test, if it is split.")
    ] = None,
    **options: Any,
) -> None:
    """Score a model on labelled data.

    To see only the options for one model, name it before --help.
    """
    kind_of_model(model).evaluate(model, data, split, **options)
