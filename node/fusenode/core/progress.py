"""How long tasks, such as training, report their progress, and how a command shows it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

log = logging.getLogger(__name__)

Progress: TypeAlias = Callable[[str, int, int], object]  # a stage, the steps done, and their total


def no_progress(_stage: str, _done: int, _total: int) -> None:
    """A `Progress` that shows nothing."""


@contextmanager
def stage_progress(*, lines: bool = True) -> Iterator[Progress]:
    """Yields a `Progress` that draws bars on standard error.

    If that is not a terminal, it logs a line for each quarter of a stage, unless `lines` is False.
    """
    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    def write_line(stage: str, done: int, total: int) -> None:
        if done == total or (total >= 100 and 4 * done // total > 4 * (done - 1) // total):
            log.info("%s: %d of %d", stage, done, total)

    def move_bar(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = bars.add_task(stage, total=total)
        bars.update(tasks[stage], completed=done)

    def print_above_bars(record: logging.LogRecord) -> bool:
        console.out(handler.format(record), highlight=False)
        return False

    console = Console(stderr=True)
    if not console.is_terminal:
        yield write_line if lines else no_progress
        return
    tasks: dict[str, TaskID] = {}
    handler = logging.getLogger().handlers[0]
    handler.addFilter(print_above_bars)
    try:
        with Bars(console=console) as bars:
            yield move_bar
    finally:
        handler.removeFilter(print_above_bars)
