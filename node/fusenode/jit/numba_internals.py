"""Every use that the cache makes of Numba's private names.

A new Numba may break any of these functions. They import what they need when they are called, so
that the caller can catch the failure and carry on without a cache.
"""

import pickle
from typing import Any

import numba


def are_as_expected() -> bool:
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


def processor_of(dispatcher: Any) -> str:
    """The architecture, model and features of the CPU that the code is compiled for."""
    return str(dispatcher.targetctx.codegen().magic_tuple())


def serialize(result: Any) -> bytes:
    from numba.core.serialize import dumps

    if result.lifted or result.library.has_dynamic_globals:
        raise ValueError("the code holds addresses that are valid only in this process")
    return bytes(dumps(result._reduce()))


def deserialize(code: bytes, context: Any) -> Any:
    from numba.core.compiler import CompileResult
    from numba.core.runtime import rtsys

    rtsys.initialize(context)
    return CompileResult._rebuild(context, *pickle.loads(code))
