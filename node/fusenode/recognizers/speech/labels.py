"""Reads a data folder's `labels.tsv` or `labels.json`, and its `alignments.tsv`."""

import json
import logging
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.recognizers.tables import MAX_MB, plain_name, read_table

log = logging.getLogger(__name__)

_PAUSES = ("sil", "sp", "")  # compared after `plain_name`, so <sil> matches too
_NOT_CLIPS = (".align", ".csv", ".jpg", ".jsgf", ".json", ".md", ".npz", ".png", ".tsv", ".txt")


class Label(NamedTuple):
    name: str  # as the table gives it
    path: Path
    transcript: str


class EvaluationLabel(NamedTuple):
    """What a test clip holds. It has a transcript, an intent or both."""

    name: str
    path: Path
    transcript: str | None
    intent: str | None  # empty if the clip holds no command
    slots: dict[str, str]


def read_labels(data: str | Path, split: str) -> list[Label]:
    """`data` is the folder or the table. If the table has no splits, all its rows are read."""
    path = Path(data) / "labels.tsv" if Path(data).is_dir() else Path(data)
    rows = [row for _, row in read_table(path, ("file", "transcript"))]
    return [
        Label(row["file"], _clip_path(path, row["file"]), row["transcript"])
        for row in _rows_of_split(rows, split, path)
    ]


def read_test_labels(data: Path, split: str | None = None) -> list[EvaluationLabel]:
    """`data` is a table, a JSON file or their folder. A folder with neither holds no commands."""
    if data.is_dir():
        files = [data / name for name in ("labels.tsv", "labels.json") if (data / name).exists()]
        if not files:
            return _without_commands(data)
        data = files[0]
    rows = _json_rows(data) if data.suffix.lower() == ".json" else _table_rows(data)
    return [
        EvaluationLabel(
            row["file"],
            _clip_path(data, row["file"]),
            row.get("transcript"),
            row.get("intent"),
            _slots(row.get("slots") or {}, f"{data}, {row['file']}"),
        )
        for row in _rows_of_split(rows, split or "test", data)
    ]


def clips_below(folder: Path) -> list[Path]:
    """Returns the files that may be sound or video."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and path.suffix.lower() not in _NOT_CLIPS and path.name[0] != "."
    )


def _without_commands(folder: Path) -> list[EvaluationLabel]:
    if not (paths := clips_below(folder)):
        raise InputError(f"{folder} has no labels.tsv and no clips; name a folder that has")
    log.warning("%s has no labels.tsv or labels.json, so every command counts as false", folder)
    return [EvaluationLabel(str(path.relative_to(folder)), path, None, "", {}) for path in paths]


def _table_rows(path: Path) -> list[dict[str, Any]]:
    try:
        return [row for _, row in read_table(path, ("file", "transcript"))]
    except InputError:
        if "intent" not in read_text(path, MAX_MB).lower():
            raise
    return [row for _, row in read_table(path, ("file", "intent"))]


def _json_rows(path: Path) -> list[dict[str, Any]]:
    shape = 'write {"a.wav": {"intent": "go", "slots": {"way": "left"}}}'
    try:
        entries = json.loads(read_text(path, MAX_MB))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}); {shape}") from None
    if not isinstance(entries, dict):
        raise InputError(f"{path} does not map clips to their labels; {shape}")
    rows = []
    for file, entry in entries.items():
        items = entry.items() if isinstance(entry, dict) else ()
        row = {plain_name(key): "" if value is None else value for key, value in items}
        texts = [row[key] for key in ("transcript", "intent", "split") if key in row]
        if not row.keys() & {"transcript", "intent"} or {*map(type, texts)} != {str}:
            raise InputError(f"{path}: {file[:60]!r} has no intent or transcript; {shape}")
        rows.append(row | {"file": file})
    return rows


def _slots(given: Any, place: str) -> dict[str, str]:
    """Takes a JSON object, or text such as `way=left; bay=3`."""
    if isinstance(given, str):
        pairs = [part.split("=") for part in re.split("[;,]", given) if part.strip()]
        given = dict(pairs) if all(len(pair) == 2 for pair in pairs) else None
    if not isinstance(given, dict) or {*map(type, given.values())} & {dict, list}:
        raise InputError(f"{place}: the slots cannot be read; in a table, write way=left; bay=3")
    values = {name.strip(): str(value) for name, value in given.items() if value is not None}
    return {name: value.strip() for name, value in values.items()}


def _rows_of_split(rows: list[dict[str, Any]], split: str, path: Path) -> list[dict[str, Any]]:
    if not rows:
        raise InputError(f"{path} lists no clip; add a line for each below the header")
    splits = [plain_name(row.get("split", "")) for row in rows]
    if any(splits) and plain_name(split) not in splits:
        known = ", ".join(sorted(set(splits) - {""})[:8])
        raise InputError(f"{path} has no split {split!r}; it has {known}")
    if any(splits) and not all(splits):
        log.warning("%s: left out %d rows that name no split", path, splits.count(""))
    wanted = plain_name(split) if any(splits) else ""
    return [row for row, its_split in zip(rows, splits, strict=True) if its_split == wanted]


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
