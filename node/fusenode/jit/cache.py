"""Keeps compiled kernels on disk, one file for each signature.

Numba's own cache does not suit. It watches only a kernel's own file, so it runs old code after an
upgrade that changed a constant elsewhere. It ignores kernels in a read-only install. And before it
loads anything it sets up the whole compiler, SciPy's BLAS included, which takes half a second.
"""

import hashlib
import inspect
import logging
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba

from fusenode.jit import numba_internals
from fusenode.jit.folders import CacheFolder, folders_for
from fusenode.jit.sources import source_digest

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

_HEADER_BYTES = 32
_reported_failures: set[type[Exception]] = set()


def cached_njit(function: Function, **options: Any) -> Function:
    """Compiles a function on first use, like `numba.njit(cache=True)`, but with this cache.

    Args:
        function: The function. Those made by one factory must differ in `__qualname__`.
        **options: Options for `numba.njit`.
    """
    dispatcher = numba.njit(**options)(function)
    with _tolerating_cache_failure():
        cache = _KernelCache(function, options, numba_internals.processor_of(dispatcher))
        numba_internals.attach(dispatcher, cache.load, cache.save)
    return cast(Function, dispatcher)


@contextmanager
def _tolerating_cache_failure() -> Iterator[None]:
    """Logs one warning for each type of error, and carries on without the cache."""
    try:
        yield
    except Exception as error:  # a full disk, or whatever a change inside Numba raises
        if type(error) not in _reported_failures:
            _reported_failures.add(type(error))
            log.warning(
                "the kernel cache failed (%s), so the next start may compile again; check the "
                "free disk space, and that fusenode supports Numba %s",
                error,
                numba.__version__,
            )


class _KernelCache:
    """Saves and loads the code of one function.

    A file holds a header and then the code. The header is a hash of the sources, the compiler and
    the code itself, so a file that is stale or damaged is never run.
    """

    def __init__(self, function: Any, options: dict[str, Any], processor: str) -> None:
        self._source_folder = Path(inspect.getfile(function)).parent
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._variant = function.__code__.co_firstlineno, processor, sys.implementation.cache_tag
        # The sources are read now, since an upgrade may replace them before the first call.
        self._origin = source_digest(function), options, numba.__version__, llvmlite.__version__

    @_tolerating_cache_failure()
    def load(self, signature: Any, context: Any) -> Any:
        for folder in folders_for(self._source_folder).readable:
            try:
                content = folder.read(self._file_name(signature, folder))
            except OSError:
                continue
            header, code = content[:_HEADER_BYTES], content[_HEADER_BYTES:]
            if header == self._header(signature, code):
                return numba_internals.deserialize(code, context)
        return None

    @_tolerating_cache_failure()
    def save(self, signature: Any, result: Any) -> None:
        if folder := folders_for(self._source_folder).writable:
            code = numba_internals.serialize(result)
            folder.write(self._file_name(signature, folder), self._header(signature, code) + code)

    def _file_name(self, signature: Any, folder: CacheFolder) -> str:
        """Includes the install's path only in a shared folder, so an install can be moved."""
        install = "" if folder.path.parent == self._source_folder else str(self._source_folder)
        return f"{self._name}-{_hash(signature, self._variant, install).hex()[:16]}.nbc"

    def _header(self, signature: Any, code: bytes) -> bytes:
        return _hash(self._name, signature, self._variant, self._origin, zlib.crc32(code))


def _hash(*values: object) -> bytes:
    return hashlib.sha256(repr(values).encode()).digest()
