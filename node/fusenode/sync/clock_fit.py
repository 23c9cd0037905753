"""Maps a device's own time onto the node's clock."""

from collections import deque
from typing import NamedTuple

WINDOW_NS = 5_000_000_000  # outlasts a short network stall; 100 ppm of drift is 0.5 ms in it


class _Observation(NamedTuple):
    arrival_ns: int
    offset_ns: int


class LeastOffset:
    """The minimum over the recent past of (arrival - device time).

    Buffers and networks only ever add delay, so the earliest arrival gives the best estimate.
    """

    def __init__(self) -> None:
        self._candidates: deque[_Observation] = (
            deque()
        )  # offsets ascend, so the first is the minimum

    def add(self, device_ns: int, arrival_ns: int) -> int:
        candidates, offset_ns = self._candidates, arrival_ns - device_ns
        while candidates and candidates[-1].offset_ns >= offset_ns:
            candidates.pop()
        candidates.append(_Observation(arrival_ns, offset_ns))
        while candidates[0].arrival_ns < arrival_ns - WINDOW_NS:
            candidates.popleft()
        return candidates[0].offset_ns


class ClockFit:
    """Stamps a message with its device time plus the least offset. Stamps always increase."""

    def __init__(self) -> None:
        self._least = LeastOffset()
        self._device_ns = 0
        self._stamp_ns = 0

    def restart(self) -> None:
        """Call it when the device's time has jumped, for example after lost samples."""
        self._least = LeastOffset()

    def stamp(self, device_ns: int, arrival_ns: int) -> int:
        if device_ns <= self._device_ns:
            self.restart()
        self._device_ns = device_ns
        self._stamp_ns = max(device_ns + self._least.add(device_ns, arrival_ns), self._stamp_ns + 1)
        return self._stamp_ns
