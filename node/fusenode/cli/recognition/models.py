"""Builds `train`, `recognize` and `evaluate` from the methods of a kind of recogniser."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer
from typer.main import get_command

from fusenode.cli.groups import Command, with_parameters
from fusenode.core.errors import InputError
from fusenode.core.models import is_model
from fusenode.core.recognizers import BUILT_IN, RecognizerKind, kind_named, kind_of_model

BUILT_IN_KINDS = [kind_named(name) for name in BUILT_IN]

Folder = Annotated[Path, Argument(help="A folder that `fusenode train` wrote.")]


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters, without `*args` and `**keywords`."""
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def with_options(command: Command, method: str, kinds: Sequence[RecognizerKind]) -> Command:
    """Gives the command the options that the kinds add to this method of the protocol."""
    parameters = [*parameters_of(command).values(), *_options_of(method, kinds).values()]

    @functools.wraps(command)
    def extended(**given: Any) -> None:
        command(**given)

    return with_parameters(extended, parameters)


def command_for(command: Command, method: str, words: Sequence[str]) -> Any:
    """The command, with the options of the model that the command line's `words` name.

    The model is found before the words are parsed, since two kinds may give one option different
    meanings.
    """
    if not (model := next(filter(is_model, words), None)):
        # It will print its help, or say what is wrong with the model, whatever the options are.
        extended = with_options(command, method, BUILT_IN_KINDS)
        return as_click_command(extended, ignore_unknown_options=True, allow_extra_args=True)
    kind = kind_of_model(model)
    with reporting_faults_of(kind.name):
        flags = {word.partition("=")[0] for word in words}
        for name in _options_of(method, BUILT_IN_KINDS).keys() - _options_of(method, [kind]).keys():
            if (flag := f"--{name.replace('_', '-')}") in flags:
                raise InputError(f"{flag} is not for {kind.name} models; leave it out")
        return as_click_command(with_options(command, method, [kind]))


def as_click_command(command: Command, **context_settings: bool) -> Any:
    app = Typer(add_completion=False, rich_markup_mode=None)
    app.command(context_settings=context_settings)(command)
    return get_command(app)


@contextmanager
def reporting_faults_of(kind_name: str) -> Iterator[None]:
    """Turns Typer's complaint about another package's parameters into one line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"the recogniser {kind_name!r} has a parameter that cannot be an option "
            f"({' '.join(str(error).split())}); repair or uninstall its package"
        ) from None


def _options_of(method: str, kinds: Sequence[RecognizerKind]) -> dict[str, inspect.Parameter]:
    standard = parameters_of(getattr(RecognizerKind, method))
    return {
        name: parameter
        for kind in kinds
        for name, parameter in parameters_of(getattr(kind, method)).items()
        if name not in standard
    }
