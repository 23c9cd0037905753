"""Decorators that compile the speech kernels with Numba.

Kernels should avoid NumPy's reductions (`.max()`, `cumsum`, `partition`). Loading a kernel that
uses one imports SciPy's linear algebra, which adds 0.2 s to every start.
"""

from fusenode.jit import Function, cached_njit


def kernel(function: Function) -> Function:
    return cached_njit(function, nogil=True)


def summing_kernel(function: Function) -> Function:
    """Lets the compiler reorder and vectorise sums. All values must be finite."""
    return cached_njit(function, nogil=True, fastmath=True)
