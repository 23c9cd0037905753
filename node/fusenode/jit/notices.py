"""Tells the user why the first start is slow."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from numba.core import event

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
    """Calls back once, if Numba compiles anything within the block."""
    with event.install_listener("numba:compile", _FirstCompilation(callback)):
        yield


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    def __init__(self, callback: Callable[[], object] | None) -> None:
        self._callback = callback

    def on_start(self, _event: object) -> None:
        callback, self._callback = self._callback, None
        if callback:
            callback()

    def on_end(self, _event: object) -> None:
        pass
