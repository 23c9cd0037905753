"""Finds the boxes of a data folder, in whichever format they are."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.imaging.stills import read_image
from fusenode.recognizers.folders import entry, split_of
from fusenode.recognizers.objects.annotations import coco, voc, yolo
from fusenode.recognizers.objects.annotations.frame import DataFiles, LabelledFrame, stem_of
from fusenode.recognizers.objects.tables import BoxAnnotation, read_boxes

log = logging.getLogger(__name__)

_READERS = {"COCO": coco.read, "Pascal VOC": voc.read, "YOLO": yolo.read}
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_SHAPE_TOLERANCE = 0.02


class BoxedFrames(NamedTuple):
    boxes: dict[Path, list[BoxAnnotation]]  # for each picture, in pixels
    folder: Path  # where `_background` may be


def find_boxes(data: Path, split: str | None, default: str) -> BoxedFrames | None:
    """Reads `boxes.csv`, or else labels in another tool's format. Returns None if there are none.

    Args:
        data: The folder that the user named.
        split: The split that the user named, if any.
        default: The split to take if the data has splits and none is named: `train` or `test`.

    Raises:
        InputError: The labels cannot be used, or they lack the split.
    """
    try:
        folder = split_of(data, split, default)
    except InputError:  # Other formats have other names and places for their splits.
        folder = data
        if entry(data, "boxes.csv"):
            raise
    if (table := entry(folder, "boxes.csv")) and not voc.is_table(table):
        return BoxedFrames(read_boxes(table), folder)
    if entry(folder, "views.csv"):
        return None
    files = DataFiles(data)
    for name, read in _READERS.items():
        if frames := read(files):
            boxes = _in_pixels(_of_split(frames, files, split, default))
            log.info("read the %s labels of %d pictures", name, len(boxes))
            return BoxedFrames(boxes, folder)
    return None


def _of_split(
    frames: list[LabelledFrame], files: DataFiles, split: str | None, default: str
) -> list[LabelledFrame]:
    listed = _listed_splits(files)
    splits: dict[str | None, list[LabelledFrame]] = {}
    for frame in frames:
        name = _split_by_path(frame, files.root) or listed.get(stem_of(frame.picture.name))
        splits.setdefault(name or frame.split, []).append(frame)
    if split:
        in_folder = [frame for frame in frames if split in _folders(frame.picture, files.root)]
        chosen = in_folder or splits.get(_split_in(split) or split)
    elif list(splits) == [None]:
        chosen = frames
    elif default == "train":
        chosen = splits.get("train") or splits.get(None)
    elif not (chosen := splits.get("test")) and (chosen := splits.get("val")):
        log.info("%s has no labelled test split, so its validation split is used", files.root)
    if not chosen:
        others = ", ".join(filter(None, splits)) or "none"
        raise InputError(
            f"{files.root} has no labels for the split {split or default!r} (it has {others}); "
            "name another split, or the folder of one"
        )
    return chosen


def _split_by_path(frame: LabelledFrame, root: Path) -> str | None:
    """Looks at the folders, and at the name of a file for many pictures, such as `train.json`."""
    names = [*_folders(frame.picture, root), *_folders(frame.labels, root)]
    if frame.labels.suffix.lower() in (".json", ".csv"):
        names.append(frame.labels.stem)
    return next(filter(None, map(_split_in, names)), None)


def _listed_splits(files: DataFiles) -> dict[str, str | None]:
    """Returns each picture's split according to lists such as `train.txt`."""
    return {
        stem_of(line): _split_in(path.stem)
        for path in files.with_suffix(".txt")
        if _SPLIT.fullmatch(path.stem.lower())
        and path.parent.name not in ("Layout", "Segmentation")
        for line in read_text(path, 32).splitlines()
    }


def _folders(path: Path, root: Path) -> tuple[str, ...]:
    folder, root = path.absolute().parent, root.absolute()
    return folder.relative_to(root).parts if folder.is_relative_to(root) else ()


def _split_in(name: str) -> str | None:
    return match[1] if (match := _SPLIT.search(name.lower())) else None


def _in_pixels(frames: list[LabelledFrame]) -> dict[Path, list[BoxAnnotation]]:
    """Scales the boxes to their pictures, which may have been resized since they were labelled."""
    boxes: dict[Path, list[BoxAnnotation]] = {}
    sizes: dict[Path, tuple[int, int]] = {}
    for picture, labels, annotations, extent, _ in frames:
        own = boxes.setdefault(picture, [])
        if picture not in sizes:
            height, width = read_image(picture).shape[:2]
            sizes[picture] = width, height
        width, height = sizes[picture]
        scale_x, scale_y = (width / extent[0], height / extent[1]) if extent else (1, 1)
        if extent and extent != (1, 1) and abs(scale_x / scale_y - 1) > _SHAPE_TOLERANCE:
            raise InputError(
                f"{labels} is for a picture of {extent[0]:g}x{extent[1]:g}, but {picture} is "
                f"{width}x{height} when upright; label it again as it is now"
            )
        for annotation in annotations:
            x, y, w, h = annotation.box
            left, right = max(x * scale_x, 0), min((x + w) * scale_x, width)
            top, bottom = max(y * scale_y, 0), min((y + h) * scale_y, height)
            # Shares of the picture are stored with few digits, so whole pixels come back inexact.
            box = round(left, 2), round(top, 2), round(right - left, 2), round(bottom - top, 2)
            if min(box[2:]) < 1:
                log.warning("%s: skipped a box that covers no pixel of %s", labels, picture.name)
            elif (scaled := annotation._replace(box=box)) not in own:
                own.append(scaled)
    if not any(boxes.values()):
        raise InputError(f"{frames[0].labels} holds no usable box; give boxes in the right unit")
    return boxes
