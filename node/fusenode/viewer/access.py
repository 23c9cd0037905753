"""Decides who may use the viewer."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Collection
from pathlib import Path
from weakref import WeakSet

from aiohttp import web
from aiohttp.typedefs import Handler

from fusenode.core.errors import InputError
from fusewire import keys
from fusewire.endpoint import is_loopback
from fusewire.gateway.local_users import LocalUsers

_COOKIE = "fusenode-token"
_YEAR_S = 365 * 86_400
_MIN_TOKEN_LENGTH = 16


class Access:
    """Refuses requests from other sites' pages, and from anybody who is not allowed in.

    If other machines can reach the viewer, directly or through a proxy, a request needs the token.
    Otherwise its connection must belong to one of the local `users`.
    """

    def __init__(self, listen: str, names: Collection[str], users: LocalUsers) -> None:
        self._users = users
        self._admitted: WeakSet[object] = WeakSet()  # connections, as the user's look-up is slow
        self.token_file = (
            None if is_loopback(listen) and not names else keys.folder() / "viewer-token"
        )
        self._token = _read_token(self.token_file) if self.token_file else ""
        own = socket.gethostname().partition(".")[0]
        self._names = {
            "localhost",
            *map(str.lower, [*names, own, f"{own}.local"] if self._token else ()),
        }

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Passes an admitted request to its handler, and answers any other with the reason."""
        try:
            self._check_host_and_origin(request)
            (self._check_token if self._token else self._check_local_user)(request)
        except web.HTTPException as refusal:
            refusal.force_close()
            raise
        if request.path == "/" and "token" in request.query:
            # Move the token from the address bar into a cookie.
            cookie = f"{_COOKIE}={self._token}; Max-Age={_YEAR_S}; HttpOnly; SameSite=Lax"
            raise web.HTTPSeeOther("./", headers={"Set-Cookie": cookie})
        return await handler(request)

    def _check_host_and_origin(self, request: web.Request) -> None:
        host = request.headers.get("Host", "")
        name = re.sub(r":\d+$", "", host).strip("[]").lower()
        # This stops DNS rebinding, in which another site points its own name at this machine.
        if not (name in self._names or (_is_address(name) if self._token else is_loopback(name))):
            raise web.HTTPForbidden(
                text="Use this machine's address, or add the name to [viewer] names"
            )
        # Any site's page can send requests here, but the browser then names it as the origin.
        origin, own_origins = request.headers.get("Origin"), (f"http://{host}", f"https://{host}")
        if (origin or request.method != "GET") and origin not in own_origins:
            raise web.HTTPForbidden(text="Use the viewer's own page")

    def _check_token(self, request: web.Request) -> None:
        given = [
            request.query.get("token", ""),
            request.headers.get("Authorization", "").removeprefix("Bearer "),
            *re.findall(rf"{_COOKIE}=([\w-]+)", request.headers.get("Cookie", "")),
        ]
        if not any(each.isascii() and secrets.compare_digest(each, self._token) for each in given):
            raise web.HTTPUnauthorized(text="Add ?token= and the viewer's token to the address")

    def _check_local_user(self, request: web.Request) -> None:
        if (connection := request.transport) is None:
            raise web.HTTPForbidden(text="The connection has closed")
        if connection not in self._admitted:
            if reason := self._users.refusal(connection.get_extra_info("socket")):
                raise web.HTTPForbidden(text=reason)
            self._admitted.add(connection)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _read_token(file: Path) -> str:
    """Reads the token, after creating it if the file does not exist."""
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
