"""The way kernels are compiled.

They do without NumPy's reductions (`.max()`, `cumsum`, `partition`): loading a kernel that has one
imports SciPy's linear algebra, which adds 0.2 s to every start.
"""

from fusenode.jit import Function, cached_njit


def kernel(function: Function) -> Function:
    return cached_njit(function, nogil=True)


def summing_kernel(function: Function) -> Function:
    """For finite values only. Its sums may be reordered, which lets them vectorise."""
    return cached_njit(function, nogil=True, fastmath=True)
