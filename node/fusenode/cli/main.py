"""The `fusenode` command. Commands import what they need themselves, so `--help` is instant."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fusenode.cli import bridge, calibrate, devices, fuse, keys, options, run
from fusenode.cli.recognition import evaluate, models, recognize, train
from fusenode.cli.recordings import export, process, record, replay
from fusenode.cli.watching import inspect, lessons, top, view
from fusenode.core.errors import InputError
from fusenode.core.logs import log_to_stderr
from fusenode.core.recognizers import BUILT_IN
from fusenode.core.urls import hide_secrets_from_process_list, without_secrets

# The options of these commands depend on the kind of recogniser that their arguments name.
_MODEL_COMMANDS: dict[str, Callable[[list[str]], Any]] = {
    "train": train.command_for,
    "recognize": partial(models.command_for, recognize.recognize, "load"),
    "evaluate": partial(models.command_for, evaluate.evaluate, "evaluate"),
}


class _Commands(TyperGroup):
    """Its methods take Any, since Typer's context and error classes are private."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if command_for := _MODEL_COMMANDS.get(args[0]):
            return args[0], command_for(args[1:]), args[1:]
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # A usage error quotes the argument, which may be a URL with a password.
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = without_secrets(message)
            raise


app = typer.Typer(
    cls=_Commands,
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
    record.record,
    replay.replay,
    process.process,
    export.export,
    inspect.topics,
    inspect.echo,
    top.top,
    view.view,
):
    app.command()(command)
app.command(context_settings=options.UNPARSED)(keys.keys)
app.command("recognize")(models.with_options(recognize.recognize, "load", models.BUILT_IN_KINDS))
app.command("evaluate")(models.with_options(evaluate.evaluate, "evaluate", models.BUILT_IN_KINDS))
app.add_typer(train.group_of(BUILT_IN), name="train")
for kind in models.BUILT_IN_KINDS:
    kind.add_commands(app)
app.add_typer(lessons.app, name="lessons")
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
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # fusenode reports its failures
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # runs the cleanup
    atexit.register(gc.freeze)  # skips a garbage collection of 0.2 s at exit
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
