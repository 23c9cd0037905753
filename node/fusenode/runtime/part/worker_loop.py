"""The loop of a source and the loop of a worker."""

import dataclasses
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from fusenode.errors import InputError
from fusenode.parts import Clock, Source, Worker
from fusenode.runtime.part.meter import Meter
from fusenode.runtime.tracing import Tracer
from fusenode.sync.backlog import Backlog
from fusenode.sync.order import due_ns
from fusewire import Message, Publisher, Subscriber, topics
from fusewire.tally import Tally

log = logging.getLogger(__name__)

_IDLE_S = 0.1
_FIRST_INPUT_NS = 10_000_000_000
_LEARNED_PERIOD_NS = 1_000_000_000
_CATCH_UP_SPEED = 2  # a late recording would otherwise flood its readers


@dataclass
class Schedule:
    """What the supervisor has ordered so far."""

    clock: Clock
    end_ns: int | None = None
    loop_ns: int | None = None
    is_holding: bool = False  # a message is waiting for its stamp to come
    started: threading.Event = field(default_factory=threading.Event)
    finishing: threading.Event = field(default_factory=threading.Event)


def run_source(source: Source, publisher: Publisher, meter: Meter, schedule: Schedule) -> None:
    if not source.free_running:
        schedule.started.wait()
    now_ns = schedule.clock.now_ns
    previous: tuple[int, int] | None = None  # when a recording's last message was due, and sent
    for message in _read(source, schedule):
        meter.steps += 1
        if not schedule.started.is_set():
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
        for message in source.read(clock):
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


class WorkerLoop:
    def __init__(
        self,
        worker: Worker,
        name: str,
        subscriber: Subscriber | None,
        publisher: Publisher,
        meter: Meter,
        schedule: Schedule,
    ) -> None:
        self._worker, self._subscriber, self._publisher = worker, subscriber, publisher
        self._meter, self._schedule, self._now_ns = meter, schedule, schedule.clock.now_ns
        self._tracer = Tracer(worker, publisher, topics.trace_of(name))
        self._backlog: Backlog | None = None
        self._rejections = Tally()
        self._complain_at_ns: int | None = None

    def run(
        self,
        learned: Mapping[str, Any] | None,
        keep: Callable[[Mapping[str, Any]], None],
        *,
        sheds: bool,
    ) -> None:
        """The worker resumes from `learned`, and what it learns goes to `keep`."""
        worker, now_ns = self._worker, self._now_ns
        self._backlog = Backlog() if sheds else None
        self._schedule.started.wait()
        if learned:
            self._resume(learned)
        asked_ns = now_ns()
        self._complain_at_ns = asked_ns + _FIRST_INPUT_NS
        while not self._schedule.finishing.is_set():
            wait_s = _IDLE_S if worker.wake_ns is None else (worker.wake_ns - now_ns()) / 1e9
            self._take(min(max(wait_s, 0), _IDLE_S))
            self._step(worker.poll, now_ns())
            self._tracer.publish(now_ns())
            if now_ns() - asked_ns > _LEARNED_PERIOD_NS:
                asked_ns = now_ns()
                if learned := worker.learned():
                    keep(learned)
        self._take(0)
        self._step(worker.finish)
        self._tracer.publish(now_ns())
        if learned := worker.learned():
            keep(learned)

    def _resume(self, learned: Mapping[str, Any]) -> None:
        try:
            self._worker.resume(learned)
            self._tracer.note(self._worker.resume, learned)
        except Exception as error:  # or a stale file would keep the worker down for good
            log.warning("starts afresh, as it cannot use what it had learned: %r", error)

    def _take(self, timeout_s: float) -> None:
        worker, now_ns = self._worker, self._now_ns
        if self._subscriber is None:
            self._schedule.finishing.wait(timeout_s)
        messages = self._subscriber.receive_all(timeout_s) if self._subscriber else []
        if self._complain_at_ns and (messages or now_ns() > self._complain_at_ns):
            self._complain_at_ns = None
            if self._subscriber and not messages:
                self._say_why_nothing_comes(self._subscriber)
        worker.subscribed = [t for t in worker.outputs if self._publisher.subscriber_count(t)]
        for message in self._tracer.start_over_for_new_reader():
            self._step(worker.update, message, now_ns())
        for message in self._backlog.fresh(messages, now_ns) if self._backlog else messages:
            if not worker.background:
                self._meter.count_skipped(message.topic, message.missed, now_ns())
            self._step(worker.update, message, now_ns())

    def _say_why_nothing_comes(self, subscriber: Subscriber) -> None:
        try:
            subscriber.wait_ready(0)
        except TimeoutError as error:
            log.warning("still waiting: %s", error)

    def _step(self, method: Callable[..., Iterable[Message] | None], *arguments: object) -> None:
        """One unusable input must not cost the worker what it has learned."""
        self._meter.steps += 1
        self._tracer.note(method, *arguments)
        try:
            for message in method(*arguments) or ():
                self._publisher.publish(message)
                self._meter.count_sent(message, self._now_ns())
                self._tracer.note_output(message)
        except InputError as error:
            self._meter.count_rejected(self._now_ns())
            if self._rejections.is_news():
                log.warning("rejected input number %d: %s", self._rejections.count, error)
