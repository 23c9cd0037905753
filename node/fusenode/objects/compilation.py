"""The Numba options and typed casts that this package's kernels share."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fusenode.jit import Function, cached_njit, without_reference_counts

f32 = cast(Callable[[Any], float], np.float32)  # keeps the arithmetic in single precision
u32 = cast(Callable[[Any], int], np.uint32)  # an unsigned index needs no check for negative values
i32 = cast(Callable[[Any], int], np.int32)


def kernel(function: Function) -> Function:
    """Compiles without reference counting, so a kernel cannot allocate: its caller must."""
    options = {"nogil": True, "fastmath": True, "error_model": "numpy"}
    return cached_njit(function, **options, **without_reference_counts(), forceinline=True)
