"""Decides which pairs of pictures are aligned, for the live node and `fuse` alike."""

from typing import Any

from numpy.typing import NDArray

from fusenode.imaging.calibration import Calibration
from fusenode.imaging.registration import Aligner
from fusenode.imaging.thermal import ThermalSettings

_PERIOD_NS = 1_000_000_000
_GOOD_SKEW_S = 0.02  # while the rig turns, a time difference looks like misalignment


class PeriodicAligner:
    """Aligns about one pair a second, starting from `calibration` if one is given."""

    def __init__(self, calibration: Calibration | None, thermal: ThermalSettings) -> None:
        self._thermal = thermal
        self._aligned_ns: int | None = None
        self.restart_from(calibration)

    @property
    def status(self) -> str:
        """The status of the underlying Aligner, such as "aligned"."""
        return self._aligner.status

    def restart_from(self, calibration: Calibration | None) -> None:
        """Forgets the evidence so far, and refines `calibration` from now on."""
        self._aligner = Aligner(calibration, self._thermal)

    def is_due(self, time_ns: int, skew_s: float = 0.0, *, may_jump_back: bool = False) -> bool:
        """Whether to align the pair of this time. One that is out of step waits twice as long.

        With `may_jump_back`, a pair from well before the last aligned one is due as well.
        """
        if self._aligned_ns is None:
            return True
        elapsed_ns = time_ns - self._aligned_ns
        period_ns = _PERIOD_NS if skew_s <= _GOOD_SKEW_S else 2 * _PERIOD_NS
        return (abs(elapsed_ns) if may_jump_back else elapsed_ns) >= period_ns

    def update(self, visible: NDArray[Any], ir: NDArray[Any], time_ns: int) -> Calibration | None:
        """Aligns one pair, and returns the calibration if it has changed."""
        self._aligned_ns = time_ns
        return self._aligner.update(visible, ir)
