"""The command `fusenode view`."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from fusenode.cli import options


def view(
    port: options.Port = None,
    listen: Annotated[
        str, Option(metavar="ADDRESS", help="Other than on loopback, browsers need the token.")
    ] = "127.0.0.1",
    clips: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="List the alarms in this folder of clips. It needs no running node.",
        ),
    ] = None,
    endpoint: options.Endpoint = None,
    allow_user: options.AllowUser = None,
) -> None:
    """Show a running node on a web page, and as Prometheus metrics."""
    from fusenode.viewer.server import Viewer
    from fusewire import DEFAULT_ENDPOINT

    folder = str(clips.absolute()) if clips else None
    viewer = Viewer(
        endpoint or DEFAULT_ENDPOINT, port, listen, users=allow_user or (), clips=folder
    )
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            signal.pause()
    viewer.finish()
