"""A folder of objects: pictures by label, whole frames with `boxes.csv`, or meshes and scans."""

import logging
from functools import partial
from pathlib import Path

from fusenode.capture.files.images import list_images
from fusenode.capture.kinds import is_still
from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.imaging.eight_bit import EightBit
from fusenode.imaging.stills import read_image
from fusenode.objects import Cloud, Example
from fusenode.objects.shapes.surfaces import Intrinsics
from fusenode.objects.teaching.pictures import LazyPicture, Picture, digest_of
from fusenode.recognizers.folders import entries, entry, label_of, split_of
from fusenode.recognizers.objects.clouds import is_cloud, read_cloud
from fusenode.recognizers.objects.tables import Note, read_boxes, read_views

log = logging.getLogger(__name__)

_BACKGROUND = "_background"
_UNREADABLE = (".heic", ".heif", ".dng")  # as phones save pictures


def read_examples(data: str | Path) -> tuple[list[Example], list[Picture]]:
    """The objects' pictures, and the backgrounds. Of a split folder, those of `train`.

    Each picture is checked now, and read again when it is used: `np.asarray` gives its pixels.
    """
    folder = split_of(Path(data), None, "train")
    if not (table := entry(folder, "boxes.csv")):
        return _in_folders(folder), read_backgrounds(folder)
    examples, backgrounds = list[Example](), read_backgrounds(folder)
    for path, boxes in read_boxes(table).items():
        pixels = _checked(path)
        examples += [
            Example(b.label, pixels, b.view_deg, b.box) for b in boxes if not b.mostly_hidden
        ]
        backgrounds += [] if boxes else [pixels]
    return examples, backgrounds


def read_backgrounds(folder: Path) -> list[Picture]:
    found = entry(folder, _BACKGROUND)
    return [_checked(path) for path in _pictures_in(found)] if found else []


def read_shapes(data: str | Path, units: str | None = None) -> dict[str, Cloud]:
    """Nothing, if the folder holds no PLY or PCD file."""
    given, shapes = Path(data), {}
    paths = [given] if given.is_file() else entries(split_of(given, None, "train"))
    for path in filter(is_cloud, paths):
        if (label := label_of(path.stem)) in shapes:
            raise InputError(f"{path} is a second shape named {label!r}; rename or remove it")
        shapes[label] = read_cloud(path, units)
    return shapes


def read_scene(path: Path, intrinsics: Intrinsics | None, units: str | None) -> Cloud:
    """A scan, or a depth image."""
    if is_cloud(path):
        return read_cloud(path, units)
    if intrinsics is None:
        raise InputError(f"{path} is no scan; for a depth image, add --intrinsics FX,FY,CX,CY")
    return Cloud.from_depth(_read_still(path), intrinsics)


def read_picture(path: Path) -> Pixels:
    pixels = _read_still(path)
    try:
        return EightBit().convert(pixels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _checked(path: Path) -> LazyPicture:
    pixels = read_picture(path)
    return LazyPicture(pixels.shape, partial(read_picture, path), digest_of(pixels))


def _in_folders(data: Path) -> list[Example]:
    folders = [p for p in entries(data) if p.is_dir() and p.name.lower() != _BACKGROUND]
    paths = [path for folder in folders for path in _pictures_in(folder)]
    if not paths:
        raise InputError(
            f"{data} holds no objects; give it LABEL/ folders, boxes.csv or LABEL.ply files"
        )
    notes = read_views(table, paths) if (table := entry(data, "views.csv")) else {}
    return [
        Example(label_of(path.parent.name), _checked(path), *notes.get(path, Note()))
        for path in paths
    ]


def _pictures_in(folder: Path) -> list[Path]:
    """It warns of what it leaves out."""
    paths = entries(folder)
    if unreadable := [path for path in paths if path.suffix.lower() in _UNREADABLE]:
        log.warning("skipped %s and any like it; export them as JPEG", unreadable[0])
    if not any(map(is_still, paths)):
        log.warning("skipped %s, as no picture lies directly in it", folder)
        return []
    if inner := next(filter(Path.is_dir, paths), None):
        log.warning("skipped %s; move any pictures in it up to %s", inner, folder)
    return list_images(folder)


def _read_still(path: Path) -> Pixels:
    try:
        return read_image(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
