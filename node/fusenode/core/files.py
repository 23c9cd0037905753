"""Reads users' files within a size limit, and writes files atomically."""

import errno
import fcntl
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError

PARTIAL = ".partial-"
PRIVATE_MODE = 0o600  # for files that hold pictures, sound or voices of people
_LINE_END = re.compile(r"\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # as in str.splitlines


def read_bytes(path: str | Path, max_mb: int = 1) -> bytes:
    """Raises InputError if the file is too large, and OSError as `open` does."""
    with Path(path).open("rb") as file:
        too_large = os.fstat(file.fileno()).st_size > max_mb << 20
        if too_large or len(data := file.read((max_mb << 20) + 1)) > max_mb << 20:
            raise InputError(f"{path} is over the limit of {max_mb} MB; name another file")
    return data


def read_text(path: str | Path, max_mb: int = 1) -> str:
    try:
        return read_bytes(path, max_mb).decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_json(path: str | Path, max_mb: int = 1) -> Any:
    """Raises OSError as `open` does, and ValueError for any fault of the contents."""
    try:
        return json.loads(read_bytes(path, max_mb))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def lines_of(text: str, name: str | Path, max_lines: int) -> list[str]:
    """Splits a text into lines. There is a limit, as millions of short lines fill the memory."""
    lines = _LINE_END.split(text, maxsplit=max_lines)
    if len(lines) > max_lines and lines[-1]:
        raise InputError(f"{name} is over the limit of {max_lines:,} lines; shorten it")
    return lines if lines[-1] else lines[:-1]


@contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Holds an exclusive lock on the folder, against other processes and threads."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def give_to_owner_of_folder(path: Path) -> None:
    """If root writes a private file in a service's folder, that service must still read it."""
    folder = path.absolute().parent.stat()
    if os.geteuid() == 0 != folder.st_uid:
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yields a temporary path to write to. It replaces `path` once the block has succeeded.

    A `private` file is readable only by its owner, even while it is being written.
    """
    name = f"{PARTIAL}{os.urandom(8).hex()}{path.suffix.lower()}"
    path = path.resolve()  # so that a symbolic link's target is replaced, and not the link
    if path.exists() and not path.is_file():
        raise FileExistsError(errno.EEXIST, "it is not an ordinary file", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(name)
    try:
        # An unwritable folder fails now, and not after the work.
        partial.touch(PRIVATE_MODE if private else 0o666)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Removes the temporary files that `replacing` left when its process was killed."""
    for path in folder.glob(f"{PARTIAL}*"):
        path.unlink(missing_ok=True)
