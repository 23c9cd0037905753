"""The commands `fusenode topics` and `fusenode echo`, which show what a node publishes."""

import itertools
import json
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fusenode.cli import options
from fusenode.core.errors import InputError

if TYPE_CHECKING:
    from fusewire import Message, Subscriber


_HEALTH_WAIT_S = 2.0
_START_WAIT_S = 5.0  # a node that was started just before has its topics by then


def topics(endpoint: options.Endpoint = None) -> None:
    """List a running node's topics, with their rates."""
    import fusewire
    from fusenode.cli.tables import show, table

    endpoint = endpoint or fusewire.DEFAULT_ENDPOINT
    directory = fusewire.read_directory(endpoint)
    with fusewire.Subscriber(fusewire.topics.HEALTH, endpoint=endpoint) as reports:
        latest = [*reports.receive_all(_HEALTH_WAIT_S)][-1:]
    published = {
        topic: (name, stats)
        for report in latest
        for name, part in report.data["parts"].items()
        for topic, stats in part["topics"].items()
    }
    rows = []
    for topic, listing in sorted(directory.topics.items()):
        name, stats = published.get(topic, (None, {}))
        rate_hz = "ended" if listing.ended else stats.get("rate_hz")
        rows.append((topic, listing.kind, name, rate_hz, stats.get("count"), listing.subscribers))
    show(table(("TOPIC", "KIND", "PART", "RATE_HZ", "MESSAGES", "SUBSCRIBERS"), rows))


def echo(
    topic: Annotated[str, Argument(help="Such as fused/image or node/health.")],
    count: Annotated[
        int | None, Option("--count", "-n", min=1, metavar="N", help="Stop after N messages.")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="Wait for the node and the topic to appear.")
    ] = False,
    endpoint: options.Endpoint = None,
) -> None:
    """Print a topic's messages as JSON Lines. For pictures and sound, print only the header."""
    import fusewire
    from fusewire.codec import fit_for_json

    endpoint = endpoint or fusewire.DEFAULT_ENDPOINT
    with fusewire.Subscriber(topic, endpoint=endpoint, borrow=True) as messages:
        if not wait:
            _expect_publisher(messages)
        for message in itertools.islice(messages, count):
            print(json.dumps(fit_for_json(_summary(message))), flush=True)


def _expect_publisher(messages: "Subscriber") -> None:
    try:
        messages.wait_ready(_START_WAIT_S)
    except TimeoutError as error:
        raise InputError(f"{error}; --wait waits for it") from None


def _summary(message: "Message") -> dict[str, Any]:
    fields = {"kind": message.kind, **vars(message)}
    meta, data = fields.pop("meta"), fields.pop("data")
    if hasattr(data, "shape"):
        return {**meta, **fields, "shape": data.shape, "dtype": data.dtype.name}
    return {**meta, **fields, "data": data}
