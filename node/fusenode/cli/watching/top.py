"""The command `fusenode top`, which shows a running node's health in tables."""

import contextlib
import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fusenode.cli import options

if TYPE_CHECKING:
    from rich.console import RenderableType

_SILENCE_S = 3.0
_TOPIC_COLUMNS = {
    "Hz": "rate_hz",
    "p50 ms": "latency_ms",
    "p90 ms": "latency_p90_ms",
    "p99 ms": "latency_p99_ms",
    "SKEW ms": "skew_ms",
    "SKIPPED": "skipped",
}


def top(
    once: Annotated[
        bool, Option("--once", help="Print one report. This is the default in a pipe.")
    ] = False,
    endpoint: options.Endpoint = None,
) -> None:
    """Watch each topic's rate and latency, and each process's state, load and last error."""
    from rich.live import Live

    import fusewire
    from fusenode.cli.tables import show

    with fusewire.Subscriber(
        fusewire.topics.HEALTH, endpoint=endpoint or fusewire.DEFAULT_ENDPOINT, across_runs=True
    ) as reports:
        screen = _screen(reports.receive(_SILENCE_S).data)
        if once or not sys.stdout.isatty():
            show(screen)
            return
        with (
            Live(screen, screen=True, auto_refresh=False) as live,
            contextlib.suppress(KeyboardInterrupt),
        ):
            while True:
                live.update(screen, refresh=True)
                latest = reports.receive_all(_SILENCE_S)
                screen = _screen(latest[-1].data) if latest else "Waiting for the node…"


def _with_note(text: str, note: str | None) -> str:
    return f"{text} ({note})" if note else text


def _screen(health: Mapping[str, Any]) -> "RenderableType":
    from rich.console import Group

    from fusenode.cli.tables import table

    parts = health["parts"]
    topic_rows = [
        (_with_note(topic, stats.get("fault")), *(stats[key] for key in _TOPIC_COLUMNS.values()))
        for part in parts.values()
        for topic, stats in part["topics"].items()
        if stats["count"] or not part["is_relay"]
    ]
    processes = [
        (
            name,
            _with_note(part["state"], (n := part.get("clock_jumps")) and f"clock jumps: {n}"),
            part["pid"],
            part["cpu_percent"],
            part["memory_mb"],
            part["restarts"],
            part["last_error"] or "",
        )
        for name, part in parts.items()
    ]
    uptime = f"up {timedelta(seconds=health['uptime_s'])}"
    if abs(offset_s := health.get("wall_clock_offset_s", 0)) >= 1:
        uptime = _with_note(uptime, f"wall clock {offset_s:+.0f} s")
    processes.append(
        ("supervisor", uptime, health["pid"], health["cpu_percent"], health["memory_mb"], None, "")
    )
    links = [
        (name, *(part["status"].get(key) for key in ("offset_ms", "drift_ppm", "round_trip_ms")))
        for name, part in parts.items()
        if part["is_relay"] and "link" in part["status"]
    ]
    return Group(
        table(("TOPIC", *_TOPIC_COLUMNS), topic_rows),
        "",
        table(("PART", "STATE", "PID", "CPU %", "MB", "RESTARTS", "LAST ERROR"), processes),
        *(("", table(("LINK", "CLOCK ms", "DRIFT ppm", "ROUND TRIP ms"), links)) if links else ()),
    )
