"""Numba's cache on disk, without three of its faults.

It watches only a kernel's own file, though the kernel takes in functions and constants of other
files: after an upgrade that changed only those, it would run the old code. It writes its index
before the code, so a second process or a crash can pair a new index with old code. And before it
loads anything it sets up the whole compiler, SciPy's BLAS included, which takes half a second.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


def cached_njit(function: Function, **options: Any) -> Function:
    """`numba.njit(cache=True)`, compiled again when any module in the function's folder changes."""
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _FolderCache(function)
    return cast(Function, compiled)


class _FolderCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _digest(Path(inspect.getfile(function)).parent)
        self._cache_file = _LabelledFile(self.cache_path, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Without Numba's hash of the closure, which is new in each process. Names must differ."""
        return signature, codegen.magic_tuple()


class _LabelledFile(IndexDataCacheFile):  # type: ignore[misc]
    """The code itself says what it was compiled from."""

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # On a full disk, the kernel still runs.
            super().save(key, (self._label(key), data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        return found[1] if found and found[0] == self._label(key) else None

    def _label(self, key: Any) -> Any:
        return numba.__version__, self._source_stamp, key


@cache
def _digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("[!.]*.py"))))).digest()
