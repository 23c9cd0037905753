"""The supervisor's record of one part: its phase, its reports, and when to restart it."""

import dataclasses
import time
from collections import Counter
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

from fusenode.core.parts import Clock
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.supervising.learned import SavedState
from fusenode.runtime.supervising.process import PartProcess
from fusewire.log_throttle import LogThrottle

_SILENCE_S = 3.0
_MIN_START_PATIENCE_S = 30.0
_BACK_OFFS_S = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_MAX_SOURCE_BACK_OFF_S = 1.0  # a source's device may come back at any moment
_MAX_STARTS_WITHOUT_OUTPUT = 5
_SETTLED_S = 3.0  # the back-off starts again for a part that has run this long


class Phase(StrEnum):
    STARTING = auto()
    READY = auto()
    LINKING = auto()
    LINKED = auto()
    RUNNING = auto()
    FINISHING = auto()
    RESTARTING = auto()
    FINISHED = auto()
    FAILED = auto()


class Child:
    """One part, across all restarts of its process. Topic names include the rig's prefix."""

    def __init__(self, spec: PartSpec, endpoint: str, clock: Clock, lockstep: bool) -> None:
        self.spec = spec
        self.name = spec.prefix + spec.name
        self.outputs: dict[str, str] = self._with_prefix(spec.expected or {})  # topic to kind
        self.inputs: list[str] = []
        self.duration_ns: int | None = None
        self.background = False
        self.restarts_after_error = spec.expected is not None
        self.report: dict[str, Any] = {}
        self.sent: Counter[str] = Counter()  # by topic, over all of its processes
        self.error: str | None = None
        self.failures = LogThrottle()  # in a row
        self.deadline_s = 0.0  # to restart, or to have finished
        self.learned = SavedState(Path(spec.state_file) if spec.state_file else None)
        self._last_error: str | None = None
        self._restarts = 0
        self._starts_without_output = 0  # in a row
        self._patience_s: float | None = None  # for a silent process
        self._start_patience_s: float | None = None
        self._setup = {
            "endpoint": endpoint,
            "clock": dataclasses.asdict(clock),
            "lockstep": lockstep,
        }
        self.spawn()

    @property
    def is_source(self) -> bool:
        return self.spec.role == "source"

    @property
    def has_process(self) -> bool:
        return self.phase not in (Phase.RESTARTING, Phase.FINISHED, Phase.FAILED)

    @property
    def is_absent(self) -> bool:
        """Whether it cannot start yet, and the node may start without it."""
        return self.spec.expected is not None and self.error is not None

    @property
    def is_over(self) -> bool:
        return self.phase in (Phase.FINISHED, Phase.FAILED)

    @property
    def may_restart(self) -> bool:
        """A part is restarted after a crash or a hang, but after an error only if it asks for that.

        A file that keeps crashing its decoder is damaged, so its source is not restarted either.
        """
        is_damaged = (
            self.duration_ns is not None
            and self._starts_without_output >= _MAX_STARTS_WITHOUT_OUTPUT
        )
        return self.restarts_after_error or not (self._raised_error or is_damaged)

    def fileno(self) -> int:
        return self._process.channel.fileno()

    def spawn(self) -> None:
        spec = self.spec
        if self._restarts and spec.on_restart:
            spec = dataclasses.replace(spec, options=spec.options | spec.on_restart)
        self._process = PartProcess()
        self._spawned_s, self._silent_s = time.monotonic(), 0.0
        self._running_since_s: float | None = None
        self._reason: str | None = None
        self._raised_error = False
        self._sent_before = self.sent
        self._starts_without_output += 1
        self.order(
            "setup",
            Phase.STARTING,
            spec=dataclasses.asdict(spec),
            persists=self.is_source and self.restarts_after_error,
            learned=self.learned.state,
            is_restart=bool(self._restarts),
            **self._setup,
        )

    def order(self, operation: str, phase: Phase, **fields: Any) -> None:
        self._process.channel.send(operation, **fields)
        self.phase = phase
        if phase is Phase.RUNNING:
            self._running_since_s = time.monotonic()

    def tell(self, command: str) -> None:
        """Passes a user's command to the source. It is thread-safe."""
        self._process.channel.send("control", command=command)

    def listen(self) -> None:
        """Call when readable. If the process has ended, the phase becomes FINISHED or FAILED."""
        try:
            messages = self._process.channel.receive()
        except EOFError:
            self.phase = Phase.FINISHED
            if how := self._process.reap():
                self.phase = Phase.FAILED
                self.error = self._last_error = self._reason or f"its process ended: {how}"
            return
        self._silent_s = 0.0
        for message in messages:
            match message["op"]:
                case "waiting":
                    self.error = self._last_error = message["reason"]
                case "ready" if self.phase is Phase.STARTING:
                    self._handle_ready(message)
                case "linked" if self.phase is Phase.LINKING:
                    self.phase = Phase.LINKED
                case "report":
                    self.report = message["report"]
                    counts = {
                        topic: stats["count"] for topic, stats in self.report["topics"].items()
                    }
                    self.sent = self._sent_before + Counter(counts)
                    if any(counts.values()):
                        self._starts_without_output = 0
                case "learned":
                    self.learned.state = message["state"]
                case "failed":
                    self._reason, self._raised_error = message["reason"], not message["hung"]

    def kill_if_unresponsive(self, period_s: float) -> None:
        """Call it every `period_s`. It reads no clock, so a pause of the machine kills nothing."""
        self._silent_s += period_s
        patience_s = self._start_patience_s if self.phase is Phase.STARTING else self._patience_s
        if self.has_process and patience_s and self._silent_s > patience_s:
            self._reason = f"it has not answered for {patience_s:.0f} s"
            self._process.kill()

    def restart_later(self) -> float:
        """Schedules a restart with back-off, and returns the delay in seconds."""
        now_s = time.monotonic()
        if self._running_since_s and now_s - self._running_since_s > _SETTLED_S:
            self.failures = LogThrottle()
        delay_s = _BACK_OFFS_S[min(self.failures.count, len(_BACK_OFFS_S) - 1)]
        if self.is_source:
            delay_s = min(delay_s, _MAX_SOURCE_BACK_OFF_S)
        self.phase, self.deadline_s = Phase.RESTARTING, now_s + delay_s
        self._restarts += 1
        return delay_s

    def stop(self) -> None:
        if self.has_process:
            self._process.stop()
        if not self.is_over:
            self.phase = Phase.FINISHED

    def health(self) -> dict[str, Any]:
        alive = self.has_process and self._silent_s <= _SILENCE_S
        health = {"skipped": 0, "rejected": 0, "clock_jumps": 0, "status": {}, **self.report}
        health["fault"] = health.get("fault") if alive and self.phase is Phase.RUNNING else None
        for flag in ("freq_ok", "valid"):
            health[flag] = alive and self.phase is Phase.RUNNING and health.get(flag, False)
        topics = self._with_prefix(health.get("topics", {}))
        if not alive or self.phase is Phase.STARTING:
            topics = {topic: {**stats, "rate_hz": 0.0} for topic, stats in topics.items()}
        return health | {
            "state": self._state(alive, health),
            "is_relay": self.spec.role == "relay",
            "alive": alive,
            "phase": self.phase.value,
            "pid": self._process.pid if self.has_process else None,
            **self._process.usage.read(),
            "restarts": self._restarts,
            "error": self.error,
            "last_error": self._last_error,
            "topics": topics,
            "skipped_of": self._with_prefix(health.get("skipped_of", {})),
        }

    def _state(self, alive: bool, health: dict[str, Any]) -> str:
        """The phase, or what is wrong, in a word or two."""
        if self.phase is not Phase.RUNNING:
            return "waiting" if self.phase is Phase.STARTING and self.error else self.phase.value
        if not alive:
            return "not answering"
        if not health["valid"]:
            return str(health["fault"] or "rejecting input")
        if self.spec.role == "relay" and health["status"].get("link") == "down":
            return "link down"
        return "running" if health["freq_ok"] else "stalled" if self.is_source else "skipping"

    def _handle_ready(self, message: dict[str, Any]) -> None:
        self.outputs = self._with_prefix(message["outputs"])
        self.inputs = [self.spec.prefix + topic for topic in message["inputs"]]
        self.duration_ns, self.background = message["duration_ns"], message["background"]
        self.restarts_after_error, self._patience_s = message["restarts"], message["patience_s"]
        if self._start_patience_s is None:
            self._start_patience_s = _MIN_START_PATIENCE_S + 3 * (
                time.monotonic() - self._spawned_s
            )
        self.phase, self.error = Phase.READY, None

    def _with_prefix(self, by_topic: dict[str, Any]) -> dict[str, Any]:
        return {self.spec.prefix + topic: value for topic, value in by_topic.items()}
