"""The worker that aligns the other imagers to the camera in the background."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fusenode.core.description import USUAL_FUSION_TOPICS, alignment_topic
from fusenode.imaging.calibration import Calibration
from fusenode.sync.join import Joined
from fusenode.workers.imagers import USUAL_OTHERS, ImagerSettings
from fusenode.workers.joining import JoiningWorker, fault_of
from fusenode.workers.periodic_aligner import PeriodicAligner
from fusewire import Image, Message, State

log = logging.getLogger(__name__)


class AlignmentWorker(JoiningWorker):
    """Aligns each later one of `imagers` to the first, and publishes that on its NAME/alignment.

    JoiningWorker explains the arguments. Raises InputError if a calibration file cannot be read.
    """

    background = True
    patience_s = 40.0  # a search takes seconds

    def __init__(
        self,
        imagers: Sequence[str] = USUAL_FUSION_TOPICS,
        others: Sequence[Mapping[str, Any]] = USUAL_OTHERS,
    ) -> None:
        super().__init__(imagers, others, imagers, latency_budget_ms=None)
        self._alignments = list(map(_Alignment, imagers[1:], self._others))
        self.outputs = {each.topic: State for each in self._alignments}
        self.patience_s *= len(self._alignments)

    def status(self) -> dict[str, Any]:
        named = [f"{each.name} {each.aligner.status}" for each in self._alignments]
        return {
            "alignment": ", ".join(named) if named[1:] else self._alignments[0].aligner.status,
            "revision": sum(each.revision for each in self._alignments),
        }

    def learned(self) -> dict[str, Any] | None:
        """The first imager's state is at the top level, and the others' are listed in `more`."""
        first, *more = (each.state for each in self._alignments)
        return {**(first or {}), "more": more} if any(more) else first

    def resume(self, learned: Mapping[str, Any]) -> None:
        more = learned.get("more", ())
        states = [learned if "calibration" in learned or not more else None, *more]
        for alignment, state in zip(self._alignments, states, strict=False):
            if state is not None:
                alignment.resume(state)

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        if not (camera := joined.camera) or fault_of(camera):
            return
        for each, frame, age_s in zip(self._alignments, joined.others, joined.ages_s, strict=True):
            is_due = each.aligner.is_due(joined.stamp_ns, age_s, may_jump_back=True)
            if frame and is_due and not fault_of(frame):
                each.update(camera, frame, joined.stamp_ns)
                if state := each.state:  # even if unchanged, for a subscriber that starts later
                    yield State(each.topic, state, joined.stamp_ns)


class _Alignment:
    """What has been found for one imager."""

    def __init__(self, image_topic: str, settings: ImagerSettings) -> None:
        self.name, self.topic = settings.name, alignment_topic(image_topic)
        self.aligner = PeriodicAligner(settings.load_calibration(), settings.reading)
        self.revision = 0
        self._found: Calibration | None = None

    @property
    def state(self) -> dict[str, Any] | None:
        found = self._found
        return {"revision": self.revision, "calibration": found.to_dict()} if found else None

    def resume(self, state: Mapping[str, Any]) -> None:
        found, revision = Calibration.from_dict(state["calibration"]), int(state["revision"])
        self._found, self.revision = found, revision
        self.aligner.restart_from(found)

    def update(self, camera: Image, frame: Image, stamp_ns: int) -> None:
        if found := self.aligner.update(camera.data, frame.data, stamp_ns):
            if self._found is None:
                log.info("aligned %s to %s", frame.topic, camera.topic)
            self._found = found
            self.revision += 1
