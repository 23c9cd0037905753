"""The `fusenode` command. Commands import what they need themselves, so `--help` is instant."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from fusenode.cli import (
    bridge,
    calibrate,
    devices,
    evaluate,
    fuse,
    inspect,
    keys,
    options,
    process,
    recognize,
    record,
    replay,
    run,
    top,
    train,
    view,
)
from fusenode.core.errors import InputError
from fusenode.core.logs import log_to_stderr
from fusenode.core.urls import hide_secrets_from_process_list, without_secrets
from fusenode.recognizers.objects import commands as objects
from fusenode.recognizers.speech import commands as speech

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.demo,
    run.run,
    devices.devices,
    devices.init,
    fuse.fuse,
    calibrate.calibrate,
    recognize.recognize,
    evaluate.evaluate,
    objects.hierarchy,
    record.record,
    replay.replay,
    process.process,
    inspect.topics,
    inspect.echo,
    top.top,
    view.view,
):
    app.command()(command)
app.command(context_settings=options.UNPARSED)(keys.keys)
app.add_typer(train.app, name="train")
app.add_typer(speech.app, name="speech")
app.add_typer(bridge.app, name="bridge")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("fusenode"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Fuse camera, thermal IR and microphone streams in real time. Try `fusenode demo`."""


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # its failures are told in our words
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # cleans up as it goes
    atexit.register(gc.freeze)  # or collecting all that was imported takes 0.2 s at the end
    log_to_stderr("fusenode")
    hide_secrets_from_process_list()
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"fusenode: {without_secrets(str(error))}")
    except ValueError as error:
        if isinstance(error, UnicodeEncodeError) and error.reason == "surrogates not allowed":
            sys.exit(f"fusenode: the name {without_secrets(error.object)} is not UTF-8; rename it")
        from fusewire import WireError  # not at the top, as it loads numpy

        if not isinstance(error, WireError):
            raise
        sys.exit(f"fusenode: {without_secrets(str(error))}")
