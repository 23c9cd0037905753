"""Lists labelled clips: whole files in a folder for each label, and timed parts of longer files."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fusenode.activity.parameters import WINDOWS
from fusenode.core.errors import InputError
from fusenode.media.suffixes import IMAGE_SUFFIXES
from fusenode.recognizers.folders import as_typed, entries, entry, label_of
from fusenode.recognizers.tables import has_columns, read_table

log = logging.getLogger(__name__)

DEFAULT_GROUP = r"(?i)(?:^|[_ -])(g\d+)(?:[_ -]|$)"
_TABLE, _COLUMNS = "labels.csv", ("file", "label", "start_s", "end_s")
_NOT_MEDIA = {".txt", ".md", ".csv", ".tsv", ".json", ".ini", ".db", ".heic", *IMAGE_SUFFIXES}
_WINDOW_S = WINDOWS.length_ns / 1e9


class ClipFile(NamedTuple):
    """A file, or a part of one, with one label."""

    path: Path
    label: str
    group: str = ""
    start_s: float = 0
    end_s: float = math.inf


def list_clips(
    data: str | Path, group: str = DEFAULT_GROUP, *, warn: bool = True
) -> list[ClipFile]:
    """Lists the rows of DATA/labels.csv, and any other files in DATA/<label>/<clips>.

    Clips are in the same group if the pattern `group` finds the same text in their files' names.
    A clip in whose name it finds nothing is a group of its own. `warn` logs what is left out.
    """
    try:
        pattern = re.compile(group)
    except re.error as error:
        raise InputError(f"{group!r} is not a regular expression: {error}; correct it") from None
    table = entry(Path(data), _TABLE)
    timed = _timed_clips(table) if table and has_columns(table, _COLUMNS) else []
    listed = {clip.path for clip in timed}
    folders = list(filter(Path.is_dir, entries(Path(data))))
    whole = [
        ClipFile(path, label_of(folder.name))
        for folder in folders
        for path in media_files(folder)
        if path not in listed
    ]
    if table and not timed and (warn or not whole):
        log.warning("skipped %s, as it has no rows under a header %s", table, ",".join(_COLUMNS))
    if not (clips := whole + timed):
        raise InputError(
            f"{data} has no clips in folders of its own; lay it out as DATA/<label>/<clips>, "
            f"or list them in {_TABLE}"
        )
    used = {parent for clip in clips for parent in clip.path.parents}
    for folder in folders if warn else ():
        if folder not in used:
            log.warning("skipped %s, as no clip lies directly in it", folder)
        elif inner := next((p for p in entries(folder) if p.is_dir() and p not in used), None):
            log.warning("skipped %s; move any clips in it up to %s", inner, folder)
    return [clip._replace(group=_group_of(clip, pattern)) for clip in clips]


def media_files(folder: Path) -> list[Path]:
    return [p for p in entries(folder) if p.is_file() and p.suffix.lower() not in _NOT_MEDIA]


def _group_of(clip: ClipFile, pattern: re.Pattern[str]) -> str:
    if found := pattern.search(clip.path.stem):
        return found[found.lastindex or 0]
    return f"{clip.path.parent.name}/{clip.path.name}/{clip.start_s}"


def _timed_clips(table: Path) -> list[ClipFile]:
    """A row without times labels whatever the other rows leave of its file."""
    parts: list[ClipFile] = []
    rest: dict[Path, ClipFile] = {}
    for number, row in read_table(table, _COLUMNS):
        place, clip = (
            f"{table}, line {number}",
            ClipFile(table.parent / row["file"], as_typed(row["label"])),
        )
        if not clip.path.is_file():
            raise InputError(f"{place}: there is no file {clip.path}; correct the name")
        if not clip.label:
            raise InputError(f"{place} has no label; add one")
        if row["start_s"] or row["end_s"]:
            start_s, end_s = _times_s(row, place)
            parts.append(clip._replace(start_s=start_s, end_s=end_s))
        elif rest.setdefault(clip.path, clip) != clip:
            raise InputError(f"{place} is its file's second row without times; add its times")
    gaps = [gap for clip in rest.values() for gap in _gaps(clip, parts)]
    return sorted([*map(_at_least_a_window, parts), *gaps])


def _times_s(row: dict[str, str], place: str) -> tuple[float, float]:
    try:
        start_s, end_s = float(row["start_s"]), float(row["end_s"])
    except ValueError:
        start_s = end_s = math.nan
    if not 0 <= start_s < end_s < math.inf:
        raise InputError(
            f"{place} has no usable times; give seconds, such as 61.5, with the end after the start"
        )
    return start_s, end_s


def _at_least_a_window(clip: ClipFile) -> ClipFile:
    """A running model sees a short event together with what surrounds it, so training does too."""
    missing_s = max(_WINDOW_S - (clip.end_s - clip.start_s), 0)
    start_s = max(clip.start_s - missing_s / 2, 0)
    return clip._replace(start_s=start_s, end_s=max(clip.end_s, start_s + _WINDOW_S))


def _gaps(clip: ClipFile, parts: Sequence[ClipFile]) -> Iterator[ClipFile]:
    """Yields the stretches of the clip's file, of a window or more, that no part covers."""
    start_s = 0.0
    for taken in sorted((each.start_s, each.end_s) for each in parts if each.path == clip.path):
        if taken[0] - start_s >= _WINDOW_S:
            yield clip._replace(start_s=start_s, end_s=taken[0])
        start_s = max(start_s, taken[1])
    yield clip._replace(start_s=start_s)
