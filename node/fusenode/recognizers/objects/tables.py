"""Reads the tables in a folder of objects: `views.csv`, `boxes.csv` and `poses.csv`."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.shapes.surfaces import Intrinsics
from fusenode.recognizers.folders import as_typed
from fusenode.recognizers.tables import read_table

log = logging.getLogger(__name__)

_BOX = ("x", "y", "w", "h")
_INTRINSICS = ("fx", "fy", "cx", "cy")
_POSE_CELL = re.compile(r"[^\s\[\],]+(?:,\d+)*")  # a comma before a digit is a decimal comma
_FARTHEST_M = 100


class ViewAnnotation(NamedTuple):
    view_deg: float | None = None
    box: Box | None = None


class BoxAnnotation(NamedTuple):
    label: str
    box: Box
    view_deg: float | None = None
    mostly_hidden: bool = False  # if so, it is neither used for training nor scored


class PoseAnnotation(NamedTuple):
    label: str
    pose: Floats  # 4x4, model to scene, in metres
    intrinsics: Intrinsics | None


def read_views(table: Path, paths: Sequence[Path]) -> dict[Path, ViewAnnotation]:
    named: dict[str, list[Path]] = {}
    for path in paths:
        for name in (path.name, f"{path.parent.name}/{path.name}"):
            named.setdefault(as_typed(name).casefold(), []).append(path)
    views: dict[Path, ViewAnnotation] = {}
    for where, row in rows_of(table, ("file", "view_deg")):
        matches = named.get(as_typed("/".join(_path(row).parts[-2:])).casefold(), [])
        if len(matches) != 1:
            raise InputError(f"{where}: {row['file']!r:.80} is not one picture; write LABEL/FILE")
        view = ViewAnnotation(number_in(row["view_deg"], where), _four_numbers(row, _BOX, where))
        if views.setdefault(matches[0], view) != view:
            raise InputError(f"{where}: {row['file']} is listed twice; keep one")
    return views


def read_boxes(table: Path) -> dict[Path, list[BoxAnnotation]]:
    """Reads each frame's objects. A row with only a file means a frame without objects."""
    frames: dict[Path, list[BoxAnnotation]] = {}
    for where, row in rows_of(table, ("file", "label", *_BOX)):
        own = frames.setdefault(table.parent / _path(row), [])
        if not (box := _four_numbers(row, _BOX, where)) and not row["label"]:
            continue
        if not (box and row["label"] and min(box[2:]) >= 1):
            raise InputError(f"{where}: give a label, and x, y, w and h in pixels")
        visible = number_in(row.get("visible", ""), where)
        if visible is not None and not 0 <= visible <= 1:
            raise InputError(f"{where}: visible is {visible:g}; give a share from 0 to 1")
        hidden = visible is not None and visible <= 0.5
        annotation = BoxAnnotation(
            row["label"], box, number_in(row.get("view_deg", ""), where), hidden
        )
        if annotation not in own:
            own.append(annotation)
    if not frames:
        raise InputError(f"{table} lists no picture; add a line for each box below the header")
    return frames


def read_poses(table: Path) -> dict[Path, list[PoseAnnotation]]:
    scenes: dict[Path, list[PoseAnnotation]] = {}
    for where, row in rows_of(table, ("file", "label", "pose")):
        if not row["label"]:
            raise InputError(f"{where}: the label is empty; give the shape's label")
        annotation = PoseAnnotation(
            row["label"], _pose(row["pose"], where), _four_numbers(row, _INTRINSICS, where)
        )
        scenes.setdefault(table.parent / _path(row), []).append(annotation)
    if not scenes:
        raise InputError(f"{table} lists no scene; add a line for each pose below the header")
    return scenes


def rows_of(table: Path, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields each row, after a text that locates it for error messages.

    It refuses numbers that may have a thousands separator: 1,386 always, and 1.386 if the table
    uses decimal commas.
    """
    rows = list(read_table(table, required))
    commas = any(re.fullmatch(r"\d+,\d+", cell) for _, row in rows for cell in row.values())
    ambiguous = re.compile(r"[1-9][.,]\d{3}" if commas else r"[1-9],\d{3}")
    for line, row in rows:
        where = f"{table}, line {line}"
        for key in (*_BOX, *_INTRINSICS, "xmin", "ymin", "xmax", "ymax", "width", "height"):
            if ambiguous.fullmatch(text := row.get(key, "")):
                raise InputError(f"{where}: {text!r} is ambiguous; write no thousands separator")
        yield where, row


def _pose(text: str, where: str) -> Floats:
    numbers = [number_in(cell, where) for cell in _POSE_CELL.findall(text)]
    if len(numbers) not in (12, 16):
        raise InputError(f"{where}: give a 3x4 or 4x4 pose, row by row, with spaces between")
    pose = np.array([*numbers, 0, 0, 0, 1][:16], float).reshape(4, 4)
    rotation = pose[:3, :3]
    if not np.allclose(pose[3], [0, 0, 0, 1], atol=1e-4):
        raise InputError(f"{where}: the pose does not end in 0 0 0 1; give it row by row")
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
        raise InputError(f"{where}: the pose holds no rotation; give one, row by row")
    if (distance := np.linalg.norm(pose[:3, 3])) > _FARTHEST_M:
        log.warning("%s: the pose is %.0f m away; is it in millimetres?", where, distance)
    return pose


def _path(row: Mapping[str, str]) -> Path:
    return Path(row["file"].replace("\\", "/"))


def _four_numbers(
    row: Mapping[str, str], keys: Sequence[str], where: str
) -> tuple[float, float, float, float] | None:
    match [number for key in keys if (number := number_in(row.get(key, ""), where)) is not None]:
        case []:
            return None
        case [a, b, c, d]:
            return a, b, c, d
    raise InputError(f"{where}: the row is incomplete; give all of {', '.join(keys)}")


def number_in(text: str, where: str) -> float | None:
    if not text:
        return None
    try:
        number = float(text.replace(",", ".").replace("\u2212", "-").removesuffix("°"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{where}: {text!r:.40} is not a number; write one such as 22.5")
    return number
