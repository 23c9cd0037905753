"""Builds a command's options from other functions' parameters, which Typer cannot do itself."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

Command = Callable[..., None]


def with_groups(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Turns each group's parameters into options, and passes its result as one argument."""
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def grouped(**given: Any) -> None:
            results = {
                name: group(**{key: given.pop(key) for key in members[name]})
                for name, group in groups.items()
            }
            command(**given, **results)

        parameters = [
            member
            for name, parameter in inspect.signature(command, eval_str=True).parameters.items()
            for member in (members[name].values() if name in groups else [parameter])
        ]
        return with_parameters(grouped, parameters)

    return decorate


def with_parameters(command: Command, parameters: Iterable[inspect.Parameter]) -> Command:
    """Makes Typer see these parameters on a command that takes `**keywords`."""
    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    command.__annotations__ = {
        each.name: each.annotation for each in keywords if each.annotation is not each.empty
    }
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return command
