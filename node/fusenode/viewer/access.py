"""Who may use the viewer."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Collection
from email.message import Message as Headers
from http import HTTPStatus
from pathlib import Path

from fusenode.core.errors import InputError
from fusewire import keys
from fusewire.endpoint import is_loopback
from fusewire.gateway.local_users import LocalUsers

_COOKIE = "fusenode-token"
_YEAR_S = 365 * 86_400
_MIN_TOKEN_LENGTH = 16


class Access:
    """It admits only the viewer's own page, and only for local `users` or holders of the token.

    There is a token when other machines can reach the viewer, directly or through a proxy.
    """

    def __init__(self, listen: str, names: Collection[str], users: LocalUsers) -> None:
        self._users = users
        self.token_file = (
            None if is_loopback(listen) and not names else keys.folder() / "viewer-token"
        )
        self._token = _read_token(self.token_file) if self.token_file else ""
        own = socket.gethostname().partition(".")[0]
        self._names = {
            "localhost",
            *map(str.lower, [*names, own, f"{own}.local"] if self._token else ()),
        }

    def user_refusal(self, connection: socket.socket) -> str | None:
        return None if self._token else self._users.refusal(connection)

    def refusal(self, headers: Headers, method: str, given: str) -> tuple[HTTPStatus, str] | None:
        """`given` is the token in the request's address, if any."""
        host = headers.get("Host", "")
        name = re.sub(r":\d+$", "", host).strip("[]").lower()
        # Another site's page could otherwise watch, by pointing its own name at this machine.
        if not (name in self._names or (_is_address(name) if self._token else is_loopback(name))):
            return (
                HTTPStatus.FORBIDDEN,
                "Use this machine's address, or add the name to [viewer] names",
            )
        # Any site's page can send requests here, but the browser then names it as the origin.
        origin = headers.get("Origin")
        if (origin or method != "GET") and origin not in (f"http://{host}", f"https://{host}"):
            return HTTPStatus.FORBIDDEN, "Use the viewer's own page"
        shown = [
            given,
            headers.get("Authorization", "").removeprefix("Bearer "),
            *re.findall(rf"{_COOKIE}=([\w-]+)", headers.get("Cookie", "")),
        ]
        if self._token and not any(
            secrets.compare_digest(t.encode(), self._token.encode()) for t in shown
        ):
            return HTTPStatus.UNAUTHORIZED, "Add ?token= and the viewer's token to the address"
        return None

    @property
    def cookie(self) -> str:
        return f"{_COOKIE}={self._token}; Max-Age={_YEAR_S}; HttpOnly; SameSite=Lax"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _read_token(file: Path) -> str:
    """Makes one if there is none."""
    if not file.exists():
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_text(f"{secrets.token_urlsafe(24)}\n")
    token = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch(rf"[\w-]{{{_MIN_TOKEN_LENGTH},}}", token, re.ASCII):
        raise InputError(
            f"{file} must hold {_MIN_TOKEN_LENGTH} or more letters and digits; "
            "delete it to get a new token"
        )
    return token
