"""Reads a data folder's `labels.tsv` and `alignments.tsv`."""

import logging
import math
from pathlib import Path
from typing import NamedTuple

from fusenode.core.errors import InputError
from fusenode.recognizers.tables import plain_name, read_table

log = logging.getLogger(__name__)

_PAUSES = ("sil", "sp", "")  # compared after `plain_name`, so <sil> matches too


class Label(NamedTuple):
    name: str  # as the table gives it
    path: Path
    transcript: str


def read_labels(data: str | Path, split: str) -> list[Label]:
    """`data` is the folder or the table. If the table has no splits, all its rows are read."""
    path = Path(data) / "labels.tsv" if Path(data).is_dir() else Path(data)
    rows = [row for _, row in read_table(path, ("file", "transcript"))]
    if not rows:
        raise InputError(f"{path} lists no clip; add a line for each below the header")
    splits = [plain_name(row.get("split", "")) for row in rows]
    if any(splits) and plain_name(split) not in splits:
        known = ", ".join(sorted(set(splits) - {""})[:8])
        raise InputError(f"{path} has no split {split!r}; it has {known}")
    if any(splits) and not all(splits):
        log.warning("%s: left out %d rows that name no split", path, splits.count(""))
    wanted = plain_name(split) if any(splits) else ""
    return [
        Label(row["file"], _clip_path(path, row["file"]), row["transcript"])
        for row, its_split in zip(rows, splits, strict=True)
        if its_split == wanted
    ]


def read_word_times(data: str | Path) -> dict[Path, list[tuple[float, float]]]:
    """Gives (start_s, end_s) for each word of each clip, or nothing without `alignments.tsv`."""
    path = (Path(data) if Path(data).is_dir() else Path(data).parent) / "alignments.tsv"
    times: dict[Path, list[tuple[float, float]]] = {}
    rows = read_table(path, ("file", "start_s", "end_s", "word")) if path.exists() else ()
    for line, row in rows:
        try:
            start_s, end_s = (float(row[key].replace(",", ".")) for key in ("start_s", "end_s"))
        except ValueError:
            start_s = end_s = math.nan
        if not 0 <= start_s <= end_s < math.inf:
            raise InputError(f"{path}, line {line}: give a start and a later end in seconds")
        if plain_name(row["word"]) not in _PAUSES:
            times.setdefault(_clip_path(path, row["file"]), []).append((start_s, end_s))
    return {clip: sorted(spans) for clip, spans in times.items()}


def _clip_path(table: Path, name: str) -> Path:
    return table.parent / name.replace("\\", "/")
