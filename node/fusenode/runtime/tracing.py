"""Publishes a trace of the calls that a worker receives.

The calls depend on timing, so repeating a run exactly needs the trace as well as the inputs.

    {"fresh": true, "subscribed": [topic, ...], "calls": [call, ...], "checks": [check, ...]}

A call is ["update", now_ns, topic, stamp_ns, epoch, seq, missed], ["poll", now_ns], ["collect"],
["finish"] or ["resume", learned]. `fresh` says that no call came before these. `checks` has each
output's CRC.
"""

import zlib
from collections.abc import Callable
from typing import Any

from fusenode.core.parts import Worker
from fusewire import Event, Message, Publisher, codec
from fusewire.messages import Record

# This many first calls are kept until the trace has a subscriber, as a recorder connects late.
_FIRST_CALLS = 200


def check_of(output: Message) -> int:
    """Returns a checksum. It covers only every 16th row of an array, to be cheap in a live run."""
    is_map = isinstance(output, Record)
    content = codec.pack(dict(output.data)) if is_map else output.data[::16].tobytes()
    return zlib.crc32(content, zlib.crc32(output.topic.encode()))


class Tracer:
    def __init__(self, worker: Worker, publisher: Publisher, topic: str) -> None:
        self._worker, self._publisher, self._topic = worker, publisher, topic
        self._is_read = False
        self._fresh = True
        self._calls: list[list[Any]] = []
        self._checks: list[int] = []

    def check_for_readers(self) -> None:
        """Call it before the worker's calls. Outputs get checks only while the trace is read."""
        self._is_read = self._publisher.subscriber_count(self._topic) > 0

    def note(self, method: Callable[..., object], *arguments: Any) -> None:
        match arguments:
            case [Message() as m, now_ns]:
                arguments = (now_ns, m.topic, m.stamp_ns, m.epoch, m.seq, m.missed)
        self._calls.append([method.__name__, *arguments])

    def note_output(self, output: Message) -> None:
        if self._is_read:
            self._checks.append(check_of(output))

    def publish(self, now_ns: int) -> None:
        if self._is_read:
            subscribed = list(self._worker.subscribed)
            trace = {"fresh": self._fresh, "subscribed": subscribed, "calls": self._calls}
            self._publisher.publish(Event(self._topic, trace | {"checks": self._checks}, now_ns))
        elif self._fresh and len(self._calls) < _FIRST_CALLS:
            return
        self._fresh, self._calls, self._checks = False, [], []
