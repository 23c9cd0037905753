"""Reads YOLO labels: a text file for each picture, with a class number and a box in each line."""

import logging
import re
from pathlib import Path
from typing import Any

import yaml

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.recognizers.folders import entries
from fusenode.recognizers.objects.annotations.frame import DataFiles, LabelledFrame, finite
from fusenode.recognizers.objects.tables import BoxAnnotation

log = logging.getLogger(__name__)

_NAME_LISTS = re.compile(r"classes\.txt|labels\.txt|.*\.names|.*\.labels", re.IGNORECASE)
_FIRST_ROW = re.compile(rb"\s*\d[\d.e+]*([ \t,]+-?[\d.][\d.eE+-]*){4}")
_MARGIN = 0.5  # A box may reach over the picture's edge by this share of the picture.


def read(files: DataFiles) -> list[LabelledFrame]:
    """Returns no frames if the folder has no such labels."""
    labels = {picture: _label_file(picture) for picture in files.pictures}
    first = next((path for path in labels.values() if path and _holds_boxes(path)), None)
    if first is None:
        return []
    names, settings = _class_names(first, files.root)
    folders = {picture.parent for picture, path in labels.items() if path}
    unlabelled = [p for p, path in labels.items() if not path and p.parent in folders]
    if unlabelled:
        log.info("%d pictures have no label file, so they show no objects", len(unlabelled))
    frames = [LabelledFrame(picture, picture, []) for picture in unlabelled] + [
        LabelledFrame(picture, path, _boxes(path, names, "kpt_shape" in settings), (1, 1))
        for picture, path in labels.items()
        if path
    ]
    return [frame._replace(split=_stated_split(frame.picture, settings)) for frame in frames]


def _stated_split(picture: Path, settings: dict[str, Any]) -> str | None:
    """Returns the first split that lists the picture's folder, as in `val: images/day2`."""
    place = picture.absolute().as_posix()
    for split in ("train", "val", "test"):
        folders = settings.get(split) or []
        for folder in folders if isinstance(folders, list) else [folders]:
            if f"/{str(folder).strip('./')}/" in place:
                return split
    return None


def _label_file(picture: Path) -> Path | None:
    """It is beside the picture, or where `labels` replaces the last folder named `images`."""
    beside = picture.absolute().with_suffix(".txt")
    places = [
        folder.with_name(name) / beside.relative_to(folder)
        for folder in beside.parents
        if folder.name.lower() in ("images", "jpegimages")
        for name in ("labels", "Labels")
    ]
    return next(filter(Path.is_file, [*places[:2], beside]), None)


def _holds_boxes(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_FIRST_ROW.match(file.read(1000).removeprefix(b"\xef\xbb\xbf")))


def _class_names(labels: Path, root: Path) -> tuple[dict[int, str], dict[str, Any]]:
    """Returns the names from the nearest file that has them, and all its settings if it is YAML."""
    outermost = root.absolute().parent.parent  # The user may have named DATA/images/train.
    for folder in (each for each in labels.parents if each.is_relative_to(outermost)):
        for path in entries(folder):
            if path.suffix.lower() in (".yaml", ".yml") and (settings := _settings(path)):
                return _numbered(settings["names"], path), settings
            if _NAME_LISTS.fullmatch(path.name):
                return _numbered(read_text(path).strip().splitlines(), path), {}
    raise InputError(
        f"{labels} has YOLO boxes, but nothing names their classes; "
        f"add data.yaml with `names`, or classes.txt with a name in each line, to {root}"
    )


def _settings(path: Path) -> dict[str, Any] | None:
    try:
        # BaseLoader keeps names such as `no` and `010` as text.
        settings = yaml.load(read_text(path).expandtabs(2), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not valid YAML; correct or remove it") from None
    return settings if isinstance(settings, dict) and "names" in settings else None


def _numbered(names: Any, path: Path) -> dict[int, str]:
    try:
        if isinstance(names, str):
            raise ValueError
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): name.strip() for number, name in pairs}
    except (ValueError, AttributeError):
        raise InputError(f"{path} lists no names; write them as `names: [cat, dog]`") from None


def _boxes(path: Path, names: dict[int, str], has_key_points: bool) -> list[BoxAnnotation]:
    boxes = []
    for number, line in enumerate(read_text(path, 32).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        where = f"{path}, line {number}"
        try:
            index, *values = map(finite, line.split())
            left, top, right, bottom = _corners(values, has_key_points)
        except ValueError:
            raise InputError(
                f"{where}: {line.strip()!r:.60} is not a YOLO box; "
                "write the class number, centre x, centre y, width and height, with spaces between"
            ) from None
        if not index.is_integer() or not (name := names.get(int(index))):
            raise InputError(f"{where}: class {index:g} has no name; add it to the list of names")
        if min(left, top) < -_MARGIN or max(right, bottom) > 1 + _MARGIN:
            raise InputError(f"{where}: the box is not in shares of the picture; give 0 to 1")
        boxes.append(BoxAnnotation(name, (left, top, right - left, bottom - top)))
    return boxes


def _corners(values: list[float], has_key_points: bool) -> tuple[float, float, float, float]:
    """A row is a box, perhaps with a score or key points after it, or else an outline."""
    if len(values) < 6 or has_key_points:
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) % 2:
        raise ValueError("an outline has pairs of numbers")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
