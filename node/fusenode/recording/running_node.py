"""Records a node that is already running."""

import contextlib
import threading
import time
from collections.abc import Mapping
from typing import Any

from fusenode.core.errors import InputError
from fusenode.recording.options import RecordOptions
from fusenode.recording.recorder import Recorder
from fusewire import Message, StreamEnded, Subscriber, read_directory, topics

_WAIT_S = 0.05


def record_running_node(
    endpoint: str, options: RecordOptions, duration_s: float | None, stop: threading.Event
) -> None:
    """Records the node at `endpoint` until it ends, `stop` is set or `duration_s` has passed.

    Raises InputError if the options are wrong, or if the node restarts with different parts, and
    OSError if the recording had to stop early.
    """
    options.free_path()
    read_directory(endpoint, timeout_s=5)
    with Subscriber(topics.LAUNCH, endpoint=endpoint) as descriptions:
        found: list[Message] = []
        with contextlib.suppress(StreamEnded):
            while not found and not stop.is_set():  # the node may still be compiling its kernels
                found = descriptions.receive_all(_WAIT_S)
    if not found:
        raise InputError("nothing was recorded, as the node had not started; try again")
    node = found[-1].data
    recorder = Recorder(node, **vars(options))
    wanted = {*recorder.inputs, topics.LAUNCH}
    end_s = time.monotonic() + (duration_s or float("inf"))
    try:
        with (
            contextlib.suppress(StreamEnded),
            Subscriber(*wanted, endpoint=endpoint, borrow=True, keep_all=True) as inputs,
        ):
            while not (stop.is_set() or recorder.has_reached_cap) and time.monotonic() < end_s:
                for message in inputs.receive_all(0 if recorder.wake_ns else _WAIT_S):
                    if message.topic == topics.LAUNCH:
                        _expect_same_parts(node, message.data)
                    else:
                        recorder.update(message, time.monotonic_ns())
                recorder.poll(time.monotonic_ns())
    finally:
        recorder.finish()


def _expect_same_parts(before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if now["parts"] != before["parts"]:
        raise InputError(
            "the node came back with other parts, so this recording ends; start another"
        )
