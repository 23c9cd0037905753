"""Starts a node's parts together, keeps them running, and ends them in order."""

import logging
import select
import threading
import time
from collections.abc import Callable, Iterable

from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.description import describe
from fusenode.runtime.planning.plan import Plan, plan_recorder, plan_services
from fusenode.runtime.supervising.child import Child, Phase
from fusenode.runtime.supervising.health import within
from fusenode.runtime.supervising.reporting import Reporter, log_summary, wiring
from fusenode.runtime.supervising.systemd import Notifier
from fusewire import Gateway
from fusewire.gateway.local_users import LocalUsers
from fusewire.messages import KINDS

log = logging.getLogger(__name__)

_TICK_S = 0.05
_HEALTH_PERIOD_S = 0.5
_REMINDER_S = 20.0
_LEAD_NS = 100_000_000  # for recordings to decode their first frames
_LATE_SOURCE_NS = 500_000_000
_URGENT_FINISH_S, _NORMAL_FINISH_S = 2.0, 30.0  # how long a part may take to finish


class Supervisor:
    """Runs a plan's parts. In `lockstep`, publishers wait for their subscribers."""

    def __init__(self, plan: Plan, *, lockstep: bool = False) -> None:
        self._plan, self._launch, self._lockstep = plan, plan.launch, lockstep
        self._systemd = Notifier()
        now_ns = time.time_ns()
        self._clock = Clock(now_ns, now_ns - time.monotonic_ns())
        self._children: list[Child] = []
        self._schedule: dict[str, int | None] = {}
        self._interrupted = self._ending = False
        self._started = threading.Event()
        self._reported_s = 0.0

    def interrupt(self) -> None:
        """Stops the node, and is safe in a signal handler. Subscribers wait for a restart."""
        self._interrupted = True

    def tell(self, name: str, command: str) -> None:
        """Passes a user's command to a source, once the node has started. Safe from any thread."""
        self._started.wait()
        next(child for child in self._children if child.name == name).tell(command)

    def wait_for_endpoint(self) -> str:
        """Returns the node's endpoint, once the node has started. Safe from any thread."""
        self._started.wait()
        return self._gateway.endpoint

    def run(self) -> bool:
        """Runs the node to its end, and returns whether no part failed."""
        network, users = self._plan.network, LocalUsers(self._launch.users, self._plan.group)
        self._gateway = gateway = Gateway(self._launch.endpoint, network, self._clock.now_ns, users)
        finished = False
        try:
            self._reporter = Reporter(self._launch.all_rigs, gateway, self._clock, self._systemd)
            with self._reporter:
                if self._start():
                    self._keep_running()
                    finished = not self._interrupted
                    self._systemd.send("STOPPING=1")
                    self._finish()
                    self._reporter.report(self._children)
                    log_summary(self._children)
        finally:
            for child in self._children:
                child.stop()
                child.learned.save(now=True)
            gateway.close(finished=finished)
        return not any(child.phase is Phase.FAILED for child in self._children)

    def _start(self) -> bool:
        """Nothing is published before every reader is linked, so no first message is lost."""
        plan, children = self._plan, self._children
        if not self._spawn([*plan.specs, *plan_services(plan, self._gateway.endpoint)]):
            return False
        for name, rig in self._launch.all_rigs.items():
            description = describe(rig, plan.routings[name], wiring(name, children), name)
            self._reporter.descriptions[name] = description
            if not self._spawn(plan_recorder(plan, name, description)):
                return False
        self._warn_of_unpublished_inputs()
        if not self._wait_for_subscribers():
            return False
        present = [child for child in children if child.phase is Phase.READY]
        for child in present:
            self._link(child)
        if not self._wait_until(lambda: all(child.phase is not Phase.LINKING for child in present)):
            return False
        start_ns, duration_s = self._clock.now_ns() + _LEAD_NS, self._launch.duration_s
        longest_ns = max(child.duration_ns or 0 for child in children)
        self._schedule = {
            "start_ns": start_ns,
            "end_ns": start_ns + round(duration_s * 1e9) if duration_s else None,
            "loop_ns": longest_ns if self._launch.loop else None,  # all together, to stay in step
        }
        log.info("publishing at %s", self._gateway.endpoint)
        if plan.network:
            who = "ANYBODY, with no key" if plan.network.insecure else "allowed keys"
            log.info("listening at %s for %s", plan.network.address, who)
        self._systemd.send("READY=1")
        self._started.set()
        return True

    def _spawn(self, specs: Iterable[PartSpec]) -> bool:
        for spec in specs:
            if any(child.name == spec.prefix + spec.name for child in self._children):
                raise InputError(f"two parts are called {spec.name!r}; rename or remove one")
            self._children.append(Child(spec, self._gateway.endpoint, self._clock, self._lockstep))

        def unready() -> list[str]:
            return [
                c.name for c in self._children if c.phase is not Phase.READY and not c.is_absent
            ]

        while unready() and not self._interrupted:
            remind_s = time.monotonic() + _REMINDER_S
            self._wait_until(lambda: not unready() or time.monotonic() > remind_s)  # noqa: B023
            if unready() and not self._interrupted:
                log.info("still waiting for %s to start", ", ".join(unready()))
        return not self._interrupted

    def _warn_of_unpublished_inputs(self) -> None:
        """A plug-in's input may be mistyped. It is no error, as another program may publish it."""
        offered = {*self._gateway.directory.topics}.union(*(c.outputs for c in self._children))
        for child in self._children:
            for topic in child.inputs if child.spec.folder else ():
                if topic not in offered and not topic.startswith(f"{child.spec.prefix}node/"):
                    log.warning("%s: nothing publishes its input %s yet", child.name, topic)

    def _wait_for_subscribers(self) -> bool:
        wanted = self._launch.wait_for
        offered = [topic for child in self._children for topic in child.outputs]
        if unknown := [topic for topic in wanted if topic not in offered]:
            raise InputError(f"cannot wait for {unknown[0]}; choose from {', '.join(offered)}")
        if wanted:
            log.info(
                "waiting at %s for subscribers of %s", self._gateway.endpoint, ", ".join(wanted)
            )

        def has_outside_reader(topic: str) -> bool:
            listing = self._gateway.directory.topics.get(topic)
            own = sum(topic in child.inputs for child in self._children)
            return listing is not None and listing.subscribers > own

        return self._wait_until(lambda: all(map(has_outside_reader, wanted)))

    def _keep_running(self) -> None:
        sources = [child for child in self._children if child.is_source]
        end_ns = self._schedule["end_ns"]

        def is_done() -> bool:
            if sources and all(source.is_over for source in sources):
                return True
            return end_ns is not None and self._clock.now_ns() > end_ns + _LATE_SOURCE_NS

        self._wait_until(is_done)

    def _finish(self) -> None:
        """Finishes the sources first, and then each worker once its inputs' publishers are done."""
        self._ending = True
        while active := [c for c in self._children if not c.is_over and not c.background]:
            still_published = {topic for child in active for topic in child.outputs}
            drained = [
                c for c in active if still_published.isdisjoint(set(c.inputs) - c.outputs.keys())
            ]
            for child in drained or active:  # workers that feed each other end together
                self._advance_finishing(child)
            self._poll_children()

    def _advance_finishing(self, child: Child) -> None:
        now_s = time.monotonic()
        # A recorder, which is not restarted, needs time to close its file.
        is_urgent = child.is_source or (self._interrupted and child.restarts_after_error)
        deadline_s = now_s + (_URGENT_FINISH_S if is_urgent else _NORMAL_FINISH_S)
        if child.phase is Phase.RUNNING:
            child.order("finish", Phase.FINISHING)
            child.deadline_s = deadline_s
        elif child.phase is Phase.FINISHING and now_s < child.deadline_s:
            child.deadline_s = min(child.deadline_s, deadline_s)
        else:
            child.stop()
            if not is_urgent:
                log.error("%s: did not finish its work", child.name)
                child.phase = Phase.FAILED

    def _wait_until(self, condition: Callable[[], bool]) -> bool:
        while not self._interrupted and not condition():
            self._poll_children()
        return not self._interrupted

    def _poll_children(self) -> None:
        if self._schedule and not self._ending:
            for child in self._children:
                self._advance_starting(child)
        listening = [child for child in self._children if child.has_process]
        for child in select.select(listening, [], [], _TICK_S)[0]:
            error = child.error
            child.listen()
            if child.is_over:
                self._handle_exit(child)
            elif child.error and child.error != error:
                log.warning("%s: %s; waiting for it", child.name, child.error)
        if time.monotonic() - self._reported_s > _HEALTH_PERIOD_S:
            for child in self._children:
                child.kill_if_unresponsive(_HEALTH_PERIOD_S)
                child.learned.save()
            self._reported_s = time.monotonic()
            self._reporter.report(self._children)

    def _advance_starting(self, child: Child) -> None:
        match child.phase:
            case Phase.RESTARTING if time.monotonic() > child.deadline_s:
                child.spawn()
            case Phase.READY:
                self._link(child)
            case Phase.LINKED:
                child.order("start", Phase.RUNNING, **self._schedule)

    def _link(self, child: Child) -> None:
        present = [c for c in self._children if c.has_process and c.phase is not Phase.STARTING]
        offered = {topic: kind for other in present for topic, kind in other.outputs.items()}
        child.order("link", Phase.LINKING, topics=list(within(child.spec.prefix, offered)))

    def _handle_exit(self, child: Child) -> None:
        problem = f"{child.name}: {child.error or 'it ended at once'}"
        if not self._schedule and not child.is_absent:
            raise InputError(problem)
        if child.phase is Phase.FAILED:
            if child.may_restart and not self._ending:
                delay_s = child.restart_later()
                if child.failures.should_log():
                    log.warning(
                        "%s; restarting it%s", problem, f" in {delay_s:g} s" * bool(delay_s)
                    )
                return
            log.error("%s", problem)
        if not self._interrupted:
            self._gateway.end_topics({topic: KINDS[kind] for topic, kind in child.outputs.items()})
