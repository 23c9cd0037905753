"""What the evaluations share: Markdown tables, and the option and colours of a plot."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from fusenode.core.errors import InputError
from fusenode.core.extras import require

COLOURS = {"audio": "#0072b2", "video": "#e69f00", "fused": "#000000"}

Plot = Annotated[
    Path | None, Option(metavar="FILE.png", help="Also draw the table, as PNG, SVG or PDF.")
]


def markdown_table(heads: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """The cells are padded, so that the table also reads well as plain text."""
    cells = [[str(cell).replace("|", r"\|") for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def check_plot(path: Path) -> None:
    """Raises InputError if the plot could not be saved. Call it before a long evaluation."""
    require("plot", "matplotlib")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path} is not a name for a plot; end it in .png, .svg or .pdf")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"cannot write to the folder {path.parent}; choose another")
