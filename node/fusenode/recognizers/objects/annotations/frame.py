"""What the readers of all formats take and return."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from fusenode.capture.source_types import is_still
from fusenode.core.errors import InputError
from fusenode.recognizers.folders import as_typed, entries
from fusenode.recognizers.objects.tables import BoxAnnotation

BACKGROUND = "_background"
_MAX_DEPTH = 4  # as in VOCdevkit/VOC2007/ImageSets/Main/train.txt


class LabelledFrame(NamedTuple):
    """A picture and its boxes."""

    picture: Path
    labels: Path  # the file that the boxes came from
    boxes: list[BoxAnnotation]
    # The picture's width and height in the unit of the boxes. None means pixels.
    extent: tuple[float, float] | None = None
    split: str | None = None  # if the data set's own settings state it


class DataFiles:
    """The files in and below the folder `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths = list(_walk(root, _MAX_DEPTH))
        self.pictures = list(filter(is_still, self.paths))
        self._by_stem = defaultdict[str, list[Path]](list)
        for path in self.pictures:
            self._by_stem[stem_of(path.name)].append(path)

    def with_suffix(self, suffix: str) -> list[Path]:
        return [path for path in self.paths if path.suffix.lower() == suffix]

    def has_picture(self, name: str) -> bool:
        return stem_of(name) in self._by_stem

    def picture(self, name: str, labels: Path) -> Path:
        """Finds the picture that the file `labels` calls `name`.

        Labelling tools store paths from other computers, so the picture is found by its own name.
        If several have it, the folders in `name` and around `labels` decide.
        """
        written = _path_of(name)

        def closeness(path: Path) -> tuple[int, int, bool]:
            folders = path.parent.parts
            return (
                sum(a == b for a, b in zip(folders[::-1], written.parts[-2::-1], strict=False)),
                sum(folder in labels.parent.parts or folder in labels.stem for folder in folders),
                path.suffix.lower() == written.suffix.lower(),
            )

        found = sorted(self._by_stem.get(stem_of(name), []), key=closeness, reverse=True)
        if not found:
            raise InputError(f"{labels} names {name!r:.80}, which is not in {self.root}; add it")
        if len(found) > 1 and closeness(found[0]) == closeness(found[1]):
            raise InputError(f"{labels} may mean {found[0]} or {found[1]}; rename one of them")
        return found[0]


def stem_of(name: str) -> str:
    """Returns a picture's name in lower case, without its folders and its suffix."""
    path = _path_of(name)
    return as_typed(path.stem if is_still(Path(path)) else path.name).casefold()


def finite(text: Any) -> float:
    """Converts to a float. Raises ValueError also for NaN and infinity."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not finite")
    return number


def _path_of(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/"))


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    for path in entries(folder):
        if not path.is_dir():
            yield path
        elif depth and path.name.lower() != BACKGROUND:
            yield from _walk(path, depth - 1)
