"""Tells the user why the first start is slow."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from fusenode.jit import numba_internals
from fusenode.jit.folders import folders_for

log = logging.getLogger(__name__)


def announce_compilation(method: str) -> AbstractContextManager[None]:
    """Logs one line if Numba compiles anything within the block."""
    notice = "compiling the %s kernels for this CPU; %s"
    return before_compiling(lambda: log.info(notice, method, _how_often()))


def _how_often() -> str:
    remedy = "set NUMBA_CACHE_DIR to a writable folder that lasts"
    folder = folders_for(Path(__file__).parent).writable
    if not numba_internals.are_as_expected():
        return "this happens at every start with this version of Numba; install an older one"
    if folder is None:
        return f"no folder is writable, so this happens at every start; {remedy}"
    if folder.is_temporary:
        return f"this happens again whenever {folder.path.parent} is emptied; {remedy}"
    return "this happens only once"


@contextmanager
def before_compiling(callback: Callable[[], object] | None) -> Iterator[None]:
    """Calls `callback` once, just before Numba first compiles anything within the block."""
    pending = [callback] if callback else []

    def on_compile() -> None:
        if pending:
            pending.pop()()

    with ExitStack() as stack:
        # If a new Numba has changed its events, only the notice is lost.
        with suppress(ImportError, AttributeError, TypeError, ValueError):
            stack.enter_context(numba_internals.listening_for_compilation(on_compile))
        yield
