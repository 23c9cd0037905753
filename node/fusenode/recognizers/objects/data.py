"""Reads a folder of objects: pictures by label, frames with boxes, or meshes and scans."""

import logging
from functools import partial
from pathlib import Path

from fusenode.capture.files.stills.folders import list_images
from fusenode.capture.source_types import is_still
from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.imaging.eight_bit import EightBitConverter
from fusenode.imaging.stills import read_image
from fusenode.objects import Cloud, Example
from fusenode.objects.pictures import LazyPicture, Picture, digest_of
from fusenode.objects.shapes.surfaces import Intrinsics
from fusenode.recognizers.folders import entries, entry, label_of, split_of
from fusenode.recognizers.objects.annotations.frame import BACKGROUND
from fusenode.recognizers.objects.annotations.search import find_boxes
from fusenode.recognizers.objects.clouds import is_cloud, read_cloud, read_shape
from fusenode.recognizers.objects.tables import ViewAnnotation, read_views

log = logging.getLogger(__name__)

_FOLDERS_OF_FRAMES = {"images", "jpegimages"}  # as labelling tools name them
_UNREADABLE = (".heic", ".heif", ".dng")  # formats that phones use


def read_examples(data: str | Path) -> tuple[list[Example], list[Picture]]:
    """Reads the pictures that `train_objects` learns from.

    To save memory, each picture is checked now and read again when it is used. `np.asarray` gives
    its pixels.

    Args:
        data: A folder with one subfolder for each label, or with frames and their boxes, as
            `boxes.csv` or in the format of YOLO, COCO or Pascal VOC. Pictures without objects go
            in `_background`. If it has splits, `train` is read.

    Returns:
        The examples, and the background pictures.

    Raises:
        InputError: If there are no pictures, or a picture or a table cannot be used.
    """
    if not (frames := find_boxes(Path(data), None, "train")):
        folder = split_of(Path(data), None, "train")
        return _examples_in_folders(folder), read_backgrounds(folder)
    examples, backgrounds = list[Example](), read_backgrounds(frames.folder)
    for path, boxes in frames.boxes.items():
        pixels = _lazy_picture(path)
        examples += [
            Example(b.label, pixels, b.view_deg, b.box) for b in boxes if not b.mostly_hidden
        ]
        backgrounds += [] if boxes else [pixels]
    return examples, backgrounds


def read_backgrounds(folder: Path) -> list[Picture]:
    found = entry(folder, BACKGROUND)
    return [_lazy_picture(path) for path in _pictures_in(found)] if found else []


def read_shapes(data: str | Path, units: str | None = None) -> dict[str, Cloud]:
    """Reads each mesh or scan, with its name as the label. There may be none."""
    given, shapes = Path(data), {}
    paths = [given] if given.is_file() else entries(split_of(given, None, "train"))
    for path in filter(is_cloud, paths):
        if (label := label_of(path.stem)) in shapes:
            raise InputError(f"{path} is a second shape named {label!r}; rename or remove it")
        shapes[label] = read_shape(path, units)
    return shapes


def read_scene(path: Path, intrinsics: Intrinsics | None, units: str | None) -> Cloud:
    """Reads a scan or a depth image as a point cloud."""
    if is_cloud(path):
        return read_cloud(path, units)
    if intrinsics is None:
        raise InputError(f"{path} is not a scan; for a depth image, add --intrinsics FX,FY,CX,CY")
    return Cloud.from_depth(_read_still(path), intrinsics)


def read_picture(path: Path) -> Pixels:
    pixels = _read_still(path)
    try:
        return EightBitConverter().convert(pixels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _lazy_picture(path: Path) -> LazyPicture:
    pixels = read_picture(path)
    return LazyPicture(pixels.shape, partial(read_picture, path), digest_of(pixels))


def _examples_in_folders(data: Path) -> list[Example]:
    folders = [p for p in entries(data) if p.is_dir() and p.name.lower() != BACKGROUND]
    paths = [path for folder in folders for path in _pictures_in(folder)]
    if not paths:
        raise InputError(
            f"{data} holds no objects; give it LABEL/ folders, boxes.csv or LABEL.ply files"
        )
    if {path.parent.name.lower() for path in paths} <= _FOLDERS_OF_FRAMES:
        raise InputError(
            f"{paths[0].parent} has no boxes in any known format; add boxes.csv, or YOLO, COCO or "
            "Pascal VOC labels, or name the folder after the object that it shows"
        )
    views = read_views(table, paths) if (table := entry(data, "views.csv")) else {}
    return [
        Example(label_of(path.parent.name), _lazy_picture(path), *views.get(path, ViewAnnotation()))
        for path in paths
    ]


def _pictures_in(folder: Path) -> list[Path]:
    """Lists a folder's pictures, and warns about what it skips."""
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
