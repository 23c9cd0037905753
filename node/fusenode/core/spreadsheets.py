"""Finds the header and the cells of a table, however a spreadsheet or an editor saved it."""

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
    """Finds the first line that has each required name once. `name_of` normalises a cell."""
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
