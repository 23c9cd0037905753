"""Decides whether a sensor's `source` is a device, a stream or a file, without opening it."""

import re
from enum import Enum
from fnmatch import fnmatch
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.core.urls import is_url
from fusenode.media.suffixes import IMAGE_SUFFIXES

SIMULATOR = "sim"
BAG_SUFFIXES = frozenset({".bag", ".db3", ".mcap"})
FLIR_SUFFIXES = frozenset({".csq", ".fff", ".seq"})
RAW_SUFFIX = ".raw"  # One frame as a thermal camera sent it. Reading it needs a profile.


class SourceType(Enum):
    """Where a sensor's data comes from. Error messages use the values."""

    DEVICE = "a device"
    STREAM = "a network stream"
    COMMAND = "a command"
    MEDIA = "a media file"
    IMAGES = "image files"
    BAG = "a bag"
    SIMULATOR = "the simulator"


def source_type_of(source: str, folder: Path = Path()) -> SourceType:
    """Returns what `source` names. A number is a device, even if a file has that name.

    Args:
        source: What the user wrote.
        folder: Where a relative path starts.

    Raises:
        InputError: The source is empty, a mistyped URL, or a path that does not exist.
    """
    if not source.strip():
        raise InputError("the source is empty; name a device, a URL, a file or a folder")
    if source.isdecimal():
        return SourceType.DEVICE
    if is_url(source):
        return SourceType.STREAM
    if scheme := re.match(r"\s*(rtsps?|https?)[:;]", source, re.IGNORECASE):
        raise InputError(f"the {scheme[1]} URL is mistyped; put :// after {scheme[1]}")
    path = folder / Path(source).expanduser()
    if _is_bag(path):
        return SourceType.BAG
    if path.is_dir() or (path.is_file() and is_still(path)) or matching_stills(path):
        return SourceType.IMAGES
    if path.is_file():
        return SourceType.MEDIA
    if source.lower() == SIMULATOR:
        return SourceType.SIMULATOR
    looks_like_path = re.search(r"^[.~]|^[^ ]*/|\.[A-Za-z]\w{1,4}(#|$)", source)
    if source.startswith("/dev/") or not looks_like_path:
        return SourceType.DEVICE
    raise InputError(f"{path} does not exist; check the path")


def split_bag(source: str | Path) -> tuple[Path, str]:
    """Splits BAG#TOPIC in two. The topic is empty if there is no #, or the whole path exists."""
    path, mark, topic = str(source).rpartition("#")
    return (Path(path), topic) if mark and not Path(source).exists() else (Path(source), "")


def _is_bag(path: Path) -> bool:
    if not path.exists():
        bag, topic = split_bag(path)
        return bag.is_file() or (bag.is_dir() and (bool(topic) or _is_bag(bag)))
    files = list(path.iterdir()) if path.is_dir() else [path]
    suffixes = {Path(re.sub(r"\.(zstd|active)$", "", file.name.lower())).suffix for file in files}
    return bool(suffixes & BAG_SUFFIXES) and not any(map(is_still, files))


def is_still(path: Path) -> bool:
    """Returns whether the file's suffix is that of an image file."""
    return path.suffix.lower() in IMAGE_SUFFIXES | FLIR_SUFFIXES | {RAW_SUFFIX}


def matching_stills(pattern: Path) -> list[Path]:
    """Returns the images that a pattern such as flight/*_T.JPG names, or none for a plain path."""
    if "*" not in pattern.name or not pattern.parent.is_dir() or pattern.exists():
        return []
    visible = (file for file in pattern.parent.iterdir() if not file.name.startswith("."))
    return [file for file in visible if is_still(file) and fnmatch(file.name, pattern.name)]


def absolute_source(source: str, folder: Path) -> str:
    """Returns a file or a folder as an absolute path from `folder`, and other sources unchanged."""
    if source_type_of(source, folder) in (SourceType.MEDIA, SourceType.IMAGES, SourceType.BAG):
        return str((folder / Path(source).expanduser()).absolute())
    return source
