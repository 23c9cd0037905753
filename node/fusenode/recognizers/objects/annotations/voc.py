"""Reads Pascal VOC labels: an XML file for each picture, or one table with the same fields."""

from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from fusenode.core.errors import InputError
from fusenode.core.files import read_bytes
from fusenode.recognizers.objects.annotations.frame import DataFiles, LabelledFrame
from fusenode.recognizers.objects.tables import BoxAnnotation, number_in, rows_of
from fusenode.recognizers.tables import has_columns

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("file", "label", *_CORNERS)


def read(files: DataFiles) -> list[LabelledFrame]:
    """Returns no frames if the folder has no such labels."""
    frames = [frame for path in files.with_suffix(".xml") if (frame := _read_xml(path, files))]
    tables = filter(is_table, files.with_suffix(".csv"))
    return frames or [frame for table in tables for frame in _read_table(table, files)]


def is_table(path: Path) -> bool:
    return has_columns(path, _COLUMNS)


def _read_xml(path: Path, files: DataFiles) -> LabelledFrame | None:
    if b"<annotation" not in (data := read_bytes(path, 32)):
        return None
    try:
        root = ElementTree.fromstring(data.strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML ({error}); export it again") from None
    if root.tag != "annotation":
        raise InputError(f"{path} does not hold Pascal VOC labels; export them in that format")

    def fields_of(element: ElementTree.Element, prefix: str = "") -> Callable[[str], str]:
        return lambda name: element.findtext(prefix + name, "").strip()

    boxes = [
        _box(fields_of(each)("name"), fields_of(each, "bndbox/"), str(path))._replace(
            mostly_hidden=fields_of(each)("difficult").lower() in ("1", "true")
        )
        for each in root.findall("object")
    ]
    # The name inside is often out of date, since people rename both files.
    name = path.stem if files.has_picture(path.stem) else fields_of(root)("filename") or path.stem
    extent = _extent(fields_of(root, "size/"), str(path))
    return LabelledFrame(files.picture(name, path), path, boxes, extent)


def _read_table(path: Path, files: DataFiles) -> list[LabelledFrame]:
    frames = []
    for where, row in rows_of(path, _COLUMNS):
        field = ({"width": "", "height": ""} | row).__getitem__
        is_empty = not any(map(field, _COLUMNS[1:]))
        boxes = [] if is_empty else [_box(row["label"], field, where)]
        picture = files.picture(row["file"], path)
        frames.append(LabelledFrame(picture, path, boxes, _extent(field, where)))
    return frames


def _box(label: str, field: Callable[[str], str], where: str) -> BoxAnnotation:
    corners = [n for name in _CORNERS if (n := number_in(field(name), where)) is not None]
    if not label or len(corners) < len(_CORNERS):
        raise InputError(f"{where}: a box is incomplete; give its label and {', '.join(_CORNERS)}")
    left, top, right, bottom = corners
    return BoxAnnotation(label, (left, top, right - left, bottom - top))


def _extent(field: Callable[[str], str], where: str) -> tuple[float, float] | None:
    width, height = (number_in(field(name), where) for name in ("width", "height"))
    return (width, height) if width and height else None
