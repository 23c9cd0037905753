"""What makes an MCAP file a fusenode recording. docs/guides/recording.md describes the format."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

VERSION = 1
METADATA = "fusenode"
# ROS's types have no fields for epoch, seq and the like, so a header on this topic precedes
# each message.
HEADERS = "fusenode/header"
_PRIVATE_FOLDER_MODE = 0o700


def make_private_folder(folder: Path) -> None:
    """Creates a folder and its missing parents, so that only their owner can enter them."""
    for each in reversed([folder, *folder.parents]):
        if not each.is_dir():
            each.mkdir(_PRIVATE_FOLDER_MODE, exist_ok=True)


def numbered(path: Path, number: int) -> Path:
    """Returns the name of one file of a split recording, such as night.part0001.mcap."""
    return path.with_suffix(f".part{number:04d}{path.suffix}")


def numbered_glob(pattern: str) -> str:
    """Extends a glob pattern for recordings, so that it matches their numbered files."""
    path = Path(pattern)
    return str(path.with_suffix(f".part{'[0-9]' * 4}*{path.suffix}"))


def numbered_files(path: Path) -> list[Path]:
    """Returns the files of a split recording, in the order of their numbers."""
    name = re.compile(rf"{re.escape(path.stem)}\.part(\d{{4,}}){re.escape(path.suffix)}")
    matches = ((name.fullmatch(file.name), file) for file in path.parent.glob("*.part*"))
    return [file for _, file in sorted((int(match[1]), file) for match, file in matches if match)]


def attached_settings(fusion: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yields the attachment's name, the table and the key of each file that [fusion] can name."""
    for key in ("calibration", "reference"):
        yield key, fusion, key
    for sensor, table in (fusion.get("sensors") or {}).items():
        yield f"{sensor}.calibration", table, "calibration"


def attached_lessons(recognizer: str) -> str:
    """Returns the name of the attachment with what this recogniser had been taught."""
    return f"{recognizer}.lessons"
