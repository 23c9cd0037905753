"""`fusenode bridge`. fusewire reads the options of the bridges that it also runs by itself."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated

import typer

from fusenode.cli import options

app = typer.Typer(
    help="Connect a running node to ROS 2, Foxglove or an RTSP server.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def ros2(context: typer.Context) -> None:
    """Publish a node's topics in ROS 2, and feed it from ROS 2."""
    _hand_over(context)


def foxglove(context: typer.Context) -> None:
    """Serve a node's topics to Foxglove."""
    _hand_over(context)


def _hand_over(context: typer.Context) -> None:
    from fusewire.cli.bridge import run

    run("fusenode", ["bridge", str(context.info_name), *context.args])


for command in (ros2, foxglove):
    app.command(context_settings=options.UNPARSED)(command)


@app.command()
def rtsp(
    url: Annotated[
        str,
        typer.Argument(envvar="FUSENODE_RTSP_URL", help="Such as rtsp://127.0.0.1:8554/fused."),
    ],
    topic: Annotated[str, typer.Option(metavar="NAME", help="The pictures.")] = "fused/image",
    max_kbit_s: Annotated[
        int, typer.Option(min=50, max=200_000, metavar="N", help="The top bit rate, at 30 Hz.")
    ] = 4000,
    endpoint: options.Endpoint = None,
) -> None:
    """Push the fused picture as H.264 to an RTSP server, such as a video recorder's."""
    from fusenode.core.secrets import Secrets
    from fusenode.media.rtsp_output import serve
    from fusewire.endpoint import default_endpoint

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        serve(Secrets(Path()).fill_in(url), topic, endpoint or default_endpoint(), max_kbit_s)
