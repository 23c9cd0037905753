"""`fusenode lessons`: lists and changes what a running node was taught."""

import json
import secrets
import time
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from fusenode.cli import options
from fusenode.core.errors import InputError

_SILENCE_S = 5.0
_ANSWER_S = 120.0  # the other lessons are learned again after each change

Label = Annotated[str, Argument(help="The label that the object was taught with.")]
Recognizer = Annotated[
    str | None, Option(metavar="NAME", help="The object recogniser, if the node has several.")
]

app = Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _lessons(context: Context, endpoint: options.Endpoint = None) -> None:
    """List, cancel, rename or remove the objects that were taught to a running node."""
    context.obj = endpoint
    if not context.invoked_subcommand:
        list_lessons(context)


@app.command("list")
def list_lessons(context: Context, endpoint: options.Endpoint = None) -> None:
    """List the lessons. This is the default."""
    from fusenode.cli.tables import show, table

    rows = []
    for name, status in next(_statuses(_address(context, endpoint))).items():
        for each in status["lessons"]:
            taught = time.strftime("%Y-%m-%d %H:%M", time.localtime(each["stamp_ns"] / 1e9))
            rows.append((name, each["label"], each["views"], taught))
        if running := status["lesson"]:
            rows.append((name, running["label"], None, f"now, {running['progress']:.0%} done"))
    show(table(("PART", "LABEL", "VIEWS", "TAUGHT"), rows))


@app.command()
def cancel(
    context: Context, recognizer: Recognizer = None, endpoint: options.Endpoint = None
) -> None:
    """Stop the running lesson, and keep nothing of it."""
    _ask(_address(context, endpoint), recognizer, action="cancel")


@app.command()
def rename(
    context: Context,
    label: Label,
    to: Annotated[str, Argument(help="Its new label.")],
    recognizer: Recognizer = None,
    endpoint: options.Endpoint = None,
) -> None:
    """Give a taught object another label."""
    _ask(_address(context, endpoint), recognizer, action="rename", label=label, to=to)


@app.command()
def remove(
    context: Context, label: Label, recognizer: Recognizer = None, endpoint: options.Endpoint = None
) -> None:
    """Forget a taught object, and delete its pictures from the node's state."""
    _ask(_address(context, endpoint), recognizer, action="remove", label=label)


def _address(context: Context, endpoint: str | None) -> str:
    """--endpoint may come before or after the subcommand."""
    import fusewire

    return str(endpoint or context.obj or fusewire.DEFAULT_ENDPOINT)


def _statuses(endpoint: str) -> Iterator[dict[str, Any]]:
    """Yields the status of each recogniser that takes lessons, from each health report."""
    import fusewire

    with fusewire.Subscriber(fusewire.topics.HEALTH, endpoint=endpoint) as reports:
        while True:
            parts = reports.receive(_SILENCE_S).data["parts"]
            statuses = {name: part.get("status") or {} for name, part in parts.items()}
            if not (found := {name: each for name, each in statuses.items() if "lessons" in each}):
                raise InputError(
                    "the node has no running recogniser that takes lessons; "
                    "wait until it has started, or run it with --objects-from camera"
                )
            yield found


def _ask(endpoint: str, recognizer: str | None, **request: str) -> None:
    from fusenode.viewer.actions import send_event

    statuses = _statuses(endpoint)
    names = list(next(statuses))
    name = recognizer or (names[0] if len(names) == 1 else "")
    if name not in names:
        raise InputError(f"choose a --recognizer from {', '.join(names)}")
    body = {**request, "id": secrets.randbits(31)}
    unread = f"{name} is restarting; try again"
    send_event(endpoint, f"{name}/lesson", json.dumps(body).encode(), tuple(body), unread)
    deadline_s = time.monotonic() + _ANSWER_S
    while time.monotonic() < deadline_s:
        status = next(statuses).get(name, {})
        if (answer := status.get("answer")) and answer["id"] == body["id"]:
            if answer["refusal"]:
                raise InputError(answer["refusal"])
            print(status["teaching"])
            return
    raise InputError(f"{name} has not answered; see its state with `fusenode top`")
