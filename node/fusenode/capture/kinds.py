"""Tells what a user's SRC names, without opening it."""

import re
from enum import Enum
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.core.urls import is_url

SIMULATOR = "sim"
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)
BAG_SUFFIXES = frozenset({".bag", ".db3", ".mcap"})
RAW_SUFFIX = ".raw"  # one frame as a thermal camera sent it; only its profile can read it


class Kind(Enum):
    DEVICE = "a device"
    STREAM = "a network stream"
    COMMAND = "a command"
    MEDIA = "a media file"
    IMAGES = "image files"
    BAG = "a bag"
    SIMULATOR = "the simulator"


def kind_of(source: str, folder: Path = Path()) -> Kind:
    """A relative path starts at `folder`. A number is a device even if a file has that name."""
    if not source.strip():
        raise InputError("the source is empty; name a device, a URL, a file or a folder")
    if source.isdecimal():
        return Kind.DEVICE
    if is_url(source):
        return Kind.STREAM
    if scheme := re.match(r"\s*(rtsps?|https?)[:;]", source, re.IGNORECASE):
        raise InputError(f"the {scheme[1]} URL is mistyped; put :// after {scheme[1]}")
    path = folder / Path(source).expanduser()
    if _names_bag(path):
        return Kind.BAG
    if path.is_dir() or (path.is_file() and is_still(path)):
        return Kind.IMAGES
    if path.is_file():
        return Kind.MEDIA
    if source.lower() == SIMULATOR:
        return Kind.SIMULATOR
    looks_like_path = re.search(r"^[.~]|^[^ ]*/|\.[A-Za-z]\w{1,4}(#|$)", source)
    if source.startswith("/dev/") or not looks_like_path:
        return Kind.DEVICE
    raise InputError(f"{path} does not exist; check the path")


def split_bag(source: str | Path) -> tuple[Path, str]:
    """The two halves of BAG#TOPIC. A # in the name of something that exists is part of it."""
    path, mark, topic = str(source).rpartition("#")
    return (Path(path), topic) if mark and not Path(source).exists() else (Path(source), "")


def _names_bag(path: Path) -> bool:
    if not path.exists():
        bag, topic = split_bag(path)
        return bag.is_file() or (bag.is_dir() and (bool(topic) or _names_bag(bag)))
    files = list(path.iterdir()) if path.is_dir() else [path]
    suffixes = {Path(file.name.lower().removesuffix(".zstd")).suffix for file in files}
    return bool(suffixes & BAG_SUFFIXES) and not any(map(is_still, files))


def is_still(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES | {RAW_SUFFIX}


def located(source: str, folder: Path) -> str:
    """`source`, as an absolute path if it is a file or a folder."""
    if kind_of(source, folder) in (Kind.MEDIA, Kind.IMAGES, Kind.BAG):
        return str((folder / Path(source).expanduser()).absolute())
    return source
