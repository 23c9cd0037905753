"""Reads COCO labels: a JSON file that lists `images`, `categories` and `annotations`."""

import json
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.files import read_bytes
from fusenode.recognizers.objects.annotations.frame import DataFiles, LabelledFrame, finite
from fusenode.recognizers.objects.tables import BoxAnnotation

_MAX_MB = 64
_KEYS = (b'"images"', b'"categories"', b'"annotations"')


def read(files: DataFiles) -> list[LabelledFrame]:
    """Returns no frames if the folder has no such labels."""
    frames = []
    for path in files.with_suffix(".json"):
        data = read_bytes(path, _MAX_MB)
        if all(key in data for key in _KEYS):
            try:
                frames += _frames(json.loads(data), path, files)
            except InputError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
                raise InputError(
                    f"{path} does not hold valid COCO labels ({cause:.80}); export it again"
                ) from None
    return frames


def _frames(document: Any, path: Path, files: DataFiles) -> list[LabelledFrame]:
    names = {str(each["id"]): str(each["name"]).strip() for each in document["categories"]}
    boxes: dict[str, list[BoxAnnotation]] = {str(each["id"]): [] for each in document["images"]}
    for each in document["annotations"]:
        x, y, width, height = map(finite, each["bbox"])
        is_crowd = bool(int(each.get("iscrowd") or 0))
        label = names[str(each["category_id"])]
        boxes[str(each["image_id"])].append(
            BoxAnnotation(label, (x, y, width, height), mostly_hidden=is_crowd)
        )
    frames = []
    for image in document["images"]:
        size = finite(image.get("width") or 0), finite(image.get("height") or 0)
        picture = files.picture(image["file_name"], path)
        frames.append(
            LabelledFrame(picture, path, boxes[str(image["id"])], size if all(size) else None)
        )
    return frames
