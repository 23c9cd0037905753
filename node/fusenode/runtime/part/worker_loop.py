"""The loop of a worker. It passes the inputs in, publishes the outputs, and traces each call."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from fusenode.core.offloading import OffloadingWorker
from fusenode.core.parts import Worker
from fusenode.core.recognizer_worker import RecognizerWorker
from fusenode.runtime.calling import Caller, Method
from fusenode.runtime.part.meter import Meter
from fusenode.runtime.part.schedule import Schedule
from fusenode.runtime.part.task_thread import TaskThread
from fusenode.runtime.tracing import Tracer
from fusenode.sync.backlog import Backlog
from fusewire import Event, Publisher, Subscriber, topics

log = logging.getLogger(__name__)

_IDLE_S = 0.1
_WARN_AFTER_NS = 10_000_000_000
_SAVE_PERIOD_NS = 1_000_000_000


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
        self._caller = Caller(lambda: meter.count_rejected(self._now_ns()))
        self._warn_at_ns: int | None = None
        self._save_at_ns = 0  # when next to save what the worker has learned

    def run(
        self,
        learned: Mapping[str, Any] | None,
        save_learned: Callable[[Mapping[str, Any]], None],
        *,
        sheds: bool,
        lockstep: bool = False,
    ) -> None:
        """Resumes the worker from `learned`. If it `sheds`, input that is too old is skipped.

        In `lockstep`, an `OffloadingWorker`'s task takes no time, as all parts wait for it.
        """
        worker, now_ns = self._worker, self._now_ns
        self._backlog = Backlog() if sheds else None
        thread = TaskThread(worker) if isinstance(worker, OffloadingWorker) else None
        self._schedule.started.wait()
        if learned:
            self._resume(learned)
        self._save_at_ns = now_ns() + _SAVE_PERIOD_NS
        self._warn_at_ns = now_ns() + _WARN_AFTER_NS
        while not self._schedule.finishing.is_set():
            wait_s = _IDLE_S if worker.wake_ns is None else (worker.wake_ns - now_ns()) / 1e9
            self._process_inputs(min(max(wait_s, 0), _IDLE_S))
            self._step(worker.poll, now_ns())
            if thread and (thread.worker.task if lockstep else thread.is_done()):
                self._step(thread.worker.collect)
            self._tracer.publish(now_ns())
            if now_ns() >= self._save_at_ns:
                self._save_at_ns = now_ns() + _SAVE_PERIOD_NS
                if learned := worker.learned():
                    save_learned(learned)
        self._process_inputs(0)
        self._step(worker.finish)
        self._tracer.publish(now_ns())
        if learned := worker.learned():
            save_learned(learned)

    def _resume(self, learned: Mapping[str, Any]) -> None:
        try:
            self._worker.resume(learned)
            self._tracer.note(self._worker.resume, learned)
        except Exception as error:  # otherwise an outdated file would crash every restart
            log.warning("starts afresh, as it cannot use what it had learned: %r", error)

    def _process_inputs(self, timeout_s: float) -> None:
        worker, now_ns = self._worker, self._now_ns
        if self._subscriber is None:
            self._schedule.finishing.wait(timeout_s)
        messages = self._subscriber.receive_all(timeout_s) if self._subscriber else []
        if self._warn_at_ns and (messages or now_ns() > self._warn_at_ns):
            self._warn_at_ns = None
            if self._subscriber and not messages:
                self._warn_of_missing_input(self._subscriber)
        self._meter.lacks_input = self._lacks_input()
        worker.subscribed = [t for t in worker.outputs if self._publisher.subscriber_count(t)]
        self._tracer.check_for_readers()
        for message in self._backlog.fresh(messages, now_ns) if self._backlog else messages:
            if not worker.background:
                self._meter.count_skipped(message.topic, message.missed, now_ns())
            self._step(worker.update, message, now_ns())
            if isinstance(message, Event) and message.topic == topics.FUSION_SETTINGS:
                self._save_at_ns = 0  # save the operator's choice at once, in case of a crash

    def _lacks_input(self) -> bool:
        """Whether this is a recogniser, and none of its streams has a publisher."""
        directory = self._subscriber.directory if self._subscriber else None
        if not (directory and isinstance(self._worker, RecognizerWorker)):
            return False
        return not any(stream.topic in directory.topics for stream in self._worker.streams)

    def _warn_of_missing_input(self, subscriber: Subscriber) -> None:
        try:
            subscriber.wait_ready(0)
        except TimeoutError as error:
            log.warning("still waiting: %s", error)

    def _step(self, method: Method, *arguments: object) -> None:
        self._meter.steps += 1
        self._tracer.note(method, *arguments)
        for message in self._caller.outputs(method, *arguments):
            self._publisher.publish(message)
            self._meter.count_sent(message, self._now_ns())
            self._tracer.note_output(message)
