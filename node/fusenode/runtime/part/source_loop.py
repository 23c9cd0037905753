"""The loop of a source: it holds each message back until its stamp has come."""

import dataclasses
from collections.abc import Iterator

from fusenode.errors import InputError
from fusenode.parts import Source
from fusenode.runtime.calling import messages_from
from fusenode.runtime.part.meter import Meter
from fusenode.runtime.part.schedule import Schedule
from fusenode.sync.order import due_ns
from fusewire import Message, Publisher

_CATCH_UP_SPEED = 2  # a late recording would otherwise flood its readers


def run_source(source: Source, publisher: Publisher, meter: Meter, schedule: Schedule) -> None:
    if not source.free_running:
        schedule.started.wait()
    now_ns = schedule.clock.now_ns
    previous: tuple[int, int] | None = None  # when a recording's last message was due, and sent
    for message in _read(source, schedule):
        meter.steps += 1
        # What piled up while the source opened has the stamps of its arrival, which are late.
        is_early = source.free_running and message.stamp_ns < schedule.started_ns
        if is_early or not schedule.started.is_set():
            continue
        if schedule.end_ns is not None and message.stamp_ns >= schedule.end_ns:
            return
        send_ns = time_ns = 0 if source.paces_itself else due_ns(message)
        if previous and source.duration_ns is not None:
            send_ns = max(time_ns, previous[1] + (time_ns - previous[0]) // _CATCH_UP_SPEED)
        schedule.is_holding = True
        if schedule.finishing.wait(max(send_ns - now_ns(), 0) / 1e9):
            return
        schedule.is_holding = False
        previous = time_ns, now_ns()
        publisher.publish(message)
        meter.count_sent(message, now_ns())


def _read(source: Source, schedule: Schedule) -> Iterator[Message]:
    clock = schedule.clock
    while True:
        last_ns = None
        for message in messages_from(source.read, clock):
            last_ns = message.stamp_ns
            yield message
        if source.duration_ns is not None and last_ns is None:
            raise InputError("the recording is empty or damaged; check that it plays elsewhere")
        if source.duration_ns is None or not schedule.loop_ns:
            return
        start_ns = clock.start_ns + schedule.loop_ns
        if not source.paces_itself:  # a file may be longer than it says
            start_ns = max(start_ns, (last_ns or 0) + 1)
        clock = dataclasses.replace(clock, start_ns=start_ns)
