"""Calling a part's code, which may be the user's own, live and offline alike."""

import logging
from collections.abc import Callable, Iterable, Iterator

from fusenode.core.errors import InputError
from fusenode.core.urls import without_secrets
from fusewire import Message, WireError
from fusewire.tally import Tally

log = logging.getLogger(__name__)

Method = Callable[..., Iterable[Message] | None]


class Caller:
    """One unusable input must not cost a worker what it has learned, so it is only rejected."""

    def __init__(self, on_rejection: Callable[[], object] = lambda: None) -> None:
        self._on_rejection, self.rejections = on_rejection, Tally()

    def outputs(self, method: Method, *arguments: object) -> Iterator[Message]:
        try:
            yield from messages_from(method, *arguments)
        except InputError as error:
            self._on_rejection()
            if self.rejections.is_news():
                log.warning("rejected input number %d: %s", self.rejections.count, error)


def messages_from(method: Method, *arguments: object) -> Iterator[Message]:
    result = method(*arguments)
    if not isinstance(result, Iterable | None):
        raise _wrong_result(method, result)
    for message in () if result is None else result:
        if not isinstance(message, Message):
            raise _wrong_result(method, message)
        yield message


def explain(error: Exception) -> str:
    """One line for the user. An error in code logs its traceback too."""
    if isinstance(error, InputError | WireError | OSError):
        return without_secrets(str(error))
    log.error("failed", exc_info=error)
    return without_secrets(repr(error))


def _wrong_result(method: Method, value: object) -> WireError:
    return WireError(
        f"{method.__qualname__} gave a bare {type(value).__name__}; "
        "yield messages, such as fusewire.Event(topic, data, stamp_ns), or return a list of them"
    )
