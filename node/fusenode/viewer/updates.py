"""Sends everything that the page shows, except pictures, as one stream of server-sent events.

A browser opens only six connections to a server, and the pictures need the other five.
Each event is a JSON map. It has those of these keys for which there is something new:

    record          the state of the Record button
    parts           each part's health
    layout          the pictures and panels to show; see layout.py
    loudness_dbfs   by microphone topic
    hypotheses      by recogniser topic: the new finals, and the newest revision
    earlier         by recogniser topic: the finals from before the page was opened
"""

import contextlib
import math
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import numpy as np

from fusenode.viewer.feed import watch
from fusenode.viewer.layout import page_layout
from fusewire import Audio, Hypothesis, Message, WireError, codec, fetch_finals, topics

_EARLIER_FINALS = 64
_MIN_PERIOD_S = 1 / 30
_MAX_PERIOD_S = 0.5  # the server notices that a page has closed only when it writes to it


def stream(endpoint: str, record_state: Callable[[], object]) -> Generator[bytes, None, None]:
    node = _NodeState()
    while True:  # subscribes again whenever the node's microphones or recognisers change
        shown_topics = node.shown_topics
        history_epoch = None  # the run whose earlier finals have been sent
        with watch(topics.HEALTH, topics.LAUNCH, *shown_topics, endpoint=endpoint) as subscriber:
            while node.shown_topics == shown_topics:
                messages = subscriber.receive_all(_MAX_PERIOD_S)
                update = {"record": record_state(), **_summary(messages)}
                directory = subscriber.directory
                if directory and node.update(messages, directory.topics):
                    update |= {"parts": node.parts, "layout": node.layout}
                    if node.layout and history_epoch != node.epoch:
                        history_epoch = node.epoch
                        update["earlier"] = _earlier_finals(node.layout, endpoint)
                yield f"data: {codec.to_json(update)}\n\n".encode()
                time.sleep(_MIN_PERIOD_S)


class _NodeState:
    """What the node's current run has reported about itself."""

    def __init__(self) -> None:
        self.epoch: int | None = None
        self.parts: dict[str, Any] = {}
        self.layout: dict[str, Any] = {}
        self._description: Mapping[str, Any] = {}
        self._offered: set[str] = set()  # every topic that this run has had

    @property
    def shown_topics(self) -> list[str]:
        shown = *self.layout.get("microphones", ()), *self.layout.get("recognizers", ())
        return [each["topic"] for each in shown]

    def update(self, messages: Sequence[Message], listed_topics: Mapping[str, object]) -> bool:
        """Returns whether the messages held a health report or a description."""
        reports = [each for each in messages if each.topic in (topics.HEALTH, topics.LAUNCH)]
        for report in reports:
            if report.topic == topics.LAUNCH:
                self._description = report.data
                continue
            if report.epoch != self.epoch:
                self.epoch, self._description, self._offered = report.epoch, {}, set()
            self.parts = report.data["parts"]
        if not (reports and self.parts):
            return False
        # The directory lists outside publishers' topics, and health lists those of a dead part.
        self._offered.update(listed_topics, *(part["topics"] for part in self.parts.values()))
        if self._description or topics.LAUNCH not in self._offered:
            self.layout = page_layout(self._description, self._offered)
        return True


def _summary(messages: Sequence[Message]) -> dict[str, Any]:
    newest = {message.topic: message for message in messages}
    hypotheses: dict[str, list[dict[str, Any]]] = {}
    for message in messages:
        is_newest = message is newest[message.topic]
        if isinstance(message, Hypothesis) and (message.data["final"] or is_newest):
            hypotheses.setdefault(message.topic, []).append(_for_page(message))
    loudness = {t: _loudness_dbfs(block) for t, block in newest.items() if isinstance(block, Audio)}
    return {"hypotheses": hypotheses, "loudness_dbfs": loudness}


def _earlier_finals(layout: Mapping[str, Any], endpoint: str) -> dict[str, list[dict[str, Any]]]:
    earlier = {}
    with contextlib.suppress(TimeoutError, WireError):  # the node has just stopped
        for recognizer in layout["recognizers"]:
            if recognizer["kind"] != "objects":  # old boxes are of no use
                finals = fetch_finals(recognizer["topic"], endpoint=endpoint)[-_EARLIER_FINALS:]
                earlier[recognizer["topic"]] = [_for_page(final) for final in finals]
    return earlier


def _for_page(hypothesis: Message) -> dict[str, Any]:
    """Adds a unique key, as ids restart with the worker, and its picture's size and topic."""
    key = f"{hypothesis.epoch} {hypothesis.data['id']}"
    size, inputs = hypothesis.meta.get("size"), list(hypothesis.meta.get("inputs", ()))
    return {**hypothesis.data, "_key": key, "_size": size, "_inputs": inputs}


def _loudness_dbfs(block: Audio) -> float:
    full_scale = 32768 if block.data.dtype == np.int16 else 1
    power = float(np.mean(np.square(block.data / full_scale)))
    return round(10 * math.log10(power + 1e-12), 1)
