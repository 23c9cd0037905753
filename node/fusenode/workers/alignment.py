"""The worker that aligns two sensors' pictures in the background."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fusenode.core.description import USUAL_FUSION_TOPICS, alignment_topic
from fusenode.imaging.calibration import Calibration
from fusenode.imaging.thermal import Box, ThermalSettings
from fusenode.sync.join import Joined
from fusenode.workers.joining import JoiningWorker, fault_of
from fusenode.workers.periodic_aligner import PeriodicAligner
from fusewire import Image, Message, State

log = logging.getLogger(__name__)


class AlignmentWorker(JoiningWorker):
    """Aligns the second of `imagers` to the first, and publishes that on its NAME/alignment.

    The other arguments are keys of the [fusion] table. Raises InputError if the calibration file
    cannot be read.
    """

    background = True
    patience_s = 40.0  # a search takes seconds

    def __init__(
        self,
        imagers: Sequence[str] = USUAL_FUSION_TOPICS,
        calibration: str | None = None,
        palette: str = "auto",
        masks: tuple[Box, ...] = (),
    ) -> None:
        super().__init__(imagers, imagers, latency_budget_ms=None)
        self._topic = alignment_topic(imagers[1])
        self.outputs = {self._topic: State}
        given = Calibration.load(calibration) if calibration else None
        self._aligner = PeriodicAligner(given, ThermalSettings(palette, masks))
        self._found: Calibration | None = None
        self._revision = 0

    def status(self) -> dict[str, Any]:
        return {"alignment": self._aligner.status, "revision": self._revision}

    def learned(self) -> dict[str, Any] | None:
        found = self._found
        return {"revision": self._revision, "calibration": found.to_dict()} if found else None

    def resume(self, learned: Mapping[str, Any]) -> None:
        found, revision = Calibration.from_dict(learned["calibration"]), int(learned["revision"])
        self._found, self._revision = found, revision
        self._aligner.restart_from(found)

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        camera, ir = joined.camera, joined.ir
        if not (camera and ir) or fault_of(camera) or fault_of(ir):
            return
        if not self._aligner.is_due(joined.stamp_ns, joined.ir_age_s, may_jump_back=True):
            return
        if found := self._aligner.update(camera.data, ir.data, joined.stamp_ns):
            if self._found is None:
                log.info("aligned %s to %s", ir.topic, camera.topic)
            self._found = found
            self._revision += 1
        if state := self.learned():  # even if unchanged, for a subscriber that starts later
            yield State(self._topic, state, joined.stamp_ns)
