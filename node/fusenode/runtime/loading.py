"""Finds a part's class and makes the part, built-in or the user's own."""

import inspect
import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Part, Source, Worker
from fusenode.core.urls import keep_secret
from fusenode.hosts.relay import Relay
from fusewire import topics
from fusewire.messages import KINDS

_BASES: dict[str, type[Part]] = {"source": Source, "worker": Worker, "relay": Relay}


@dataclass(frozen=True)
class PartSpec:
    name: str
    role: str  # source, worker or relay
    target: str  # package.module:Class, or an entry point's name
    options: dict[str, Any]
    folder: str | None = None  # a further place to import from
    title: str | None = None  # what to call the class when talking to the user
    rig: str = ""
    yields: bool = False  # under overload it gives way to the others
    expected: dict[str, str] | None = None  # the outputs of a part that may be absent at first
    on_restart: dict[str, Any] | None = None  # options that a later process gets instead
    state_file: str | None = None  # for what it learns
    secrets: Sequence[str] = ()  # those among its options, to hide in its log and its health

    @property
    def prefix(self) -> str:
        return topics.prefix_of(self.rig)


def part_class(spec: PartSpec) -> type[Part]:
    """Checks all that can be checked without making the part."""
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
    keep_secret(spec.secrets)
    part = part_class(spec)(**spec.options)
    if not (isinstance(part.outputs, dict) and {*part.outputs.values()} <= {*KINDS.values()}):
        raise InputError("`outputs` must map each topic to its class, such as fusewire.Image")
    if isinstance(part, Worker) and isinstance(part.inputs, str):
        raise InputError(f"`inputs` must be a list of topics, such as [{part.inputs!r}]")
    if isinstance(part, Worker) and part.inputs and type(part).update is Worker.update:
        raise InputError(f"{spec.target} has inputs but no `update` method; check its spelling")
    _check_methods(part, _BASES[spec.role])
    return part


def _check_methods(part: Part, base: type[Part]) -> None:
    """Or the part would fail at its first call, and be restarted for ever."""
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
