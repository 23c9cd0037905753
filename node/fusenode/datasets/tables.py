"""Tables, as spreadsheets and editors save them."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from fusenode.errors import InputError
from fusenode.files import read_text

MAX_MB = 32
_SEPARATORS = "\t,;|"


def read_table(path: Path, required: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, with their line numbers."""
    lines = read_text(path, MAX_MB).splitlines()
    first, separator, names = _find_header(path, lines, required)
    for number, line in enumerate(lines[first:], first + 1):
        cells = _cells(line, separator)
        if not any(cells) or cells[0].startswith("#") or list(map(plain_name, cells)) == names:
            continue
        row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        torn = len(cells) < 2 or line.count('"') % 2
        if torn or any(cells[len(names) :]) or not row["file"]:
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} does not fit the header's columns; "
                "correct or remove it"
            )
        yield number, row


def _find_header(
    path: Path, lines: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:100], 1):
        for separator in _SEPARATORS:
            names = list(map(plain_name, _cells(line, separator)))
            if all(names.count(name) == 1 for name in required):
                return number, separator, names
    raise InputError(f"{path} has no header; begin it with {', '.join(required)}, tabs between")


def _cells(line: str, separator: str) -> list[str]:
    row = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(row)]


def plain_name(name: str) -> str:
    """A column's or a split's name, whatever its case and punctuation."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")
