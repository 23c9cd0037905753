"""Every use that the cache makes of Numba's private names.

A new Numba may break any of these functions. They import what they need when they are called, so
that the caller can catch the failure and carry on without a cache.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numba


def are_as_expected() -> bool:
    """Returns whether this Numba has the private names that the cache needs."""
    try:
        from numba.core.compiler import CompileResult
        from numba.core.runtime import rtsys

        attach(numba.njit(lambda: None), load=None, save=None)
        return all(map(callable, (CompileResult._reduce, CompileResult._rebuild, rtsys.initialize)))
    except (ImportError, AttributeError):
        return False


def attach(dispatcher: Any, load: Any, save: Any) -> None:
    """Makes a dispatcher call `load(signature, context)` and `save(signature, result)`.

    Only these two methods of its empty cache are replaced, so any others remain Numba's own.
    """
    cache = dispatcher._cache
    if not (hasattr(cache, "load_overload") and hasattr(cache, "save_overload")):
        raise AttributeError("Numba's cache has other methods")
    cache.load_overload, cache.save_overload = load, save


def without_reference_counts() -> dict[str, bool]:
    """Returns the compiler option that speeds up a kernel that allocates no arrays.

    The option is private. If this Numba lacks it, the result is empty and the kernel is slower.
    """
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {"_nrt": False} if hasattr(CPUTargetOptions, "_nrt") else {}


def listening_for_compilation(on_compile: Callable[[], None]) -> Any:
    """Returns a context manager within which `on_compile` is called before each compilation."""
    from numba.core import event

    class CompilationListener(event.Listener):  # type: ignore[misc]
        def on_start(self, _event: object) -> None:
            on_compile()

        def on_end(self, _event: object) -> None:
            pass

    return event.install_listener("numba:compile", CompilationListener())


def processor_of(dispatcher: Any) -> str:
    """The architecture, model and features of the CPU that the code is compiled for."""
    return str(dispatcher.targetctx.codegen().magic_tuple())


def serialize(result: Any) -> bytes:
    """Returns a compiled function as bytes."""
    from numba.core.serialize import dumps

    if result.lifted or result.library.has_dynamic_globals:
        raise ValueError("the code holds addresses that are valid only in this process")
    return bytes(dumps(result._reduce()))


def deserialize(code: bytes, context: Any) -> Any:
    """Loads a compiled function from the bytes that `serialize` returned."""
    from numba.core.compiler import CompileResult
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    return CompileResult._rebuild(context, *pickle.loads(code))
