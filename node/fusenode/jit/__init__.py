"""Compiles kernels with Numba, and keeps their machine code between runs."""

from fusenode.jit.cache import Function, cached_njit
from fusenode.jit.notices import announce_compilation, before_compiling

__all__ = ["Function", "announce_compilation", "before_compiling", "cached_njit"]
