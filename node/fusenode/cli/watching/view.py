"""The command `fusenode view`."""

import contextlib
import time
from pathlib import Path
from typing import Annotated

from typer import Option

from fusenode.cli import options
from fusenode.core.errors import InputError

_WAKE_S = 0.25


def view(
    port: options.Port = None,
    listen: Annotated[
        str, Option(metavar="ADDRESS", help="Other than on loopback, browsers need the token.")
    ] = "127.0.0.1",
    clips: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="List the alarms in this folder, even without a node."),
    ] = None,
    endpoint: options.Endpoint = None,
    allow_user: options.AllowUser = None,
) -> None:
    """Show a running node on a web page, and as Prometheus metrics."""
    from fusenode.viewer.server import Viewer
    from fusewire import DEFAULT_ENDPOINT

    if clips and not clips.is_dir():
        raise InputError(f"{clips} is not a folder; give the folder of the launch file's [clips]")
    folder = str(clips.absolute()) if clips else None
    viewer = Viewer(
        endpoint or DEFAULT_ENDPOINT, port, listen, users=allow_user or (), clips=folder
    )
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(_WAKE_S)  # `signal.pause` would miss a signal that another thread receives
    viewer.finish()
