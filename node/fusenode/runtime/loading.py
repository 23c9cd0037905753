"""Finds a part's class and constructs the part, whether it is built in or a plug-in."""

import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Part, Source, Worker
from fusenode.core.urls import keep_secret, without_secrets
from fusenode.hosts.relay import Relay
from fusewire import topics
from fusewire.messages import KINDS

_BASES: dict[str, type[Part]] = {"source": Source, "worker": Worker, "relay": Relay}


@dataclass(frozen=True)
class PartSpec:
    """Everything that is needed to start one part, as plain values."""

    name: str
    role: str  # source, worker or relay
    target: str  # package.module:Class, or an entry point's name
    options: dict[str, Any]  # the keyword arguments of its constructor
    folder: str | None = None  # only for a plug-in: where it runs, and may be imported from
    title: str | None = None  # what to call the class in messages to the user
    rig: str = ""
    yields: bool = False  # it runs at a lower priority than the other parts
    expected: dict[str, str] | None = None  # the outputs of a part that may be absent at first
    on_restart: dict[str, Any] | None = None  # options that replace others after a restart
    state_file: str | None = None  # where what it learns is kept
    secrets: Sequence[str] = ()  # values among its options that its log and health must hide

    @property
    def prefix(self) -> str:
        """What the topics of its rig start with."""
        return topics.prefix_of(self.rig)


def part_class(spec: PartSpec) -> type[Part]:
    """Imports a part's class. Raises InputError if that fails, or if its options do not fit."""
    keep_secret(spec.secrets)
    with _one_line_errors(spec):
        found, base = _find(spec), _BASES[spec.role]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"{spec.target} is not a {spec.role}; derive it from fusenode.{base.__name__}"
        )
    try:
        inspect.signature(found).bind(**spec.options)
    except TypeError as error:
        problem = str(error).replace("got an unexpected keyword argument", "has no option")
        raise InputError(f"{spec.title or spec.target} {problem}; correct its options") from None
    return found


def make_part(spec: PartSpec) -> Part:
    """Constructs a part. Raises InputError if it fails to start, or breaks its role's protocol.

    For a plug-in, this process moves to the launch file's folder, so that its paths start there.
    """
    if spec.folder:
        os.chdir(spec.folder)
    found = part_class(spec)
    with _one_line_errors(spec):
        part = found(**spec.options)
    if not (isinstance(part.outputs, dict) and {*part.outputs.values()} <= {*KINDS.values()}):
        raise InputError("`outputs` must map each topic to its class, such as fusewire.Image")
    if isinstance(part, Worker) and isinstance(part.inputs, str):
        raise InputError(f"`inputs` must be a list of topics, such as [{part.inputs!r}]")
    if isinstance(part, Worker) and part.inputs and type(part).update is Worker.update:
        raise InputError(f"{spec.target} has inputs but no `update` method; check its spelling")
    _check_methods(part, _BASES[spec.role])
    return part


@contextmanager
def _one_line_errors(spec: PartSpec) -> Iterator[None]:
    """Turns whatever a plug-in raises as it starts into one line that says where it happened."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if not spec.folder or isinstance(error, InputError):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(spec.folder)]
        where = (own or frames)[-1]
        reason = " ".join(without_secrets(f"{type(error).__name__}: {error}").split())
        raise InputError(
            f"{spec.target} failed to start at {where.filename}:{where.lineno} ({reason}); "
            "correct its options or its code"
        ) from None


def _check_methods(part: Part, base: type[Part]) -> None:
    """A method with wrong parameters would fail at every call, and cause endless restarts."""
    for name, method in inspect.getmembers(base, inspect.isfunction):
        wanted = list(inspect.signature(method).parameters)
        try:
            if not name.startswith("_"):
                inspect.signature(getattr(part, name), follow_wrapped=False).bind(*wanted[1:])
        except TypeError:
            raise InputError(
                f"{type(part).__name__}.{name} must be a method that takes ({', '.join(wanted)})"
            ) from None


def _find(spec: PartSpec) -> object:
    if ":" not in spec.target:
        from importlib.metadata import entry_points  # slow, and built-in parts do not need it

        installed = entry_points(group=f"fusenode.{spec.role}s")
        if spec.target not in installed.names:
            raise InputError(
                f"no installed package offers the {spec.role} {spec.target!r}; "
                "install it, or write package.module:Class"
            )
        return installed[spec.target].load()
    if spec.folder:
        sys.path.append(spec.folder)
    try:
        return pkgutil.resolve_name(spec.target)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(f"cannot load {spec.target}: {error}; check the name") from None
    except SyntaxError as error:
        raise InputError(f"cannot load {spec.target}: {error}; correct that line") from None
