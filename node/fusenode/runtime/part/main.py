"""A part's process. The supervisor starts it as `python -m fusenode.runtime.part.main FD`."""

import contextlib
import gc
import math
import os
import queue
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

from fusenode.core.logs import log_to_stderr
from fusenode.core.parts import Clock, Part, Source, Worker
from fusenode.core.urls import masked
from fusenode.hosts.relay import Relay
from fusenode.runtime.calling import explain
from fusenode.runtime.channel import Channel
from fusenode.runtime.loading import PartSpec, make_part
from fusenode.runtime.part.meter import Meter
from fusenode.runtime.part.relay_loop import run_relay
from fusenode.runtime.part.schedule import Schedule
from fusenode.runtime.part.source_loop import run_source
from fusenode.runtime.part.waiting import make_when_possible
from fusenode.runtime.part.watchdog import Watchdog
from fusenode.runtime.part.worker_loop import WorkerLoop
from fusewire import Audio, Event, Image, Publisher, Subscriber, topics
from fusewire.local.pool import keep_freed_memory

REPORT_PERIOD_S = 0.5
_SWITCH_INTERVAL_S = 0.0005  # so that busy Python code does not hold up the receiving thread
_RECORDING_PATIENCE_S = 30.0  # a disk can stall for a long time
_LOW_PRIORITY_NICENESS = 10
_LOW_PRIORITY_PATIENCE_FACTOR = 3  # a part that gets less CPU is allowed more time


class PartRunner:
    """Runs the part on the main thread. A second thread follows orders and reports its health."""

    def __init__(self, channel: Channel, orders: queue.SimpleQueue[dict[str, Any]]) -> None:
        self._channel, self._orders = channel, orders
        self._setup = setup = orders.get()
        self._spec = spec = PartSpec(**setup["spec"])
        endpoint = f"{setup['endpoint']}/{spec.rig}"
        log_to_stderr(spec.prefix + spec.name)
        self._schedule = Schedule(Clock(**setup["clock"]), setup["is_restart"])
        self._part = part = self._make_part()
        is_sensor = isinstance(part, Source)
        self._steady = [
            t for t, kind in part.outputs.items() if is_sensor and kind in (Image, Audio)
        ]
        self._meter = Meter(part.outputs, self._steady)
        self._background = isinstance(part, Worker) and part.background
        self._yields = spec.yields or self._background
        traced = isinstance(part, Worker) and part.outputs and not part.background
        self._publisher = Publisher(
            {**part.outputs, **({topics.trace_of(spec.name): Event} if traced else {})},
            endpoint=endpoint,
            lockstep=setup["lockstep"],
            relayed=isinstance(part, Relay),
        )
        self._subscriber = None
        if isinstance(part, Worker) and part.inputs:
            self._subscriber = Subscriber(
                *part.inputs,
                endpoint=endpoint,
                borrow=True,
                across_runs=True,
                keep_all=part.keeps_all,
                set_pace=not part.background,
                quiet=True,  # the node may take long to start
            )

    @property
    def _is_recording(self) -> bool:
        return isinstance(self._part, Source) and self._part.duration_ns is not None

    @property
    def _patience_s(self) -> float:
        """How long the process may be unresponsive before the supervisor kills it."""
        return self._part.patience_s * (_LOW_PRIORITY_PATIENCE_FACTOR if self._yields else 1)

    @property
    def _call_patience_s(self) -> float:
        """How long one call may last. In lockstep it has no limit, as parts wait for each other."""
        if self._setup["lockstep"]:
            return math.inf
        return max(self._patience_s, _RECORDING_PATIENCE_S if self._is_recording else 0)

    def run(self) -> None:
        part = self._part
        gc.freeze()  # a full collection of all that was imported would stall a frame
        threading.Thread(target=self._follow_orders, name="orders", daemon=True).start()
        duration_ns = part.duration_ns if isinstance(part, Source) else None
        self._channel.send(
            "ready",
            outputs={topic: kind.kind for topic, kind in self._publisher.topics.items()},
            inputs=list(self._subscriber.topics) if self._subscriber else [],
            duration_ns=duration_ns,
            background=self._background,
            restarts=part.restarts if isinstance(part, Worker) else duration_ns is None,
            patience_s=self._patience_s,
        )
        os.nice(_LOW_PRIORITY_NICENESS if self._yields else 0)
        try:
            if isinstance(part, Source):
                if self._setup["learned"]:
                    part.resume(self._setup["learned"])
                run_source(part, self._publisher, self._meter, self._schedule, self._send_learned)
            elif isinstance(part, Relay):
                run_relay(part, self._publisher, self._meter, self._schedule)
            elif isinstance(part, Worker):
                self._run_worker(part)
        finally:
            self._publisher.close()
            self._report()

    def _run_worker(self, worker: Worker) -> None:
        loop = WorkerLoop(
            worker, self._spec.name, self._subscriber, self._publisher, self._meter, self._schedule
        )
        loop.run(
            self._setup["learned"],
            self._send_learned,
            sheds=worker.sheds and not self._setup["lockstep"],
            lockstep=self._setup["lockstep"],
        )

    def _send_learned(self, learned: Mapping[str, Any]) -> None:
        self._channel.send("learned", state=learned)

    def _make_part(self) -> Part:
        if not self._setup["persists"]:
            return make_part(self._spec)
        return make_when_possible(
            lambda: make_part(self._spec),
            lambda error: self._channel.send("waiting", reason=explain(error)),
        )

    def _follow_orders(self) -> None:
        watchdog = Watchdog(REPORT_PERIOD_S)
        try:
            while True:
                with contextlib.suppress(queue.Empty):
                    self._execute(self._orders.get(timeout=REPORT_PERIOD_S))
                self._report()
                stuck_s = watchdog.stuck_s(self._meter.steps if self._must_progress() else None)
                if stuck_s >= (patience_s := self._call_patience_s):
                    _fail(self._channel, self._describe_hang(patience_s), hung=True)
        except Exception as error:
            _fail(self._channel, error)

    def _must_progress(self) -> bool:
        """Whether a lack of progress means a hang. A source of events may be silent for days."""
        schedule = self._schedule
        is_running = schedule.started.is_set() and not schedule.finishing.is_set()
        is_periodic = bool(self._steady) or not isinstance(self._part, Source)
        is_seeking = self._is_recording and not self._meter.steps
        return is_running and is_periodic and not (schedule.is_holding or is_seeking)

    def _describe_hang(self, stuck_s: float) -> TimeoutError:
        if isinstance(self._part, Source):
            return TimeoutError(f"it has sent nothing for {stuck_s:g} s")
        where = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
        return TimeoutError(f"it hung for {stuck_s:g} s at {where[-1].filename}:{where[-1].lineno}")

    def _execute(self, order: dict[str, Any]) -> None:
        schedule = self._schedule
        match order["op"]:
            case "link":
                if self._subscriber:
                    with contextlib.suppress(TimeoutError):  # its publisher has just died
                        self._subscriber.wait_ready(2.0, only=order["topics"])
                self._publisher.wait_ready()
                self._channel.send("linked")
            case "start":
                schedule.clock = Clock(order["start_ns"], schedule.clock.monotonic_offset_ns)
                schedule.end_ns, schedule.loop_ns = order["end_ns"], order["loop_ns"]
                schedule.started_ns = schedule.clock.now_ns()
                schedule.started.set()
            case "control" if isinstance(self._part, Source):
                self._part.control(order["command"])
            case "finish":
                schedule.finishing.set()
                schedule.started.set()

    def _report(self) -> None:
        report = self._meter.report(self._schedule.clock.now_ns())
        report["clock_jumps"] += self._part.clock_jumps
        if fault := self._part.fault or report["fault"]:
            report |= {"fault": str(fault), "valid": False}
        self._channel.send("report", report={**report, "status": masked(dict(self._part.status()))})


def _receive_orders(channel: Channel, orders: queue.SimpleQueue[dict[str, Any]]) -> None:
    """Queues the orders. When the supervisor has gone, it kills the part and its commands."""
    with contextlib.suppress(EOFError):
        while True:
            for order in channel.receive():
                orders.put(order)
    os.killpg(0, signal.SIGKILL)


def _fail(channel: Channel, error: Exception, *, hung: bool = False) -> NoReturn:
    channel.send("failed", reason=explain(error), hung=hung)
    _exit(1)


def _exit(status: int) -> NoReturn:
    sys.stdout.flush()
    os._exit(status)  # a driver's thread must not be able to hold the exit up


def main() -> NoReturn:
    keep_freed_memory()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    end = socket.socket(fileno=int(sys.argv[1]))
    end.set_inheritable(False)
    channel = Channel(end)
    orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
    threading.Thread(
        target=_receive_orders, args=(channel, orders), name="channel", daemon=True
    ).start()
    try:
        PartRunner(channel, orders).run()
    except Exception as error:
        _fail(channel, error)
    _exit(0)


if __name__ == "__main__":
    main()
