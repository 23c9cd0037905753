"""The header and the cells of a table, as spreadsheets and editors save it."""

import csv
from collections.abc import Callable, Sequence
from typing import NamedTuple

SEPARATORS = "\t,;|"
_MAX_TITLE_LINES = 100


class Header(NamedTuple):
    line: int  # counted from 1
    separator: str
    names: list[str]


def find_header(
    lines: Sequence[str],
    required: Sequence[str],
    name_of: Callable[[str], str],
    separators: str = SEPARATORS,
) -> Header | None:
    """The first line that has each required name once. `name_of` takes a cell."""
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for separator in separators:
            names = list(map(name_of, cells_of(line, separator)))
            if all(names.count(name) == 1 for name in required):
                return Header(number, separator, names)
    return None


def cells_of(line: str, separator: str) -> list[str]:
    line = (line.strip() if separator == " " else line)[: csv.field_size_limit()]
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in row]
