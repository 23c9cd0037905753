"""Joins each camera frame with the frame of every other imager that is nearest to it in time."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from fusenode.sync.cadence import Cadence


@dataclass(frozen=True)
class JoinParameters:
    """These values were chosen by reasoning, and were not fitted to data."""

    default_budget_ns: int = 50_000_000
    max_lag_ns: int = 1_000_000_000
    recent_delays: int = 9  # an imager's lag is the longest delay among this many frames
    history: int = 64  # an imager's frames kept for a camera whose frames arrive late
    much_slower: float = 1.5  # the ratio of periods above which an imager is not waited for
    jitter_ns: int = 2_000_000
    clock_step_ns: int = 5_000_000_000  # a stamp further back is a new clock, not a late frame


_PARAMETERS = JoinParameters()


class Stamped(Protocol):
    stamp_ns: int
    missed: int


Frame = TypeVar("Frame", bound=Stamped)


@dataclass(frozen=True)
class Joined(Generic[Frame]):
    """The frames of one moment. Each is None while its sensor is stalled or absent."""

    stamp_ns: int
    camera: Frame | None
    others: tuple[Frame | None, ...]

    @property
    def frames(self) -> tuple[Frame | None, ...]:
        return self.camera, *self.others

    @property
    def skews_ns(self) -> list[int]:
        """How much older each of the other frames is."""
        return [self.stamp_ns - frame.stamp_ns if frame else 0 for frame in self.others]

    @property
    def ages_s(self) -> list[float]:
        return [abs(skew_ns) / 1e9 for skew_ns in self.skews_ns]


class Join(Generic[Frame]):
    """Gives one result for each camera frame.

    While the camera stalls, it gives one for each frame of the first other imager that delivers.

    A camera frame waits, for `budget_ns` at most, only for another imager's frame that has already
    been captured and would match it better. It does not wait for the next frame of a much slower
    imager. Without `budget_ns`, the limit is the default budget plus the time by which that
    imager's frames have recently arrived later than the camera's.

    `has_camera` and `has_others` say which imagers are expected to deliver.
    """

    def __init__(
        self,
        budget_ns: int | None = None,
        *,
        has_camera: bool = True,
        has_others: Sequence[bool] = (True,),
    ) -> None:
        self.overtaken = 0  # camera frames dropped because a result without them covered their time
        self._has_camera = has_camera
        self._camera = Cadence()
        self._others: list[_Imager[Frame]] = [_Imager(budget_ns, has) for has in has_others]
        self._waiting: deque[tuple[Frame, int]] = deque()  # with their arrivals
        self._stand_ins_ns: deque[int] = deque(maxlen=1 if has_camera else _PARAMETERS.history)
        self._started_ns: int | None = None
        self._polled_ns = 0  # when `pop` last decided to wait
        self._camera_seen: tuple[int, int] | None = None  # its last arrival and stamp
        self._without_camera_until_ns = -_PARAMETERS.clock_step_ns

    @property
    def deadline_ns(self) -> int | None:
        """The time at which `pop` next stops waiting for an imager."""
        if not self._waiting:
            return None
        camera, arrival_ns = self._waiting[0]
        deadlines_ns = [imager.deadline_ns(camera, arrival_ns) for imager in self._others]
        return min((ns for ns in deadlines_ns if ns > self._polled_ns), default=max(deadlines_ns))

    def add_camera(self, frame: Frame, now_ns: int) -> None:
        self._camera.add(frame.stamp_ns, frame.missed)
        self._camera_seen = now_ns, frame.stamp_ns
        self._stand_ins_ns.clear()
        if self._is_covered(frame):
            self.overtaken += 1
        else:
            self._waiting.append((frame, now_ns))

    def add_other(self, index: int, frame: Frame, now_ns: int) -> None:
        """Adds a frame of the imager that has this place in `has_others`."""
        self._others[index].add(frame, now_ns)
        # The camera has stalled only if both arrivals and stamps say so. Otherwise it is merely
        # late, or a replay is paused.
        arrival_ns, stamp_ns = self._camera_seen = self._camera_seen or (now_ns, frame.stamp_ns)
        ahead_ns = frame.stamp_ns - stamp_ns
        silence_ns = min(
            now_ns - arrival_ns, ahead_ns if ahead_ns > -_PARAMETERS.clock_step_ns else -ahead_ns
        )
        if self._has_camera and silence_ns <= self._camera.stall_ns:
            return
        if any(earlier.delivers_at(frame.stamp_ns) for earlier in self._others[:index]):
            return
        if len(self._others) == 1 or not self._is_covered(frame):  # by a quicker imager's result
            self._stand_ins_ns.append(frame.stamp_ns)

    def pop(self, now_ns: int | None = None) -> Joined[Frame] | None:
        """Returns the next result that is ready. Without `now_ns`, it waits for no frame."""
        if self._waiting:
            camera, arrival_ns = self._waiting[0]
            if self._started_ns is None:
                self._started_ns = camera.stamp_ns
            if now_ns is not None and self._should_wait(camera, arrival_ns, now_ns):
                self._polled_ns = now_ns
                return None
            self._waiting.popleft()
            return self._joined(camera.stamp_ns, camera)
        if self._stand_ins_ns:
            self._without_camera_until_ns = stamp_ns = self._stand_ins_ns.popleft()
            return self._joined(stamp_ns, None)
        return None

    def _is_covered(self, frame: Frame) -> bool:
        return 0 <= self._without_camera_until_ns - frame.stamp_ns < _PARAMETERS.clock_step_ns

    def _should_wait(self, camera: Frame, arrival_ns: int, now_ns: int) -> bool:
        is_first = camera.stamp_ns == self._started_ns
        return any(
            imager.is_awaited(camera, arrival_ns, now_ns, self._camera.period_ns, is_first)
            for imager in self._others
        )

    def _joined(self, stamp_ns: int, camera: Frame | None) -> Joined[Frame]:
        return Joined(stamp_ns, camera, tuple(imager.nearest(stamp_ns) for imager in self._others))


class _Imager(Generic[Frame]):
    """The recent frames and the timing of one imager other than the camera."""

    def __init__(self, budget_ns: int | None, is_expected: bool) -> None:
        self._budget_ns = _PARAMETERS.default_budget_ns if budget_ns is None else budget_ns
        self._max_lag_ns = _PARAMETERS.max_lag_ns if budget_ns is None else 0
        self._is_expected = is_expected
        self._cadence = Cadence()
        self._delays_ns: deque[int] = deque(maxlen=_PARAMETERS.recent_delays)
        self._history: deque[Frame] = deque(maxlen=_PARAMETERS.history)
        self._after_stall: Frame | None = None

    def add(self, frame: Frame, now_ns: int) -> None:
        self._cadence.add(frame.stamp_ns, frame.missed)
        self._delays_ns.append(now_ns - frame.stamp_ns)
        if self._history and frame.stamp_ns < self._history[-1].stamp_ns:
            self._history.clear()
        if self._history and not self.delivers_at(frame.stamp_ns):
            self._after_stall = frame
        self._history.append(frame)

    def delivers_at(self, stamp_ns: int) -> bool:
        """Whether its latest frame is too recent for it to have stalled by that time."""
        history = self._history
        return bool(history) and abs(stamp_ns - history[-1].stamp_ns) <= self._cadence.stall_ns

    def deadline_ns(self, camera: Frame, arrival_ns: int) -> int:
        return arrival_ns + self._lag_ns(camera, arrival_ns) + self._budget_ns

    def is_awaited(
        self,
        camera: Frame,
        arrival_ns: int,
        now_ns: int,
        camera_period_ns: int | None,
        is_first: bool,
    ) -> bool:
        """Whether a frame that matches the camera's better is about to arrive."""
        lag_ns = self._lag_ns(camera, arrival_ns)
        if now_ns >= arrival_ns + lag_ns + self._budget_ns:
            return False
        if not self._history:
            return self._is_expected and is_first
        latest_ns = self._history[-1].stamp_ns
        age_ns = camera.stamp_ns - latest_ns
        camera_period_ns = camera_period_ns or self._budget_ns
        period_ns = self._cadence.period_ns or camera_period_ns
        is_on_its_way = lag_ns > self._budget_ns and age_ns >= period_ns
        return (
            (period_ns <= _PARAMETERS.much_slower * camera_period_ns or is_on_its_way)
            and period_ns / 2 < age_ns  # the next one would be nearer
            and age_ns <= period_ns + lag_ns + self._budget_ns  # and it is not overdue
            and latest_ns + period_ns <= now_ns + _PARAMETERS.jitter_ns
        )

    def nearest(self, stamp_ns: int) -> Frame | None:
        """Returns the frame nearest to that time, and forgets those before it."""
        history = self._history
        while len(history) > 1 and history[1].stamp_ns - stamp_ns <= stamp_ns - history[0].stamp_ns:
            history.popleft()
        if not history:
            return None
        early_ns = history[0].stamp_ns - stamp_ns
        if history[0] is self._after_stall and early_ns > (self._cadence.period_ns or 0):
            return None  # the imager was stalled at that time
        return history[0] if abs(early_ns) <= self._cadence.stall_ns else None

    def _lag_ns(self, camera: Frame, arrival_ns: int) -> int:
        """How long after the camera's frame one of the same moment is likely to come."""
        if not self._delays_ns:
            return 0
        lag_ns = camera.stamp_ns + max(self._delays_ns) - arrival_ns
        return min(max(lag_ns, 0), self._max_lag_ns)
