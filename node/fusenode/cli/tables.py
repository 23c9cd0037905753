"""Prints tables to a terminal or a pipe. Import it inside a command, as it loads Rich."""

import sys
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

_LEFT_ALIGNED = ("TOPIC", "KIND", "PART", "LABEL", "LINK", "STATE", "LAST ERROR")
_PIPE_WIDTH = 200


def show(content: RenderableType) -> None:
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(content)


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    columns = [
        Column(
            heading,
            justify="left" if heading in _LEFT_ALIGNED else "right",
            no_wrap=heading != "LAST ERROR",
        )
        for heading in headings
    ]
    result = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        result.add_row(*(Text(_cell(value)) for value in row))  # Text is never read as markup
    return result


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1f}"
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in str(value))
