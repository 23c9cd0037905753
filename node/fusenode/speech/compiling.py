"""The way kernels are compiled.

They do without NumPy's reductions (`.max()`, `cumsum`, `partition`): loading a kernel that has one
imports SciPy's linear algebra, which adds 0.2 s to every start.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from fusenode.kernel_cache import cached_njit

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    return cast(_Function, cached_njit(function, nogil=True))


def summing_kernel(function: _Function) -> _Function:
    """For finite values only. Its sums may be reordered, which lets them vectorise."""
    return cast(_Function, cached_njit(function, nogil=True, fastmath=True))
