"""camera/image and ir/image in; ir/alignment out. It works on about one pair a second."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from fusenode.imaging.calibration import Calibration
from fusenode.imaging.registration import Aligner
from fusenode.imaging.thermal import Box, ThermalSettings
from fusenode.sync.join import Joined
from fusenode.workers.joining import SENSORS, JoiningWorker, fault_of
from fusewire import Image, Message, State, topics

log = logging.getLogger(__name__)

_PERIOD_NS = 1_000_000_000
_GOOD_SKEW_S = 0.02  # in a pan, skew looks like misalignment


class AlignmentWorker(JoiningWorker):
    inputs = SENSORS
    background = True
    patience_s = 40.0  # a search takes seconds

    def __init__(
        self, calibration: str | None = None, palette: str = "auto", masks: tuple[Box, ...] = ()
    ) -> None:
        super().__init__(SENSORS, latency_budget_ms=None)
        self.outputs = {topics.ALIGNMENT: State}
        given = Calibration.load(calibration) if calibration else None
        self._thermal = ThermalSettings(palette, masks)
        self._aligner = Aligner(given, self._thermal)
        self._found: Calibration | None = None
        self._revision = 0
        self._looked_ns: int | None = None

    def status(self) -> dict[str, Any]:
        return {"alignment": self._aligner.status, "revision": self._revision}

    def learned(self) -> dict[str, Any] | None:
        found = self._found
        return {"revision": self._revision, "calibration": found.to_dict()} if found else None

    def resume(self, learned: Mapping[str, Any]) -> None:
        found, self._revision = (
            Calibration.from_dict(learned["calibration"]),
            int(learned["revision"]),
        )
        self._found, self._aligner = found, Aligner(found, self._thermal)

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        if not (joined.camera and joined.ir and self._is_due(joined)):
            return
        if fault_of(joined.camera) or fault_of(joined.ir):
            return
        self._looked_ns = joined.stamp_ns
        if found := self._aligner.update(joined.camera.data, joined.ir.data):
            if self._found is None:
                log.info("found how the IR picture lies on the camera's")
            self._found = found
            self._revision += 1
        if state := self.learned():  # every time, for a subscriber that starts later
            yield State(topics.ALIGNMENT, state, joined.stamp_ns)

    def _is_due(self, joined: Joined[Image]) -> bool:
        if self._looked_ns is None:
            return True
        periods = 1 if joined.ir_age_s <= _GOOD_SKEW_S else 2
        return abs(joined.stamp_ns - self._looked_ns) >= periods * _PERIOD_NS
