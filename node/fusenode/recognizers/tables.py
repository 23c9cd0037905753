"""Reads the tables in a data folder, in which each row names a file."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.core.files import lines_of, read_text
from fusenode.core.spreadsheets import Header, cells_of, find_header

MAX_MB = 32
_MAX_LINES, _MAX_HEADER_LENGTH = 500_000, 10_000
_OTHER_NAMES = {"filename": "file", "file_name": "file", "class": "label", "class_name": "label"}


def has_columns(path: Path, required: Sequence[str]) -> bool:
    """Returns whether the file is a table with these columns. It may be any other file."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return _find_header(file.read(_MAX_HEADER_LENGTH).splitlines(), required) is not None


def read_table(path: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields each row below the header, with its line number."""
    lines = lines_of(read_text(path, MAX_MB), path, _MAX_LINES)
    beginnings = [line[:_MAX_HEADER_LENGTH] for line in lines]
    if not (header := _find_header(beginnings, required)):
        raise InputError(f"{path} has no header; begin it with {', '.join(required)}, tabs between")
    first, separator, names = header
    repeated = list(map(plain_name, cells_of(lines[first - 1], separator)))
    for number, line in enumerate(lines[first:], first + 1):
        cells = cells_of(line, separator)
        if not any(cells) or cells[0].startswith("#") or list(map(plain_name, cells)) == repeated:
            continue
        row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        is_broken = len(cells) < 2 or line.count('"') % 2
        if is_broken or any(cells[len(names) :]) or not row["file"]:
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} does not fit the header's columns; "
                "correct or remove it"
            )
        yield number, row


def _find_header(lines: Sequence[str], required: Sequence[str]) -> Header | None:
    """Other tools' names for the columns count only if the table lacks our own."""
    return find_header(lines, required, plain_name) or find_header(
        lines, required, lambda cell: _OTHER_NAMES.get(plain_name(cell), plain_name(cell))
    )


def plain_name(name: str) -> str:
    """Normalises the case and punctuation of a column's or a split's name."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")
