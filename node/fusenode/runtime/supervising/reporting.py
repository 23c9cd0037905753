"""Reports the node's state on node/health and node/launch, to systemd, and in the log."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

from fusenode.core.parts import Clock
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.supervising.child import Child
from fusenode.runtime.supervising.health import Usage, parts_of_rig, with_skips, within
from fusenode.runtime.supervising.systemd import Notifier
from fusewire import Gateway, Health, Publisher, State, topics

log = logging.getLogger(__name__)

_TOPICS = {topics.HEALTH: Health, topics.LAUNCH: State}
_WALL_STEP_S = 1.0


class Reporter(contextlib.ExitStack):
    def __init__(
        self, rigs: Iterable[str], gateway: Gateway, clock: Clock, systemd: Notifier
    ) -> None:
        super().__init__()
        self.descriptions: dict[str, dict[str, Any]] = {}  # by rig, once its parts are known
        self._gateway, self._clock, self._systemd = gateway, clock, systemd
        self._logged_offset_s = 0.0
        self._usage = Usage(os.getpid())
        self._publishers = {
            rig: self.enter_context(Publisher(_TOPICS, endpoint=f"{gateway.endpoint}/{rig}"))
            for rig in rigs
        }

    def report(self, children: Sequence[Child]) -> None:
        now_ns = self._clock.now_ns()
        parts = with_skips({child.name: child.health() for child in children})
        node = {
            "dropped": self._gateway.dropped,
            "uptime_s": round((now_ns - self._clock.start_ns) / 1e9),
            "wall_clock_offset_s": self._watch_wall_clock(),
            "pid": os.getpid(),
            **self._usage.read(),
        }
        for rig, publisher in self._publishers.items():
            shown = parts_of_rig(topics.prefix_of(rig), parts)
            publisher.publish(Health(topics.HEALTH, {"parts": shown, **node}, now_ns))
            if rig in self.descriptions:
                publisher.publish(State(topics.LAUNCH, self.descriptions[rig], now_ns))
        if self._gateway.is_serving:
            troubled = [f"{n}: {p['state']}" for n, p in parts.items() if p["state"] != "running"]
            status = ", ".join(troubled) or "all parts are running"
            self._systemd.send("WATCHDOG=1", f"STATUS={status}")

    def _watch_wall_clock(self) -> float:
        """How far the machine's clock is ahead of the node's, which does not follow its steps."""
        offset_s = round((time.time_ns() - self._clock.now_ns()) / 1e9, 1) + 0.0  # never -0.0
        if abs(offset_s - self._logged_offset_s) >= _WALL_STEP_S:
            self._logged_offset_s = offset_s
            log.warning(
                "the machine's clock has stepped, and is now %+.1f s from the node's stamps; "
                "restart the node to take up the new time",
                offset_s,
            )
        return offset_s


def wiring(rig: str, children: Sequence[Child]) -> dict[str, Any]:
    """Lists the rig's parts with their inputs and outputs, without the rig's prefix."""
    return {
        child.spec.name: {
            "role": child.spec.role,
            "inputs": sorted(topic.removeprefix(child.spec.prefix) for topic in child.inputs),
            "outputs": within(child.spec.prefix, child.outputs),
        }
        | _lessons_of(child.spec)
        for child in children
        if child.spec.rig == rig
    }


def _lessons_of(spec: PartSpec) -> dict[str, str]:
    """Tells a recorder where a recogniser keeps its lessons. A plug-in's options are private."""
    path = None if spec.folder else spec.options.get("lessons")
    return {"lessons": path} if path else {}


def log_summary(children: Sequence[Child]) -> None:
    counts = [
        f"{count} {topic}"
        for child in children
        for topic, count in child.sent.items()
        if not child.background and not topic.startswith(("node/", "packets/"))
    ]
    skipped = sum(child.report.get("skipped", 0) for child in children)
    log.info("published %s; workers skipped %d", ", ".join(counts) or "nothing", skipped)
