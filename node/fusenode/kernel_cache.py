"""Numba's cache on disk, without two of its faults.

It watches only a kernel's own file, though the kernel takes in functions and constants of other
files: after an upgrade that changed only those, it would run the old code. And before it loads
anything it sets up the whole compiler, SciPy's BLAS included, which takes half a second.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


def cached_njit(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit(cache=True)`, compiled again when any module in the function's folder changes."""
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled._cache = _FolderCache(function)
    return compiled


class _FolderCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        sources = _digest(Path(inspect.getfile(function)).parent)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Without Numba's hash of the closure, which is new in each process. Names must differ."""
        return signature, codegen.magic_tuple()


@cache
def _digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("[!.]*.py"))))).digest()
