"""Sends everything that the page shows, except pictures, as one stream of server-sent events.

A browser opens only six connections to a server, and the pictures need the other five.
Each event is a JSON map. It has those of these keys for which there is something new:

    record          the state of the Record button
    clips_version   changes when the clips folder does; null if the viewer has none
    parts           each part's health
    layout          the pictures and panels to show; see layout.py
    replay          a replay's position; the data of node/clock, and its stamp
    round           changes when a replay starts or goes back, so the page forgets its results
    rules           the rules' states and the zones; the data of rules/status
    loudness_dbfs   by microphone topic
    sound           blocks from one microphone of a replay, if the page asked for them
    hypotheses      by topic: the new finals, and the newest revision of each alarm or recogniser
    earlier         by topic: the finals from before the page was opened
"""

import base64
import contextlib
import math
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.viewer.feed import watch
from fusenode.viewer.layout import page_layout
from fusewire import Audio, Hypothesis, Message, WireError, codec, fetch_finals, topics

_NODE_TOPICS = topics.HEALTH, topics.LAUNCH, topics.CLOCK, topics.RULES, topics.ALARM
_EARLIER_FINALS = 64
_MIN_PERIOD_S = 1 / 30
_MAX_PERIOD_S = 0.5  # the server notices that a page has closed only when it writes to it


def stream(
    endpoint: str, viewer_state: Callable[[], Mapping[str, object]], sound_topic: str | None
) -> Generator[bytes, None, None]:
    """Each event includes `viewer_state`. A live node's sound is never sent."""
    node = _NodeState()
    yield _event({**viewer_state(), **_summary([])})  # the list of alarms need not wait for a node
    while True:  # subscribes again whenever the node's microphones or recognisers change
        shown_topics = node.shown_topics
        history_of = None  # the run and round whose earlier finals have been sent
        with watch(*_NODE_TOPICS, *shown_topics, endpoint=endpoint) as subscriber:
            while node.shown_topics == shown_topics:
                messages = subscriber.receive_all(_MAX_PERIOD_S)
                update = dict(viewer_state())
                directory = subscriber.directory
                if directory and node.update(messages, directory.topics):
                    update |= {"parts": node.parts, "layout": node.layout, "round": node.round}
                    if node.layout and history_of != (node.epoch, node.round):
                        history_of = node.epoch, node.round
                        update["earlier"] = _earlier_finals(node, endpoint)
                update |= _summary([each for each in messages if node.is_current(each)])
                if node.layout.get("is_replay"):
                    update["sound"] = _sound([m for m in messages if m.topic == sound_topic])
                yield _event(update)
                time.sleep(_MIN_PERIOD_S)


def _event(update: Mapping[str, object]) -> bytes:
    return f"data: {codec.to_json(update)}\n\n".encode()


class _NodeState:
    """What the node's current run has reported about itself."""

    def __init__(self) -> None:
        self.epoch: int | None = None
        self.parts: dict[str, Any] = {}
        self.layout: dict[str, Any] = {}
        self._description: Mapping[str, Any] = {}
        self._offered: set[str] = set()  # every topic that this run has had
        self._round_start_ns = 0  # a replay's first stamp since it last went back

    @property
    def round(self) -> str:
        """Identifies one pass through a recording. It is empty for a live node."""
        return f"{self.epoch} {self._round_start_ns}" if self.layout.get("is_replay") else ""

    def is_current(self, message: Message) -> bool:
        """Whether it is anything but a result from before a replay went back."""
        return not isinstance(message, Hypothesis) or message.stamp_ns >= self._round_start_ns

    @property
    def shown_topics(self) -> list[str]:
        shown = *self.layout.get("microphones", ()), *self.layout.get("recognizers", ())
        return [each["topic"] for each in shown]

    def update(self, messages: Sequence[Message], listed_topics: Mapping[str, object]) -> bool:
        """Returns whether the messages held a health report, a description or a new round."""
        reports = [each for each in messages if each.topic in (topics.HEALTH, topics.LAUNCH)]
        for report in reports:
            if report.topic == topics.LAUNCH:
                self._description = report.data
                continue
            if report.epoch != self.epoch:
                self.epoch, self._description, self._offered = report.epoch, {}, set()
                self._round_start_ns = 0
            self.parts = report.data["parts"]
        earlier_start_ns = self._round_start_ns
        for tick in (each for each in messages if each.topic == topics.CLOCK):
            self._round_start_ns = tick.data.get("round_start_ns", 0)
        if not (self.parts and (reports or self._round_start_ns != earlier_start_ns)):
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
        is_wanted = message is newest[message.topic] or message.topic == topics.ALARM
        if isinstance(message, Hypothesis) and (message.data["final"] or is_wanted):
            hypotheses.setdefault(message.topic, []).append(_for_page(message))
    loudness = {t: _loudness_dbfs(block) for t, block in newest.items() if isinstance(block, Audio)}
    summary: dict[str, Any] = {"hypotheses": hypotheses, "loudness_dbfs": loudness}
    if tick := newest.get(topics.CLOCK):
        summary["replay"] = {**tick.data, "stamp_ns": tick.stamp_ns}
    if rules := newest.get(topics.RULES):
        summary["rules"] = rules.data
    return summary


def _earlier_finals(node: _NodeState, endpoint: str) -> dict[str, list[dict[str, Any]]]:
    # Old boxes are of no use.
    wanted = [each["topic"] for each in node.layout["recognizers"] if each["kind"] != "objects"]
    earlier = {}
    with contextlib.suppress(TimeoutError, WireError):  # the node has just stopped
        for topic in [*wanted, topics.ALARM] if node.layout["has_rules"] else wanted:
            finals = fetch_finals(topic, endpoint=endpoint)[-_EARLIER_FINALS:]
            earlier[topic] = [_for_page(final) for final in finals if node.is_current(final)]
    return earlier


def _for_page(hypothesis: Message) -> dict[str, Any]:
    """Adds a unique key, as ids restart with the worker, and its picture's size and topic."""
    key = f"{hypothesis.epoch} {hypothesis.data['id']}"
    size, inputs = hypothesis.meta.get("size"), list(hypothesis.meta.get("inputs", ()))
    return {**hypothesis.data, "_key": key, "_size": size, "_inputs": inputs}


def _sound(messages: Sequence[Message]) -> dict[str, Any] | None:
    """Joins the blocks into one channel of 16-bit samples, in Base64."""
    if not (blocks := [message for message in messages if isinstance(message, Audio)]):
        return None
    mono = np.concatenate([_samples(block).mean(axis=1) for block in blocks])
    pcm = (mono.clip(-1, 1) * 32767).round().astype("<i2")
    return {"rate_hz": blocks[-1].rate_hz, "pcm": base64.b64encode(pcm.tobytes()).decode()}


def _loudness_dbfs(block: Audio) -> float:
    power = float(np.mean(np.square(_samples(block))))
    return round(10 * math.log10(power + 1e-12), 1)


def _samples(block: Audio) -> NDArray[np.floating]:
    """Returns the samples, scaled to lie from -1 to 1."""
    return block.data.astype(np.float32) / (32768 if block.data.dtype == np.int16 else 1)
