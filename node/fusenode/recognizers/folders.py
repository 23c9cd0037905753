"""Folders of examples, laid out as DATA/<label>/<files> or as DATA/<split>/<label>/<files>."""

import unicodedata
from pathlib import Path

from fusenode.core.errors import InputError

_HIDDEN_PREFIXES = (".", "__MACOSX", "@eaDir")  # of files that operating systems add
_TABLES = ("boxes.csv", "poses.csv")


def labelled_files(data: Path, split: str | None = None, *, default: str) -> dict[Path, str]:
    """Lists the examples in DATA/<label>/<files>, or in DATA/<split>/<label>/<files>.

    Args:
        data: The folder of examples.
        split: The split that the user named, if any.
        default: The split to take if the folder has splits and none is named: `train` or `test`.

    Returns:
        Each file's label, in the order of the paths. Hidden files are left out.

    Raises:
        InputError: If the folder cannot be read, lacks the split, or holds no examples.
    """
    folders = filter(Path.is_dir, entries(split_of(data, split, default)))
    files = [path for folder in folders for path in entries(folder) if path.is_file()]
    if not files:
        raise InputError(f"{data} holds no examples; lay it out as DATA/<label>/<files>")
    return {path: label_of(path.parent.name) for path in files}


def entries(folder: Path) -> list[Path]:
    """Lists a folder in order, without hidden files."""
    try:
        return sorted(
            path for path in folder.iterdir() if not path.name.startswith(_HIDDEN_PREFIXES)
        )
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}; check the path") from None


def entry(folder: Path, name: str) -> Path | None:
    """Finds a file or folder by its name, in any letter case."""
    return next((path for path in entries(folder) if path.name.lower() == name.lower()), None)


def as_typed(name: str) -> str:
    """Normalises a file's name to NFC, since macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def label_of(name: str) -> str:
    """Turns a folder's or a file's name into a label."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InputError(f"the name {name!a} is not UTF-8; rename it") from None
    return as_typed(name)


def split_of(data: Path, split: str | None, default: str) -> Path:
    """Finds the subfolder `split`, or else `default`. A folder without splits is taken whole."""
    if not (split or _is_split(data)):
        return data
    if not (found := entry(data, split or default)) or not found.is_dir():
        raise InputError(
            f"{data} has no split {split or default!r}; name one of its subfolders, or that folder"
        )
    return found


def _is_split(data: Path) -> bool:
    """A `train` or `test` folder that holds only pictures or clips is a label, not a split."""
    if any(entry(data, table) for table in _TABLES):
        return False
    return any(
        inner.is_dir() or inner.suffix.lower() in (".csv", ".ply", ".pcd", ".stl", ".obj")
        for folder in entries(data)
        if folder.name.lower() in ("train", "test") and folder.is_dir()
        for inner in entries(folder)
    )
