"""Tables for a terminal or a pipe. Import it inside a command, as it loads Rich."""

import sys
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

_TEXTS = ("TOPIC", "KIND", "PART", "LINK", "STATE", "LAST ERROR")
_PIPE_WIDTH = 200


def show(content: RenderableType) -> None:
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(content)


def table(heads: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    columns = [
        Column(head, justify="left" if head in _TEXTS else "right", no_wrap=head != "LAST ERROR")
        for head in heads
    ]
    made = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        made.add_row(*(Text(_cell(value)) for value in row))  # as Text, so never as markup
    return made


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1f}"
    return "-" if value is None else "".join(c if c.isprintable() else " " for c in str(value))
