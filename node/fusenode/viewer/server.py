"""The viewer's web server. access.py decides who is admitted, and routes.py answers requests."""

import asyncio
import contextlib
import errno
import logging
import socket
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from fusenode.core.errors import InputError
from fusenode.core.parts import Worker
from fusenode.viewer.access import Access
from fusenode.viewer.alarm_list import AlarmList
from fusenode.viewer.record_button import RecordButton
from fusenode.viewer.routes import Routes
from fusewire import WireError
from fusewire.endpoint import Endpoint
from fusewire.gateway.local_users import LocalUsers

log = logging.getLogger(__name__)

DEFAULT_PORT = 7680
MAX_CONNECTIONS = 128
_MAX_BODY_BYTES = 1536  # enough for a zone with the most corners
_IDLE_TIMEOUT_S = 30  # a client that sends or reads nothing for this long is disconnected
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Viewer(Worker):
    """Serves the page on a thread of its own, from construction until `finish`.

    Without a `port` it uses the default one, or any free port if that is taken. `clips` is the
    folder of the alarms' clips.
    """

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
        clips: str | None = None,
    ) -> None:
        Endpoint.parse(endpoint)  # a malformed endpoint fails here, and not in every request
        self._note = note
        listen = listen.strip("[]")
        access = Access(listen, names, LocalUsers(users, group))
        listener = _listen(listen, port)
        self._record_button = RecordButton(endpoint)

        app = web.Application(
            middlewares=[access.check, _explain_errors], client_max_size=_MAX_BODY_BYTES
        )
        app.add_routes(Routes(endpoint, self._record_button, AlarmList(clips)).table())
        app.on_response_prepare.append(_add_security_headers)
        self._loop = asyncio.new_event_loop()
        # A request may block a thread while it waits for a picture, so each connection needs one.
        self._loop.set_default_executor(ThreadPoolExecutor(MAX_CONNECTIONS))
        self._serving = self._loop.create_task(_serve(app, listener))
        threading.Thread(target=self._loop.run_forever, name="viewer", daemon=True).start()

        host = f"[{listen}]" if ":" in listen else listen
        if listen in ("0.0.0.0", "::"):
            host = socket.gethostname()
        self.url = f"http://{host}:{listener.getsockname()[1]}/"
        token_hint = f"?token=TOKEN, from {access.token_file}" if access.token_file else ""
        log.info("open %s%s", self.url, token_hint)

    def status(self) -> dict[str, Any]:
        return {"url": self.url, "note": self._note}

    def finish(self) -> tuple[()]:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._record_button.stop()
        return ()


async def _serve(app: web.Application, listener: socket.socket) -> None:
    """Accepts the connections itself, because aiohttp has no limit on their number."""
    log.addFilter(_is_our_fault)
    runner = web.AppRunner(
        app, logger=log, access_log=None, keepalive_timeout=_IDLE_TIMEOUT_S, auto_decompress=False
    )
    await runner.setup()
    loop, server = asyncio.get_running_loop(), runner.server
    assert server is not None
    while True:
        with contextlib.suppress(OSError):  # the client has already gone
            connection, _ = await loop.sock_accept(listener)
            if len(server.connections) < MAX_CONNECTIONS:
                await loop.connect_accepted_socket(server, connection)
            else:
                connection.close()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keeps malformed requests and closed tabs out of the log, which they could fill."""
    error = record.exc_info and record.exc_info[1]
    return not isinstance(error, HttpProcessingError | ConnectionError)


@web.middleware
async def _explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answers a bad request, or a silent node, with one line that the page can show."""
    try:
        async with asyncio.timeout(_IDLE_TIMEOUT_S):
            await request.read()  # enforces the size limit on every route, and keeps the body
        return await handler(request)
    except (InputError, WireError) as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except TimeoutError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    address = host, DEFAULT_PORT if port is None else port
    try:
        listener = socket.create_server(address, family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        problem = {
            errno.EADDRINUSE: f"port {port} is taken; choose another with --port",
            errno.EACCES: f"no permission to use port {port}; choose one above 1023",
        }.get(error.errno or 0, f"this machine has no address {host}; 0.0.0.0 stands for all")
        raise InputError(problem) from None
    listener.setblocking(False)
    # Accepted connections inherit these options.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _IDLE_TIMEOUT_S * 1000)
    return listener
