"""`fusenode record`."""

import dataclasses
import inspect
import threading
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.recording.options import RecordOptions


def _as_parameter(key: dataclasses.Field[Any]) -> inspect.Parameter:
    """Turns a key of the [record] table into a command-line option."""
    flag = "--topic" if key.name == "topics" else f"--{key.name.replace('_', '-')}"
    text, kind, default = key.metadata["description"], key.type, key.default
    metavar = key.name.rpartition("_")[2].upper()  # the unit, if it has one
    if default == ():
        text, kind, default, metavar = f"{text} Repeatable.", list[str] | None, None, "TOPIC"
    annotation: Any = Annotated[
        kind, Option(flag, metavar=None if kind is bool else metavar, help=text)
    ]
    return inspect.Parameter(
        key.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation
    )


def _record_table(**given: Any) -> dict[str, Any]:
    return given


_record_table.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [_as_parameter(key) for key in dataclasses.fields(RecordOptions) if key.name != "path"]
)


@with_groups(table=_record_table)
def record(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.mcap", help="{time} becomes the start time.")
    ],
    duration: options.Duration = None,
    fused: Annotated[bool, Option("--fused", help="Record the fused pictures too.")] = False,
    endpoint: options.Endpoint = None,
    *,
    table: dict[str, Any],
) -> None:
    """Record a running node, until it ends or you press Ctrl-C."""
    from fusenode.recording.running_node import record_running_node
    from fusenode.runtime.planning.launch_file import read_launch
    from fusewire import topics
    from fusewire.local.pool import keep_freed_memory

    keep_freed_memory()
    further = [*(table["topics"] or ()), *([topics.FUSED] if fused else ())]
    table |= {"path": str(output), "topics": further}
    launch = read_launch(None, {"record": table, "endpoint": endpoint, "duration_s": duration})
    assert launch.record
    stop = threading.Event()
    options.on_interrupt(stop.set)
    record_running_node(launch.endpoint, launch.record, launch.duration_s, stop)
