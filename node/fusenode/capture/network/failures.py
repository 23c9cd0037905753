"""The ways in which a network stream fails, which decide when it is tried again."""

import itertools
from collections.abc import Iterator

from fusenode.core.errors import InputError

_LOGIN_WAITS_S = (5.0, 60.0, 600.0)


class Down(InputError):
    """The stream cannot be read now, but may be later."""


class Failed(Down):
    """The server has answered with some error."""


class Refused(InputError):
    """The server has answered, and said no."""


class Missing(Refused):
    """The server has nothing at that path."""


class BadLogin(Refused):
    """The server does not take the user name and password."""


def login_waits_s() -> Iterator[float]:
    """Cameras lock an account after a few bad logins, but may refuse a good one as they start."""
    return itertools.chain(_LOGIN_WAITS_S, itertools.repeat(_LOGIN_WAITS_S[-1]))
