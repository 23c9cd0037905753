"""Runs workers over recorded messages, in one process and without a clock."""

import copy
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.offloading import OffloadingWorker
from fusenode.core.parts import Worker
from fusenode.runtime.calling import Caller, Method
from fusenode.runtime.tracing import check_of
from fusenode.sync.order import due_ns
from fusewire import Image, Message, topics

_INPUT_TIMEOUT_NS = 3_000_000_000  # for an input that a trace names
_KEPT_PICTURES, _KEPT_OTHERS = 128, 4096
_STARTS_LATE = (
    "the recording starts after the run did, so it lacks what came before; "
    "for an exact repeat, record with `run --record` and process all of it"
)


class _Runner:
    """Runs `workers`. Recorded messages on the topics in `results` are passed on unchanged."""

    def __init__(self, workers: Mapping[str, Worker], results: Collection[str] = ()) -> None:
        self._workers, self._results = dict(workers), results
        self._counts: Counter[str] = Counter()
        self._callers = {name: Caller() for name in workers}

    def _call(self, name: str, method: Method, *arguments: Any) -> Iterator[Message]:
        for made in self._callers[name].outputs(method, *arguments):
            message = copy.copy(made)
            message.epoch, message.seq = 0, self._counts[message.topic]
            self._counts[message.topic] += 1
            yield message


class InOrder(_Runner):
    """Gives every message to every worker that reads it, as a node without delays would."""

    def run(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Yields the workers' outputs. Raises InputError if a worker rejects all of its input."""
        self._now_ns, self._delivered = 0, Counter[str]()
        inputs = {topic for worker in self._workers.values() for topic in worker.inputs}
        for message in messages:
            if message.topic in self._results:
                yield message
                if message.topic not in inputs:
                    continue  # it must not move the workers' time
            yield from self._wake_until(due_ns(message))
            self._now_ns = max(self._now_ns, due_ns(message))
            yield from self._deliver(message)
        while self._workers:
            feeding = {topic for worker in self._workers.values() for topic in worker.outputs}
            unfed = (name for name, w in self._workers.items() if feeding.isdisjoint(w.inputs))
            name = next(unfed, next(iter(self._workers)))
            if 0 < self._delivered[name] <= self._callers[name].rejections.count:
                raise InputError(f"{name} rejected all of its input; see why above")
            yield from self._call_and_deliver(name, self._workers.pop(name).finish)

    def _wake_until(self, time_ns: int) -> Iterator[Message]:
        polled: dict[str, int] = {}  # a worker that does not move its wake time is polled once
        while due := {
            name: worker.wake_ns
            for name, worker in self._workers.items()
            if worker.wake_ns is not None and polled.get(name, -1) < worker.wake_ns < time_ns
        }:
            name = min(due, key=due.__getitem__)
            polled[name], self._now_ns = due[name], max(self._now_ns, due[name])
            yield from self._poll(name)

    def _poll(self, name: str) -> Iterator[Message]:
        worker = self._workers[name]
        yield from self._call_and_deliver(name, worker.poll, self._now_ns)
        if isinstance(worker, OffloadingWorker) and worker.task:
            yield from self._call_and_deliver(name, worker.collect)

    def _deliver(self, message: Message) -> Iterator[Message]:
        for name, worker in self._workers.items():
            if message.topic in worker.inputs:
                self._delivered[name] += 1
                yield from self._call_and_deliver(
                    name, worker.update, _read_only_copy(message), self._now_ns
                )
                yield from self._poll(name)

    def _call_and_deliver(self, name: str, method: Method, *arguments: Any) -> Iterator[Message]:
        for message in self._call(name, method, *arguments):
            yield message
            yield from self._deliver(message)


class AsRecorded(_Runner):
    """Repeats the calls that each worker got in the live run, from its recorded trace.

    `remake` constructs a worker again by its name, where the live one was restarted.
    """

    def __init__(
        self,
        workers: Mapping[str, Worker],
        remake: Callable[[str], Worker],
        results: Collection[str],
    ) -> None:
        super().__init__(workers, results)
        self.differences: dict[str, str] = {}  # why a worker's outputs may differ from live
        self._remake = remake
        self._traces: dict[str, deque[Message]] = {name: deque() for name in workers}
        self._started: set[str] = set()
        self._inputs: dict[str, dict[tuple[int, ...], Message]] = {
            topic: {} for worker in workers.values() for topic in worker.inputs
        }
        self._kept_up_to: dict[str, int] = {}
        self._read_up_to: dict[tuple[str, str], int] = {}  # a worker's latest stamp of a topic

    def run(self, messages: Iterable[Message]) -> Iterator[Message]:
        """Yields the workers' outputs. Raises InputError if a trace is damaged."""
        names = {topics.trace_of(name): name for name in self._workers}
        for message in messages:
            if message.topic in self._results:
                yield message
            if message.topic in names:
                self._traces[names[message.topic]].append(message)
            else:
                self._keep(message)
            yield from self._follow_traces(message.stamp_ns - _INPUT_TIMEOUT_NS)
        yield from self._follow_traces(overdue_ns=None)

    def _follow_traces(self, overdue_ns: int | None) -> Iterator[Message]:
        """Repeats the calls whose inputs have been read. `overdue_ns` is None at the end."""
        for name, traces in self._traces.items():
            while traces:
                named = [call[2:6] for call in traces[0].data["calls"] if call[0] == "update"]
                if absent := [key for key in named if not self._find(*key)]:
                    may_come = any(key[1] > self._kept_up_to.get(key[0], -1) for key in absent)
                    if may_come and (overdue_ns is None or traces[0].stamp_ns > overdue_ns):
                        break
                    reason = "some of its inputs are not in the recording"
                    self.differences.setdefault(
                        name, reason if name in self._started else _STARTS_LATE
                    )
                yield from self._repeat(name, traces.popleft())

    def _repeat(self, name: str, trace: Message) -> Iterator[Message]:
        if trace.data["fresh"] and name in self._started:
            self._workers[name] = self._remake(name)
        elif not (trace.data["fresh"] or name in self._started):
            self.differences.setdefault(name, _STARTS_LATE)
        elif trace.missed:
            self.differences.setdefault(
                name, "it had learned from input that is not in the recording"
            )
        self._started.add(name)
        worker = self._workers[name]
        worker.subscribed = {*worker.subscribed, *trace.data["subscribed"]}
        unmatched = set(trace.data["checks"])
        for method, *arguments in trace.data["calls"]:
            if method == "update":
                if (message := self._take(name, *arguments[1:])) is None:
                    continue
                arguments = [message, arguments[0]]
            if method not in ("update", "poll", "collect", "finish", "resume"):
                raise InputError(f"the trace of {name} is damaged; leave --as-recorded out")
            for output in self._call(name, getattr(worker, method), *arguments):
                if isinstance(output, Image):  # the rest of its outputs are in the recording
                    self._keep(output)
                unmatched.discard(check_of(output))
                yield output
        if unmatched:
            self.differences.setdefault(
                name, "its outputs do; check that the settings, versions and CPU are the same"
            )

    def _keep(self, message: Message) -> None:
        if (kept := self._inputs.get(message.topic)) is None:
            return
        self._kept_up_to[message.topic] = message.stamp_ns
        is_picture = isinstance(message, Image)  # packets are numbered apart from their pictures
        kept[(message.stamp_ns,) if is_picture else (message.epoch, message.seq)] = message
        if len(kept) > (_KEPT_PICTURES if is_picture else _KEPT_OTHERS):
            del kept[next(iter(kept))]

    def _find(self, topic: str, stamp_ns: int, epoch: int, seq: int) -> Message | None:
        kept = self._inputs.get(topic, {})
        return kept.get((stamp_ns,)) or kept.get((epoch, seq))

    def _take(
        self, name: str, topic: str, stamp_ns: int, epoch: int, seq: int, missed: int
    ) -> Message | None:
        if (found := self._find(topic, stamp_ns, epoch, seq)) is None:
            return None
        if found.meta.get("lossy"):
            self.differences.setdefault(name, "its inputs were recorded with loss")
        self._read_up_to[name, topic] = stamp_ns
        readers = [other for other, worker in self._workers.items() if topic in worker.inputs]
        needed_ns = min(self._read_up_to.get((other, topic), 0) for other in readers)
        kept = self._inputs[topic]
        while len(kept) > 4 and next(iter(kept.values())).stamp_ns < needed_ns:
            del kept[next(iter(kept))]
        message = _read_only_copy(found)
        message.epoch, message.seq, message.missed = epoch, seq, missed
        return message


def _read_only_copy(message: Message) -> Message:
    """Each worker gets a message of its own, with a read-only array, as it does live."""
    copied = copy.copy(message)
    if copied.array_bytes:
        copied.data = message.data.view()
        copied.data.flags.writeable = False
    return copied
