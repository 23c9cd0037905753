"""Pairs each camera frame with the IR frame nearest to it in time."""

from collections import deque
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from fusenode.sync.cadence import Cadence


@dataclass(frozen=True)
class JoinParameters:
    """These values were chosen by reasoning, and were not fitted to data."""

    default_budget_ns: int = 50_000_000
    max_ir_lag_ns: int = 1_000_000_000
    recent_delays: int = 9  # the IR's lag is the longest delay among this many frames
    ir_history: int = 64  # IR frames kept for a camera whose frames arrive late
    much_slower: float = 1.5  # the ratio of periods above which the IR is not waited for
    jitter_ns: int = 2_000_000
    clock_step_ns: int = 5_000_000_000  # a stamp further back is a new clock, not a late frame


_PARAMETERS = JoinParameters()


class Stamped(Protocol):
    stamp_ns: int
    missed: int


Frame = TypeVar("Frame", bound=Stamped)


@dataclass(frozen=True)
class Joined(Generic[Frame]):
    """A pair of frames. Either is None while its sensor is stalled or absent."""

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
    camera. Without `budget_ns`, the limit is the default budget plus the time by which IR frames
    have recently arrived later than the camera's.
    """

    def __init__(
        self, budget_ns: int | None = None, *, has_camera: bool = True, has_ir: bool = True
    ) -> None:
        self.overtaken = 0  # camera frames dropped because an IR-only result had covered their time
        self._budget_ns = _PARAMETERS.default_budget_ns if budget_ns is None else budget_ns
        self._max_lag_ns = _PARAMETERS.max_ir_lag_ns if budget_ns is None else 0
        self._ir_delays_ns: deque[int] = deque(maxlen=_PARAMETERS.recent_delays)
        self._has_camera, self._has_ir = has_camera, has_ir
        self._camera, self._ir = Cadence(), Cadence()
        self._waiting: deque[tuple[Frame, int]] = deque()  # with their arrivals
        self._history: deque[Frame] = deque(maxlen=_PARAMETERS.ir_history)
        self._unused_ir: deque[Frame] = deque(
            maxlen=_PARAMETERS.ir_history if not has_camera else 1
        )
        self._ir_after_stall: Frame | None = None
        self._started_ns: int | None = None
        self._camera_seen: tuple[int, int] | None = None  # its last arrival and stamp
        self._ir_only_until_ns = -_PARAMETERS.clock_step_ns

    @property
    def deadline_ns(self) -> int | None:
        """The time at which `pop` stops waiting for an IR frame."""
        if not self._waiting:
            return None
        camera, arrival_ns = self._waiting[0]
        return arrival_ns + self._lag_ns(camera, arrival_ns) + self._budget_ns

    def add_camera(self, frame: Frame, now_ns: int) -> None:
        self._camera.add(frame.stamp_ns, frame.missed)
        self._camera_seen = now_ns, frame.stamp_ns
        self._unused_ir.clear()
        if 0 <= self._ir_only_until_ns - frame.stamp_ns < _PARAMETERS.clock_step_ns:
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
        # The camera has stalled only if both arrivals and stamps say so. Otherwise it is merely
        # late, or a replay is paused.
        arrival_ns, stamp_ns = self._camera_seen = self._camera_seen or (now_ns, frame.stamp_ns)
        ahead_ns = frame.stamp_ns - stamp_ns
        silence_ns = min(
            now_ns - arrival_ns, ahead_ns if ahead_ns > -_PARAMETERS.clock_step_ns else -ahead_ns
        )
        if not self._has_camera or silence_ns > self._camera.stall_ns:
            self._unused_ir.append(frame)

    def pop(self, now_ns: int | None = None) -> Joined[Frame] | None:
        """Returns the next result that is ready. Without `now_ns`, it waits for no IR frame."""
        if self._waiting:
            camera, arrival_ns = self._waiting[0]
            if self._started_ns is None:
                self._started_ns = camera.stamp_ns
            if now_ns is not None and self._should_wait_for_ir(camera, arrival_ns, now_ns):
                return None
            self._waiting.popleft()
            return Joined(camera.stamp_ns, camera, self._nearest_ir(camera.stamp_ns))
        if self._unused_ir:
            ir = self._unused_ir.popleft()
            self._ir_only_until_ns = ir.stamp_ns
            return Joined(ir.stamp_ns, None, self._nearest_ir(ir.stamp_ns))
        return None

    def _lag_ns(self, camera: Frame, arrival_ns: int) -> int:
        """How long after this frame an IR frame of the same moment is likely to come."""
        if not self._ir_delays_ns:
            return 0
        lag_ns = camera.stamp_ns + max(self._ir_delays_ns) - arrival_ns
        return min(max(lag_ns, 0), self._max_lag_ns)

    def _should_wait_for_ir(self, camera: Frame, arrival_ns: int, now_ns: int) -> bool:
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
            (period_ns <= _PARAMETERS.much_slower * camera_period_ns or is_on_its_way)
            and period_ns / 2 < age_ns  # the next one would be nearer
            and age_ns <= period_ns + lag_ns + self._budget_ns  # and it is not overdue
            and latest_ns + period_ns <= now_ns + _PARAMETERS.jitter_ns
        )

    def _nearest_ir(self, stamp_ns: int) -> Frame | None:
        history = self._history
        while len(history) > 1 and history[1].stamp_ns - stamp_ns <= stamp_ns - history[0].stamp_ns:
            history.popleft()
        if not history:
            return None
        early_ns = history[0].stamp_ns - stamp_ns
        if history[0] is self._ir_after_stall and early_ns > (self._ir.period_ns or 0):
            return None  # this camera frame was captured while the IR was stalled
        return history[0] if abs(early_ns) <= self._ir.stall_ns else None
