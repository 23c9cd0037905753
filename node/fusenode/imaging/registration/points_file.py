"""Reads hand-picked point pairs from a CSV file or a similar text table."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import NamedTuple

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.core.spreadsheets import SEPARATORS, cells_of, find_header

_COLUMNS = ("visible_x", "visible_y", "ir_x", "ir_y")
_SENSORS = {"visible": "vis(?:ible)?|rgb|cam(?:era)?", "ir": "ir|infrared|thermal"}
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")  # But not a spreadsheet's error.
_MAYBE_THOUSANDS = re.compile(r"[1-9]([.,])\d{3}")
_MAX_PAIRS = 500


class PointPair(NamedTuple):
    """One spot of the scene in both pictures, as (x, y) pixels."""

    visible: tuple[float, float]
    ir: tuple[float, float]


def read_points(path: str | Path) -> list[PointPair]:
    """Reads the rows below a header that names the four columns, in any order among others."""
    lines = read_text(path).splitlines()
    if not (header := find_header(lines, _COLUMNS, _column_name, SEPARATORS + " ")):
        raise InputError(
            f"{path} does not say which column is which; "
            f"begin it with the line {','.join(_COLUMNS)}"
        )
    columns = [header.names.index(name) for name in _COLUMNS]
    pairs = []
    line_of_number: dict[str, int] = {}
    for number, line in enumerate(lines[header.line :], header.line + 1):
        cells = cells_of(line, header.separator)
        if not any(cells) or _COMMENT.match(cells[0]):
            continue
        try:
            x, y, ir_x, ir_y = (float(cells[column].replace(",", ".")) for column in columns)
        except (ValueError, IndexError):
            x = y = ir_x = ir_y = math.nan
        if not math.isfinite(x + y + ir_x + ir_y) or any(cells[len(header.names) :]):
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} does not give one number "
                "for each column; correct or remove it"
            )
        pairs.append(PointPair((x, y), (ir_x, ir_y)))
        line_of_number |= {cells[column]: number for column in columns}
        if len(pairs) > _MAX_PAIRS:
            raise InputError(f"{path} has over {_MAX_PAIRS} point pairs; keep a few good ones")
    _check_thousands(path, line_of_number)
    return pairs


def _check_thousands(path: str | Path, line_of_number: dict[str, int]) -> None:
    """Refuses a number like 1,490, unless another like 412,5 shows that it is a decimal."""
    plain = "".join(text for text in line_of_number if not _MAYBE_THOUSANDS.fullmatch(text))
    for text, line in line_of_number.items():
        if (match := _MAYBE_THOUSANDS.fullmatch(text)) and match[1] not in plain:
            raise InputError(
                f"{path}, line {line}: {text} may be over a thousand or under ten; "
                "write it without a thousands separator, or with fewer decimals"
            )


def _column_name(cell: str) -> str:
    """`ir_x` for "IR x", "x_ir", "Thermal X (px)" and the like."""
    letters = re.sub(r"[^a-z]|\b(px|pixels?)\b", "", cell.lower().replace("_", " "))
    for sensor, spellings in _SENSORS.items():
        if match := re.fullmatch(rf"(?:{spellings})([xy])|([xy])(?:{spellings})", letters):
            return f"{sensor}_{match[1] or match[2]}"
    return ""
