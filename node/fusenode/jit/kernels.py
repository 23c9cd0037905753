"""Declares kernels with fixed signatures, and runs them on several threads.

All signatures are compiled before the first frame, so no input can cause a pause in mid-stream.
These kernels must not allocate arrays.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numba

from fusenode.jit import Function, before_compiling, cached_njit, without_reference_counts
from fusenode.jit.planes import SENSOR_FLAGS

Signature = tuple[Any, ...]

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_OPTIONS |= without_reference_counts()
_MIN_SHARED_PIXELS = 20_000  # Below this, waking a thread costs more than it saves.
_IDLE_SPINS = "4000"  # Idle threads sleep after about 0.1 ms. OpenMP's default is 75 times that.

_signatures: dict[Any, list[Signature]] = {}
_banded_signatures: dict[Any, list[Signature]] = {}


def inlined(function: Function) -> Function:
    """Declares a helper that is compiled into the kernels that call it."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def kernel(*signatures: Signature) -> Callable[[Function], Function]:
    """Declares a kernel for these argument types. Call `load_kernels` before using it."""

    def register(function: Function) -> Function:
        compiled = cached_njit(function, **_OPTIONS)
        _signatures[compiled] = list(signatures)
        return compiled

    return register


def banded_kernel(*signatures: Signature) -> Callable[[Function], Function]:
    """Declares a kernel for `Bands.run`, which takes `band`, `bands`, and then these types.

    Only the first of them may be a tuple, such as SENSOR_FLAGS.
    """

    def register(function: Function) -> Function:
        compiled = kernel(*((numba.intp, numba.intp, *rest) for rest in signatures))(function)
        _banded_signatures[compiled] = list(signatures)
        return compiled

    return register


@inlined
def rows_of_band(band: int, bands: int, rows: int) -> range:
    """Returns the rows that belong to one of `bands` equal horizontal bands."""
    return range(rows * band // bands, rows * (band + 1) // bands)


def load_kernels(
    threads: int, on_compile: Callable[[], object] | None = None, sensors: int = 2
) -> None:
    """Loads every kernel from the cache; `on_compile` is called first if any must be compiled.

    Kernels that take SENSOR_FLAGS are loaded for this number of `sensors`.
    """
    flags = numba.types.UniTuple(SENSOR_FLAGS.dtype, sensors)

    def resized(signatures: list[Signature]) -> list[Signature]:
        return [tuple(flags if kind is SENSOR_FLAGS else kind for kind in s) for s in signatures]

    with before_compiling(on_compile):
        for compiled, signatures in _signatures.items():
            _load(compiled, resized(signatures))
        if threads > 1:
            os.environ.setdefault("GOMP_SPINCOUNT", _IDLE_SPINS)
            for banded, signatures in _banded_signatures.items():
                packed = [(numba.intp, s[0], numba.types.Tuple(s[1:])) for s in resized(signatures)]
                _load(_parallel(banded), packed)


class Bands:
    """Splits a picture into horizontal bands, and runs a kernel on each in its own thread."""

    def __init__(self, threads: int) -> None:
        self.count = min(threads, numba.config.NUMBA_NUM_THREADS)

    def run(self, banded: Callable[..., None], pixels: int, *arguments: Any) -> None:
        if self.count > 1 and pixels >= _MIN_SHARED_PIXELS:
            _parallel(banded)(self.count, arguments[0], arguments[1:])
        else:
            banded(0, 1, *arguments)


@cache
def _parallel(banded: Callable[..., None]) -> Any:
    # A parallel loop cannot take a tuple within a tuple, so the first argument is passed by itself.
    def all_bands(bands: int, first: Any, others: Any) -> None:
        for band in numba.prange(bands):
            banded(numba.intp(band), bands, first, *others)

    all_bands.__qualname__ = f"{banded.__name__}_all_bands"  # This names its cache files.
    return cached_njit(all_bands, parallel=True, **_OPTIONS)


def _load(compiled: Any, signatures: list[Signature]) -> None:
    for signature in signatures:
        if signature not in compiled.overloads:
            compiled.disable_compile(False)
            compiled.compile(signature)
            compiled.disable_compile()
