"""A folder of objects: pictures by label, whole frames with `boxes.csv`, or meshes and scans."""

from pathlib import Path

from fusenode.capture.images import list_images
from fusenode.datasets.objects.clouds import is_cloud, read_cloud
from fusenode.datasets.objects.tables import Note, read_boxes, read_views
from fusenode.errors import InputError
from fusenode.imaging.stills import read_image
from fusenode.objects import Cloud, Example
from fusenode.objects.edges import Pixels
from fusenode.objects.surfaces import Intrinsics
from fusenode.workers.eight_bit import EightBit

_BACKGROUND = "_background"


def read_examples(data: str | Path) -> tuple[list[Example], list[Pixels]]:
    """The objects' pictures, and the backgrounds."""
    folder = Path(data)
    if not (table := entry(folder, "boxes.csv")):
        return _in_folders(folder), read_backgrounds(folder)
    examples, backgrounds = list[Example](), read_backgrounds(folder)
    for path, boxes in read_boxes(table).items():
        pixels = read_picture(path)
        examples += [
            Example(b.label, pixels, b.view_deg, b.box) for b in boxes if not b.mostly_hidden
        ]
        backgrounds += [] if boxes else [pixels]
    return examples, backgrounds


def read_backgrounds(folder: Path) -> list[Pixels]:
    found = entry(folder, _BACKGROUND)
    return [read_picture(path) for path in list_images(found)] if found else []


def read_shapes(data: str | Path, units: str | None = None) -> dict[str, Cloud]:
    """Nothing, if the folder holds no PLY or PCD file."""
    paths = [Path(data)] if Path(data).is_file() else _entries(Path(data))
    return {path.stem: read_cloud(path, units) for path in paths if is_cloud(path)}


def read_scene(path: Path, intrinsics: Intrinsics | None, units: str | None) -> Cloud:
    """A scan, or a depth image."""
    if is_cloud(path):
        return read_cloud(path, units)
    if intrinsics is None:
        raise InputError(f"{path} is no scan; for a depth image, add --intrinsics FX,FY,CX,CY")
    return Cloud.from_depth(_read_still(path), intrinsics)


def read_picture(path: Path) -> Pixels:
    return EightBit().convert(_read_still(path))


def split_of(data: Path, split: str | None) -> Path:
    """The subfolder of that name. With none named: `test`, or the whole of an unsplit folder."""
    found = entry(data, split or "test")
    if found and found.is_dir():
        return found
    if split or entry(data, "train"):
        raise InputError(
            f"{data} has no split {split or 'test'!r}; name one of its subfolders, or that folder"
        )
    return data


def entry(folder: Path, name: str) -> Path | None:
    """In any letter case."""
    return next((path for path in _entries(folder) if path.name.lower() == name.lower()), None)


def _in_folders(data: Path) -> list[Example]:
    folders = [p for p in _entries(data) if p.is_dir() and p.name.lower() != _BACKGROUND]
    paths = [path for folder in folders for path in list_images(folder)]
    if not paths:
        raise InputError(
            f"{data} holds no objects; give it LABEL/ folders, boxes.csv or LABEL.ply files"
        )
    notes = read_views(table, paths) if (table := entry(data, "views.csv")) else {}
    return [
        Example(path.parent.name, read_picture(path), *notes.get(path, Note())) for path in paths
    ]


def _read_still(path: Path) -> Pixels:
    try:
        return read_image(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise InputError(
            f"cannot read {folder}: {error.strerror}; name a folder of objects"
        ) from None
