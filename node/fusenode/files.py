"""Reading users' text files, and writing any file whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fusenode.errors import InputError

PARTIAL = ".partial-"
PRIVATE_MODE = 0o600  # for what holds pictures, sound or voices of people


def read_text(path: str | Path, max_mb: int = 1) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read((max_mb << 20) + 1)
        if len(data) > max_mb << 20:
            raise InputError(f"{path} is over the limit of {max_mb} MB; name another file")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yields where to write. That file takes the place of `path` once the block has succeeded.

    Only its owner can read a `private` file, from its first byte on.
    """
    name = f"{PARTIAL}{os.urandom(8).hex()}{path.suffix.lower()}"
    path = path.resolve()  # keeps a link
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
    """Those that a killed writer left."""
    for path in folder.glob(f"{PARTIAL}*"):
        path.unlink(missing_ok=True)
