"""The loop of a source. It publishes each message once the time of its stamp has come."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Source
from fusenode.runtime.calling import messages_from
from fusenode.runtime.part.meter import Meter
from fusenode.runtime.part.schedule import Schedule
from fusenode.runtime.part.stamping import Stamping
from fusenode.sync.order import due_ns
from fusenode.sync.repeats import FAULT, RepeatWatch
from fusewire import Audio, Image, Message, Publisher, topics

_CATCH_UP_SPEED = 2  # limits a recording that is late, which would flood its subscribers
_MARK_REPEATS_AFTER_NS = 1_000_000_000  # well before fusion's own check would report them


def run_source(
    source: Source,
    publisher: Publisher,
    meter: Meter,
    schedule: Schedule,
    save_learned: Callable[[Mapping[str, Any]], None],
) -> None:
    """Runs until the source ends, or the supervisor orders it to finish."""
    if not source.free_running:
        schedule.started.wait()
    now_ns = schedule.clock.now_ns
    previous: tuple[int, int] | None = None  # when a recording's last message was due, and sent
    saved = None
    for message in _corrected_messages(source, meter, schedule):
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
        if (learned := source.learned()) and learned != saved:
            save_learned(saved := dict(learned))  # first, so a restart cannot repeat the message
        publisher.publish(message)
        meter.count_sent(message, now_ns())


def _corrected_messages(source: Source, meter: Meter, schedule: Schedule) -> Iterator[Message]:
    """The messages to publish, with their stamps corrected and their faults marked."""
    messages: Iterable[Message] = _read(source, meter, schedule)
    if not source.paces_itself:
        is_late = schedule.is_restart
        messages = Stamping(iter(messages), schedule.clock, source.duration_ns, is_late=is_late)
        meter.jumps = messages.jumps
    watches: dict[str, RepeatWatch] = {}
    for message in messages:
        # Frames that were buffered while the source opened have wrong stamps, so drop them.
        is_early = source.free_running and message.stamp_ns < schedule.started_ns
        if schedule.started.is_set() and not is_early:
            if not (source.paces_itself and source.duration_ns is not None):  # as in a replay
                _mark_fault(message, source, watches)
            yield message


def _mark_fault(message: Message, source: Source, watches: dict[str, RepeatWatch]) -> None:
    """A packet is recorded instead of the picture before it, so it gets that picture's mark."""
    topic = topics.pictures_of(message.topic)
    if isinstance(message, Image | Audio):
        if topic not in watches:
            is_live = source.duration_ns is None
            watches[topic] = RepeatWatch(noiseless=source.noiseless, is_live=is_live)
        watches[topic].update(message)
    watch = watches.get(topic)
    is_long_repeat = (
        watch and watch.repeated_ns > _MARK_REPEATS_AFTER_NS and not isinstance(message, Audio)
    )
    if watch and (watch.fault or is_long_repeat):
        message.meta = message.meta | {FAULT: watch.fault}


def _read(source: Source, meter: Meter, schedule: Schedule) -> Iterator[Message]:
    """After a restart, a recording continues from the time that the other sources have reached."""
    clock, is_recording = schedule.clock, source.duration_ns is not None
    if schedule.is_restart and is_recording and not source.paces_itself:
        source.skip_to_ns = schedule.started_ns
        if loop_ns := schedule.loop_ns:
            loops = max(source.skip_to_ns - clock.start_ns, 0) // loop_ns
            clock = dataclasses.replace(clock, start_ns=clock.start_ns + loops * loop_ns)
    while True:
        last_ns = None
        for message in messages_from(source.read, clock):
            meter.steps += 1
            last_ns = message.stamp_ns
            if not source.skip_to_ns or last_ns >= source.skip_to_ns:
                yield message
        if is_recording and last_ns is None and not source.skip_to_ns:
            raise InputError("the recording is empty or damaged; check that it plays elsewhere")
        if not is_recording or not schedule.loop_ns:
            return
        source.skip_to_ns = 0
        start_ns = clock.start_ns + schedule.loop_ns
        if not source.paces_itself:  # a file may be longer than it says
            start_ns = max(start_ns, (last_ns or 0) + 1)
        clock = dataclasses.replace(clock, start_ns=start_ns)
