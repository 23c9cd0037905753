"""Folders of examples, laid out as DATA/<label>/<files> or as DATA/<split>/<label>/<files>."""

import unicodedata
from pathlib import Path

from fusenode.core.errors import InputError

_CLUTTER = (".", "__MACOSX", "@eaDir")  # how the names begin that systems add to a folder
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
    """In order, without hidden files."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith(_CLUTTER))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}; check the path") from None


def entry(folder: Path, name: str) -> Path | None:
    """In any letter case."""
    return next((path for path in entries(folder) if path.name.lower() == name.lower()), None)


def as_typed(name: str) -> str:
    """A file's name as a keyboard gives it: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def label_of(name: str) -> str:
    """From a folder's or a file's name."""
    try:
        name.encode()
    except UnicodeEncodeError:
        raise InputError(f"the name {name!a} is not UTF-8; rename it") from None
    return as_typed(name)


def split_of(data: Path, split: str | None, usual: str) -> Path:
    """The subfolder `split`. With none named: the `usual` one, or all of an unsplit folder."""
    if not (split or _is_split(data)):
        return data
    if not (found := entry(data, split or usual)) or not found.is_dir():
        raise InputError(
            f"{data} has no split {split or usual!r}; name one of its subfolders, or that folder"
        )
    return found


def _is_split(data: Path) -> bool:
    """A `train` or `test` that holds only pictures or clips is a label's folder."""
    if any(entry(data, table) for table in _TABLES):
        return False
    return any(
        inner.is_dir() or inner.suffix.lower() in (".csv", ".ply", ".pcd")
        for folder in entries(data)
        if folder.name.lower() in ("train", "test") and folder.is_dir()
        for inner in entries(folder)
    )
