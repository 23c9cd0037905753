"""`fusenode train`, with one subcommand for each kind of recogniser."""

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer
from typer.main import get_group

from fusenode.cli.groups import Command, with_parameters
from fusenode.cli.recognition import models
from fusenode.core.errors import InputError
from fusenode.core.models import check_destination
from fusenode.core.recognizers import BUILT_IN, kind_named, kind_names


def _standard_parameters(
    data: Annotated[Path, Argument(help="A folder of examples.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="A folder to write.")],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a model even if something would be lost.")
    ] = False,
) -> None:
    """How the command line offers the parameters of `RecognizerKind.train`."""


def group_of(kinds: Iterable[str]) -> Typer:
    """A kind that cannot be loaded is listed with the reason, and does not affect the others."""
    app = Typer(
        name="train",
        help="Train a model on a folder of examples.",
        no_args_is_help=True,
        rich_markup_mode=None,
    )
    for name in kinds:
        try:
            app.command(name)(_trainer(name))
        except InputError as error:
            app.command(name, help=f"Unavailable: {error}")(lambda: None)
    return app


def command_for(words: Sequence[str]) -> Any:
    """Imports only the kind that the first word names, or else all of them for the help."""
    if words and (words[0] in BUILT_IN or words[0] in kind_names()):
        _trainer(words[0])  # raises the reason if it is unavailable
        return get_group(group_of(words[:1]))
    return get_group(group_of(kind_names()))


def _trainer(name: str) -> Command:
    kind = kind_named(name)

    def train(output: Path, overwrite: bool, **given: Any) -> None:
        check_destination(output, name, overwrite=overwrite)
        kind.train(output=output, overwrite=overwrite, **given)
        print(output)

    with models.reporting_faults_of(name):
        # A kind replaces a standard parameter only if it describes that parameter for Typer.
        parameters = models.parameters_of(_standard_parameters)
        for key, own in models.parameters_of(kind.train).items():
            if key not in parameters or hasattr(own.annotation, "__metadata__"):
                parameters[key] = own
        train.__doc__ = (inspect.getdoc(kind.train) or "").partition("\n\n")[0]
        with_parameters(train, parameters.values())
        if name not in BUILT_IN:
            models.as_click_command(train)  # so that a fault shows here, and not in the group
    return train
