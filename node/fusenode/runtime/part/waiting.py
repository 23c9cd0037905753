"""Retries opening a source within one process, which costs less than a process for each try."""

import math
import time
from collections.abc import Callable

from fusenode.core.errors import InputError
from fusenode.core.parts import Part
from fusenode.media.stream_errors import BadLogin, login_waits_s

_RETRY_S = 0.5
_RETRIES = 60  # then a new process tries, in case a driver has got stuck in this one


def make_when_possible(make: Callable[[], Part], on_wait: Callable[[Exception], object]) -> Part:
    """`on_wait` is called twice a second, so the supervisor knows that the process is alive."""
    retries, waits_s = 0, login_waits_s()
    while True:
        try:
            return make()
        except (InputError, OSError) as error:
            if isinstance(error, BadLogin):  # a new process would forget how long to wait
                wait_s = next(waits_s)
            elif retries < _RETRIES:
                wait_s, retries = _RETRY_S, retries + 1
            else:
                raise
            for _ in range(math.ceil(wait_s / _RETRY_S)):
                on_wait(error)
                time.sleep(_RETRY_S)
