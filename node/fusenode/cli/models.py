"""What the commands for the three kinds of model share."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fusenode.core.errors import InputError
from fusenode.core.models import model_kind

Folder = Annotated[Path, Argument(help="A folder that `fusenode train` wrote.")]
Output = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="A folder to write.")]
Recognize = Callable[[Path], Iterator[dict[str, Any]]]


def kind_of(model: Path, **options_by_kind: Mapping[str, object]) -> str:
    """Refuses an option that was given, but that only other kinds of model take."""
    own = options_by_kind.get(kind := model_kind(model), {})
    for options in options_by_kind.values():
        for name, value in options.items():
            if value is not None and name not in own:
                option = f"--{name.replace('_', '-')}"
                raise InputError(f"{option} is not for {kind} models; leave it out")
    return kind
