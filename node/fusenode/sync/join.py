"""Pairs each camera frame with the IR frame nearest to it in time."""

from collections import deque
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from fusenode.sync.cadence import Cadence

DEFAULT_BUDGET_NS = 50_000_000
MAX_IR_LAG_NS = 1_000_000_000
_IR_HISTORY = 64  # frames kept for a camera that runs late
_MUCH_SLOWER = 1.5
_JITTER_NS = 2_000_000
_CLOCK_STEP_NS = 5_000_000_000  # a stamp further back than this is a new clock, not a late frame


class Stamped(Protocol):
    stamp_ns: int
    missed: int


Frame = TypeVar("Frame", bound=Stamped)


@dataclass(frozen=True)
class Joined(Generic[Frame]):
    """A side is None while its sensor is stalled or absent."""

    stamp_ns: int
    camera: Frame | None
    ir: Frame | None

    @property
    def skew_ns(self) -> int:
        """How much older the IR frame is."""
        return self.stamp_ns - self.ir.stamp_ns if self.ir else 0

    @property
    def ir_age_s(self) -> float:
        return abs(self.skew_ns) / 1e9


class Join(Generic[Frame]):
    """Gives one result for each camera frame, and one for each IR frame while the camera stalls.

    A camera frame waits, for `budget_ns` at most, only for an IR frame that has already been
    captured and would match it better. It does not wait for the next frame of a much slower IR
    camera. Without `budget_ns`, it has the default one beyond the time by which the IR has lately
    been arriving later than the camera.
    """

    def __init__(
        self, budget_ns: int | None = None, *, has_camera: bool = True, has_ir: bool = True
    ) -> None:
        self.overtaken = 0  # camera frames that came after the IR had already stood in for them
        self._budget_ns = DEFAULT_BUDGET_NS if budget_ns is None else budget_ns
        self._max_lag_ns = MAX_IR_LAG_NS if budget_ns is None else 0
        self._ir_delays_ns: deque[int] = deque(maxlen=9)
        self._has_camera, self._has_ir = has_camera, has_ir
        self._camera, self._ir = Cadence(), Cadence()
        self._waiting: deque[tuple[Frame, int]] = deque()  # with their arrivals
        self._history: deque[Frame] = deque(maxlen=_IR_HISTORY)
        self._unused_ir: deque[Frame] = deque(maxlen=_IR_HISTORY if not has_camera else 1)
        self._ir_after_stall: Frame | None = None
        self._started_ns: int | None = None
        self._camera_seen: tuple[int, int] | None = None  # its last arrival and stamp
        self._stood_in_until_ns = -_CLOCK_STEP_NS

    @property
    def deadline_ns(self) -> int | None:
        """When `pop` stops waiting."""
        if not self._waiting:
            return None
        camera, arrival_ns = self._waiting[0]
        return arrival_ns + self._lag_ns(camera, arrival_ns) + self._budget_ns

    def add_camera(self, frame: Frame, now_ns: int) -> None:
        self._camera.add(frame.stamp_ns, frame.missed)
        self._camera_seen = now_ns, frame.stamp_ns
        self._unused_ir.clear()
        if 0 <= self._stood_in_until_ns - frame.stamp_ns < _CLOCK_STEP_NS:
            self.overtaken += 1
        else:
            self._waiting.append((frame, now_ns))

    def add_ir(self, frame: Frame, now_ns: int) -> None:
        self._ir.add(frame.stamp_ns, frame.missed)
        self._ir_delays_ns.append(now_ns - frame.stamp_ns)
        if self._history and frame.stamp_ns < self._history[-1].stamp_ns:
            self._history.clear()
        if self._history and frame.stamp_ns - self._history[-1].stamp_ns > self._ir.stall_ns:
            self._ir_after_stall = frame
        self._history.append(frame)
        # By both clocks: a late camera is not stalled, and nor is one in a paused replay.
        arrival_ns, stamp_ns = self._camera_seen = self._camera_seen or (now_ns, frame.stamp_ns)
        ahead_ns = frame.stamp_ns - stamp_ns
        silence_ns = min(now_ns - arrival_ns, ahead_ns if ahead_ns > -_CLOCK_STEP_NS else -ahead_ns)
        if not self._has_camera or silence_ns > self._camera.stall_ns:
            self._unused_ir.append(frame)

    def pop(self, now_ns: int | None = None) -> Joined[Frame] | None:
        """The next result that is ready. Without `now_ns`, nothing waits."""
        if self._waiting:
            camera, arrival_ns = self._waiting[0]
            if self._started_ns is None:
                self._started_ns = camera.stamp_ns
            if now_ns is not None and self._awaits_ir(camera, arrival_ns, now_ns):
                return None
            self._waiting.popleft()
            return Joined(camera.stamp_ns, camera, self._nearest_ir(camera.stamp_ns))
        if self._unused_ir:
            ir = self._unused_ir.popleft()
            self._stood_in_until_ns = ir.stamp_ns
            return Joined(ir.stamp_ns, None, self._nearest_ir(ir.stamp_ns))
        return None

    def _lag_ns(self, camera: Frame, arrival_ns: int) -> int:
        """How long after this frame an IR frame of the same moment is likely to come."""
        if not self._ir_delays_ns:
            return 0
        lag_ns = camera.stamp_ns + max(self._ir_delays_ns) - arrival_ns
        return min(max(lag_ns, 0), self._max_lag_ns)

    def _awaits_ir(self, camera: Frame, arrival_ns: int, now_ns: int) -> bool:
        lag_ns = self._lag_ns(camera, arrival_ns)
        if now_ns >= arrival_ns + lag_ns + self._budget_ns:
            return False
        if not self._history:
            return self._has_ir and camera.stamp_ns == self._started_ns
        latest_ns = self._history[-1].stamp_ns
        age_ns = camera.stamp_ns - latest_ns
        camera_period_ns = self._camera.period_ns or self._budget_ns
        period_ns = self._ir.period_ns or camera_period_ns
        is_on_its_way = lag_ns > self._budget_ns and age_ns >= period_ns
        return (
            (period_ns <= _MUCH_SLOWER * camera_period_ns or is_on_its_way)
            and period_ns / 2 < age_ns  # the next one would be nearer
            and age_ns <= period_ns + lag_ns + self._budget_ns  # and it is not hopelessly late
            and latest_ns + period_ns <= now_ns + _JITTER_NS
        )

    def _nearest_ir(self, stamp_ns: int) -> Frame | None:
        history = self._history
        while len(history) > 1 and history[1].stamp_ns - stamp_ns <= stamp_ns - history[0].stamp_ns:
            history.popleft()
        if not history:
            return None
        early_ns = history[0].stamp_ns - stamp_ns
        if history[0] is self._ir_after_stall and early_ns > (self._ir.period_ns or 0):
            return None  # a late camera is still showing the time of the stall
        return history[0] if abs(early_ns) <= self._ir.stall_ns else None
