"""Compiles kernels with Numba, and keeps their machine code between runs.

A kernel is a compiled function. This is the only package that imports Numba or LLVM.

Every method uses the cache:

- `cache` compiles a function, and saves and loads its code.
- `sources` detects saved code that is out of date, and `folders` chooses where it is saved.
- `notices` tells the user when a start is slow because of compiling.
- `numba_internals` holds the private names that these use. If they change, kernels still run.

Only image fusion uses explicit SIMD, so a change in Numba's code generation affects it alone:

- `lanes` defines the vector types and their arithmetic, and `lane_access` their loads and stores.
- `planes` allocates the padded arrays that those need.
- `kernels` declares kernels with fixed signatures, and runs them on several threads.
"""

from fusenode.jit.cache import Function, cached_njit
from fusenode.jit.notices import announce_compilation, before_compiling
from fusenode.jit.numba_internals import without_reference_counts

__all__ = [
    "Function",
    "announce_compilation",
    "before_compiling",
    "cached_njit",
    "without_reference_counts",
]
