"""The command `fusenode view`."""

import contextlib
import signal
from typing import Annotated

from typer import Option

from fusenode.cli import options


def view(
    port: options.Port = None,
    listen: Annotated[
        str, Option(metavar="ADDRESS", help="Other than on loopback, browsers need the token.")
    ] = "127.0.0.1",
    endpoint: options.Endpoint = None,
    allow_user: options.AllowUser = None,
) -> None:
    """Show a running node on a web page, and as Prometheus metrics."""
    from fusenode.viewer.server import Viewer
    from fusewire import DEFAULT_ENDPOINT

    viewer = Viewer(endpoint or DEFAULT_ENDPOINT, port, listen, users=allow_user or ())
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            signal.pause()
    viewer.finish()
