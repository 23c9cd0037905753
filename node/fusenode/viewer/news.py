"""All that the page shows but pictures, as one stream of server-sent events.

A browser opens only six connections to a server, and the pictures need the others.
Each event is a JSON map of what has come since the last one.
"""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from fusenode.viewer.feed import watch
from fusewire import Audio, Hypothesis, Message, WireError, codec, fetch_finals, topics

_LOGGED = {"speech": topics.SPEECH, "activity": topics.ACTIVITY}  # the page lists their finals
_EARLIER_FINALS = 64
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 1 / 30, 0.5  # only writing shows that a page has gone


def stream(endpoint: str, record_state: Callable[[], object]) -> Generator[bytes, None, None]:
    wanted = topics.HEALTH, topics.MIC, topics.OBJECTS, *_LOGGED.values()
    node_epoch = None
    offered: set[str] = set()  # every topic that this run has had
    with watch(*wanted, endpoint=endpoint) as subscriber:
        while True:
            messages = subscriber.receive_all(_LONGEST_PAUSE_S)
            news = {"record": record_state(), **_summary(messages)}
            reports = [message for message in messages if message.topic == topics.HEALTH]
            if reports and subscriber.directory:
                if reports[-1].epoch != node_epoch:
                    node_epoch, offered = reports[-1].epoch, set()
                    news["earlier"] = _earlier_finals(endpoint)
                # The directory has outside publishers' topics; health, those of a part that died.
                parts = reports[-1].data["parts"]
                offered.update(subscriber.directory.topics, *(p["topics"] for p in parts.values()))
                news["health"] = {"parts": parts, "offered": list(offered)}
            yield f"data: {codec.to_json(news)}\n\n".encode()
            time.sleep(_SHORTEST_PAUSE_S)


def _summary(messages: Sequence[Message]) -> dict[str, Any]:
    news: dict[str, Any] = {}
    if blocks := [message for message in messages if isinstance(message, Audio)]:
        news["loudness_dbfs"] = _loudness_dbfs(blocks[-1])
    if seen := _hypotheses(messages, topics.OBJECTS):
        news["objects"] = {**seen[-1].data, "size": seen[-1].meta.get("size")}
    for name, topic in _LOGGED.items():
        if revisions := _hypotheses(messages, topic):
            news[name] = [
                _keyed(each) for each in revisions if each.data["final"] or each is revisions[-1]
            ]
    return news


def _earlier_finals(endpoint: str) -> dict[str, list[dict[str, Any]]]:
    """The node keeps them anyway, so a page has a past without having watched."""
    earlier = {}
    with contextlib.suppress(TimeoutError, WireError):  # the node has just gone
        for name, topic in _LOGGED.items():
            finals = fetch_finals(topic, endpoint=endpoint)[-_EARLIER_FINALS:]
            earlier[name] = [_keyed(final) for final in finals]
    return earlier


def _hypotheses(messages: Sequence[Message], topic: str) -> list[Hypothesis]:
    return [each for each in messages if each.topic == topic and isinstance(each, Hypothesis)]


def _keyed(hypothesis: Message) -> dict[str, Any]:
    """Ids start again when a worker does."""
    return {**hypothesis.data, "key": f"{hypothesis.epoch} {hypothesis.data['id']}"}


def _loudness_dbfs(block: Audio) -> float:
    full_scale = 32768 if block.data.dtype == np.int16 else 1
    power = float(np.mean(np.square(block.data / full_scale)))
    return round(10 * math.log10(power + 1e-12), 1)
