"""Calls a part's methods, which may be a user's code, in live and offline runs alike."""

import logging
from collections.abc import Callable, Iterable, Iterator

from fusenode.core.errors import InputError
from fusenode.core.urls import without_secrets
from fusewire import Message, WireError
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

Method = Callable[..., Iterable[Message] | None]


class Caller:
    """Calls a worker, and treats an InputError as the rejection of that one input.

    The worker is not restarted, so it keeps what it has learned. `on_rejection` is called each
    time, and `rejections` counts them.
    """

    def __init__(self, on_rejection: Callable[[], object] = lambda: None) -> None:
        self._on_rejection, self.rejections = on_rejection, LogThrottle()

    def outputs(self, method: Method, *arguments: object) -> Iterator[Message]:
        """Yields the messages of one call. Other errors are raised as by `messages_from`."""
        try:
            yield from messages_from(method, *arguments)
        except InputError as error:
            self._on_rejection()
            if self.rejections.should_log():
                log.warning("rejected input number %d: %s", self.rejections.count, error)


def messages_from(method: Method, *arguments: object) -> Iterator[Message]:
    """Yields the messages of one call. Raises WireError if it returns anything else."""
    result = method(*arguments)
    if not isinstance(result, Iterable | None):
        raise _wrong_result(method, result)
    for message in () if result is None else result:
        if not isinstance(message, Message):
            raise _wrong_result(method, message)
        yield message


def explain(error: Exception) -> str:
    """Returns one line about an error, without secrets. For a bug, it logs the traceback too."""
    if isinstance(error, InputError | WireError | OSError):
        return without_secrets(str(error))
    log.error("failed", exc_info=error)
    return without_secrets(repr(error))


def _wrong_result(method: Method, value: object) -> WireError:
    return WireError(
        f"{method.__qualname__} gave a bare {type(value).__name__}; "
        "yield messages, such as fusewire.Event(topic, data, stamp_ns), or return a list of them"
    )
