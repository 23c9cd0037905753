"""The viewer's web server. access.py says whom it answers."""

import contextlib
import errno
import logging
import socket
import sys
import threading
from collections.abc import Callable, Collection
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from fusenode.core.errors import InputError
from fusenode.core.parts import Worker
from fusenode.viewer.access import Access
from fusenode.viewer.actions import MAX_BYTES
from fusenode.viewer.routes import Reply, Routes
from fusewire import WireError
from fusewire.endpoint import Endpoint
from fusewire.gateway.local_users import LocalUsers

log = logging.getLogger(__name__)

DEFAULT_PORT = 7680
_MAX_CONNECTIONS = 128
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Viewer(Worker):
    """Serves from the moment that it is made. With no `port`, a taken default is no obstacle."""

    background = True

    def __init__(
        self,
        endpoint: str,
        port: int | None = None,
        listen: str = "127.0.0.1",
        names: Collection[str] = (),
        note: str = "",
        users: Collection[str] = (),
        group: str | None = None,
    ) -> None:
        Endpoint.parse(endpoint)  # a malformed endpoint fails here, and not in every request
        self._note = note
        listen = listen.strip("[]")
        access = Access(listen, names, LocalUsers(users, group))
        server = _listen(listen, port)
        self._routes = server.routes = Routes(endpoint)
        server.access = access
        host = f"[{listen}]" if ":" in listen else listen
        if listen in ("0.0.0.0", "::"):
            host = socket.gethostname()
        self.url = f"http://{host}:{server.server_address[1]}/"
        threading.Thread(target=server.serve_forever, name="viewer", daemon=True).start()
        token_hint = f"?token=TOKEN, from {access.token_file}" if access.token_file else ""
        log.info("open %s%s", self.url, token_hint)

    def status(self) -> dict[str, Any]:
        return {"url": self.url, "note": self._note}

    def finish(self) -> tuple[()]:
        self._routes.record_button.stop()
        return ()


class _Server(ThreadingHTTPServer):
    routes: Routes
    access: Access
    request_queue_size = 64

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return threading.active_count() < _MAX_CONNECTIONS  # each one has a thread

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def setup(self) -> None:
        super().setup()
        self._user_refusal = self.server.access.user_refusal(self.connection)

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        fields = dict(parse_qsl(query))
        if not self._is_admitted(fields.get("token", "")):
            return
        if path == "/" and "token" in fields:  # it moves into a cookie, and out of sight
            moved = {"Location": "./", "Set-Cookie": self.server.access.cookie}
            self._answer(lambda: Reply(b"", moved, HTTPStatus.SEE_OTHER))
        else:
            self._answer(lambda: self.server.routes.get(path[1:], fields))

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not self._is_admitted():
            return
        if length.isdecimal() and len(length) < 9 and int(length) <= MAX_BYTES:
            self._answer(
                lambda: self.server.routes.post(self.path[1:], self.rfile.read(int(length)))
            )
        else:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _is_admitted(self, token: str = "") -> bool:
        if self._user_refusal:
            self.send_error(HTTPStatus.FORBIDDEN, explain=self._user_refusal)
            return False
        if refusal := self.server.access.refusal(self.headers, self.command, token):
            self.send_error(*refusal)
        return refusal is None

    def _answer(self, route: Callable[[], Reply]) -> None:
        try:
            body, headers, status = route()
        except (InputError, WireError, TimeoutError) as error:
            body, headers = str(error).encode(), {"Content-Type": "text/plain; charset=utf-8"}
            is_silent = isinstance(error, TimeoutError)
            status = HTTPStatus.SERVICE_UNAVAILABLE if is_silent else HTTPStatus.BAD_REQUEST
        self.send_response(status)
        for name, value in {**_HEADERS, **headers}.items():
            self.send_header(name, value)
        if isinstance(body, bytes):
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        else:
            self.send_header("Connection", "close")
            self.end_headers()
            with contextlib.closing(body):
                self.wfile.writelines(body)


def _listen(host: str, port: int | None) -> _Server:
    try:
        return _Server(host, DEFAULT_PORT if port is None else port)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        problem = {
            errno.EADDRINUSE: f"port {port} is taken; choose another with --port",
            errno.EACCES: f"no permission to use port {port}; choose one above 1023",
        }.get(error.errno or 0, f"this machine has no address {host}; 0.0.0.0 stands for all")
        raise InputError(problem) from None
