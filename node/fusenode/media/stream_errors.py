"""The ways in which a network stream fails, and how long to wait before the next attempt."""

import itertools
from collections.abc import Iterator

from fusenode.core.errors import InputError

_LOGIN_WAITS_S = (5.0, 60.0, 600.0)
_REFUSED_WAIT_S = 3.0


class StreamDown(InputError):
    """The stream cannot be used now, but may come back."""


class ServerError(StreamDown):
    """The server answered, but with an error that has no class of its own here."""


class StreamRefused(InputError):
    """The request is wrong, so the user probably has to correct it."""


class StreamNotFound(StreamRefused):
    """The server has no stream at that path."""


class BadLogin(StreamRefused):
    """The server does not accept the user name and password."""


def login_waits_s() -> Iterator[float]:
    """Returns the waits after successive bad logins, which grow to ten minutes.

    Cameras lock an account after a few bad logins, but may refuse a good one while they start.
    """
    return itertools.chain(_LOGIN_WAITS_S, itertools.repeat(_LOGIN_WAITS_S[-1]))


class RetrySchedule:
    """Chooses the wait after each failure. Make a new one once the stream works again.

    Args:
        usual_s: The wait when the stream is down or its path does not exist yet.
    """

    def __init__(self, usual_s: float) -> None:
        self._usual_s, self._login_waits_s = usual_s, login_waits_s()

    def next_wait_s(self, error: InputError) -> float:
        """Returns how many seconds to wait after an attempt that failed with `error`."""
        if isinstance(error, BadLogin):
            return next(self._login_waits_s)
        return _REFUSED_WAIT_S if type(error) is StreamRefused else self._usual_s
