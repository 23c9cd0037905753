"""`fusenode record`."""

import threading
from pathlib import Path
from typing import Annotated

from typer import Option

from fusenode.cli import options


def record(
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.mcap", help="{time} stands for the time.")
    ],
    overwrite: options.Overwrite = False,
    duration: options.Duration = None,
    fused: Annotated[bool, Option("--fused", help="Record the fused pictures too.")] = False,
    topic: Annotated[
        list[str] | None, Option(metavar="NAME", help="A further topic to record. Repeatable.")
    ] = None,
    compression: Annotated[
        str | None, Option(metavar="none|zstd|jpeg", help="jpeg is lossy; none by default.")
    ] = None,
    split_mb: Annotated[
        float | None, Option(metavar="MB", help="Start a new file at this size.")
    ] = None,
    split_s: Annotated[
        float | None, Option(metavar="S", help="Start a new file this often.")
    ] = None,
    max_total_mb: Annotated[float | None, Option(metavar="MB", help="A cap on all files.")] = None,
    drop_oldest: Annotated[
        bool, Option("--drop-oldest", help="Delete this recording's oldest file to make room.")
    ] = False,
    keep_free_mb: Annotated[
        float | None, Option(metavar="MB", help="Disk space to leave; 500 by default.")
    ] = None,
    around: Annotated[
        list[str] | None, Option(metavar="TOPIC", help="Record only around its events. Repeatable.")
    ] = None,
    pre_roll_s: Annotated[float | None, Option(metavar="S", help="Before an event; 5.")] = None,
    post_roll_s: Annotated[float | None, Option(metavar="S", help="After an event; 5.")] = None,
    endpoint: options.Endpoint = None,
) -> None:
    """Record a running node, until it ends or you press Ctrl-C."""
    from fusenode.recording.attach import record_running_node
    from fusenode.runtime.planning.launch import Launch
    from fusenode.runtime.planning.launch_file import checked, merged
    from fusewire import topics
    from fusewire.local.pool import keep_freed_memory

    keep_freed_memory()
    table = {
        "path": str(output),
        "overwrite": overwrite,
        "topics": [*(topic or ()), *([topics.FUSED] if fused else ())],
        "compression": compression,
        "split_mb": split_mb,
        "split_s": split_s,
        "max_total_mb": max_total_mb,
        "drop_oldest": drop_oldest,
        "keep_free_mb": keep_free_mb,
        "around": around,
        "pre_roll_s": pre_roll_s,
        "post_roll_s": post_roll_s,
    }
    given = {"record": table, "endpoint": endpoint, "duration_s": duration}
    launch, stop = checked(Launch, merged({}, given)), threading.Event()
    assert launch.record
    options.on_interrupt(stop.set)
    record_running_node(
        launch.endpoint, launch.record.model_dump(exclude_none=True), launch.duration_s, stop
    )
