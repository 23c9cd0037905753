"""Chooses the folders that hold compiled kernels.

Loading a kernel runs whatever its file holds. The install, and a folder that the user names, are
trusted like the program itself. Any other folder must belong to this user and be closed to others.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

_TEMPORARY_PREFIX = "fusenode-kernels-"
_TEMPORARY_PARENTS = "/var/tmp", "/tmp", "/dev/shm"  # those that last longest come first


class CacheFolder(NamedTuple):
    """A folder of compiled kernels. A private one is used only if no other user can access it."""

    path: Path
    must_be_private: bool = False
    is_temporary: bool = False

    def read(self, name: str) -> bytes:
        with self._opened() as folder, open(name, "rb", opener=partial(_open, folder)) as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        """Writes atomically, so other processes see the whole file or none of it."""
        unfinished = f".partial-{os.urandom(8).hex()}"
        with self._opened() as folder:
            try:
                with open(unfinished, "xb", opener=partial(_open, folder)) as file:
                    file.write(content)
                os.replace(unfinished, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(unfinished, dir_fd=folder)

    def make_writable(self) -> bool:
        """Creates the folder if necessary, and tells whether a file fits into it."""
        try:
            self.path.mkdir(0o700 if self.must_be_private else 0o777, parents=True, exist_ok=True)
            with self._opened(), tempfile.TemporaryFile(dir=self.path, buffering=0) as probe:
                probe.write(b"\0")
        except OSError:
            return False
        return True

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Opens the folder and then checks it, so that nobody can swap it after the check."""
        no_link = os.O_NOFOLLOW if self.must_be_private else 0
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | no_link)
        try:
            status = os.fstat(descriptor)
            if self.must_be_private and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
                raise PermissionError(f"{self.path} is not private")
            yield descriptor
        finally:
            os.close(descriptor)


class CacheFolders(NamedTuple):
    readable: list[CacheFolder]
    writable: CacheFolder | None


@cache
def folders_for(source_folder: Path) -> CacheFolders:
    """Kernels are saved in the first writable place, and looked for in the places up to it."""
    readable: list[CacheFolder] = []
    for place in _places(source_folder):
        readable += place
        if writable := next(filter(CacheFolder.make_writable, place), None):
            return CacheFolders(readable, writable)
    return CacheFolders(readable, None)


def _places(source_folder: Path) -> Iterator[list[CacheFolder]]:
    """Yields groups of candidate folders, in order of preference."""
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        yield [CacheFolder(Path(named).absolute())]
    yield [CacheFolder(source_folder / "__pycache__")]
    with suppress(RuntimeError):  # A container's user may have no home.
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        yield [CacheFolder(caches / "fusenode" / "kernels", must_be_private=True)]
    temporary = partial(CacheFolder, must_be_private=True, is_temporary=True)
    parents = os.environ.get("TMPDIR"), *_TEMPORARY_PARENTS, os.environ.get("XDG_RUNTIME_DIR")
    for parent in filter(None, parents):
        # The name is random, so that nobody can take it first. Later runs find it by its prefix.
        # There can be several, if processes started at the same moment.
        with suppress(OSError):
            yield [temporary(path) for path in sorted(Path(parent).glob(f"{_TEMPORARY_PREFIX}*"))]
            fresh = temporary(Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX, dir=parent)))
            yield [fresh]
            fresh.path.rmdir()  # It was not chosen, so the disk is full.


def _open(folder: int, name: str, flags: int) -> int:
    return os.open(name, flags, 0o644, dir_fd=folder)
