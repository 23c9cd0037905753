"""The worker that fuses the sensors' pictures, and publishes fused/image and fused/variance."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fusenode.core.description import USUAL_FUSION_TOPICS
from fusenode.core.parts import THIS_RUN
from fusenode.imaging.calibration import Calibration
from fusenode.sync.join import Joined
from fusenode.workers.fusion_setup import prepare_fusion
from fusenode.workers.joining import JoiningWorker, fault_of
from fusewire import Event, Image, Message, topics


class FusionWorker(JoiningWorker):
    """Fuses each pair of frames. JoiningWorker explains the first three arguments.

    `options` are those of `prepare_fusion`. The worker follows the second sensor's alignment topic,
    and changes its method when a request arrives on fusion/settings.
    """

    patience_s = 5.0

    def __init__(
        self,
        sensors: Sequence[str],
        latency_budget_ms: float | None,
        imagers: Sequence[str | None] = USUAL_FUSION_TOPICS,
        **options: Any,
    ) -> None:
        super().__init__(imagers, sensors, latency_budget_ms)
        self.inputs = [*filter(None, [*imagers, self._alignment_topic]), topics.FUSION_SETTINGS]
        self.outputs = {topics.FUSED: Image, topics.VARIANCE: Image}
        self._sensors = sensors
        self._new_fusion = prepare_fusion(**options)
        self._fusion = self._new_fusion()
        self._method = options.get("method", "map")
        self._is_switched = False
        self._alignment: Mapping[str, Any] | None = None
        self._latest: dict[str, Any] = {}
        self._overtaken = 0

    def status(self) -> dict[str, Any]:
        calibration = self._fusion.calibration
        settings = {"method": self._method, "calibration": calibration and calibration.to_dict()}
        return self._latest | settings

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if message.topic == self._alignment_topic:
            self._align(message.data)
        elif message.topic == topics.FUSION_SETTINGS:
            self._switch_to(str(message.data.get("method")) if isinstance(message, Event) else "")
        else:
            super().update(message, now_ns)
        return ()

    def learned(self) -> dict[str, Any]:
        """A method chosen while running survives a crash, but not the end of the run."""
        chosen = {THIS_RUN: {"method": self._method}} if self._is_switched else {}
        return {"alignment": self._alignment, "noise": self._fusion.noise, **chosen}

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._fusion.noise = learned["noise"]
        if learned["alignment"]:
            self._align(learned["alignment"])
        if THIS_RUN in learned:
            self._switch_to(learned[THIS_RUN]["method"])

    def _switch_to(self, method: str) -> None:
        without_prior = {} if method == "map" else {"reference": None}
        fusion = self._new_fusion(
            method=method, calibration=self._fusion.calibration, **without_prior
        )
        fusion.noise = self._fusion.noise
        self._fusion, self._method, self._is_switched = fusion, method, True

    def _align(self, alignment: Mapping[str, Any]) -> None:
        if alignment != self._alignment:
            self._fusion.calibration = Calibration.from_dict(alignment["calibration"])
            self._alignment = alignment

    def _outside_publishers_fault(self, faults: Mapping[str, str]) -> str | None:
        """A program outside the node has no health report, so fusion reports its faults."""
        found = [topic for topic in faults if self._watches[topic].fault]
        return ", ".join(f"{topic.partition('/')[0]} {faults[topic]}" for topic in found) or None

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        camera, ir = joined.camera, joined.ir
        missed = camera.missed if camera else 0
        frame_id = camera.meta.get("frame_id") if camera else None
        faults = {
            frame.topic: fault for frame in (camera, ir) if frame and (fault := fault_of(frame))
        }
        # A faulty picture is left out, unless there is no better one to show.
        if camera and ir and len(faults) == 1:
            camera, ir = (None, ir) if camera.topic in faults else (camera, None)
            joined = Joined(joined.stamp_ns, camera, ir)
        self.fault = self._outside_publishers_fault(faults)
        result = self._fusion.update(
            camera.data if camera else None,
            ir.data if ir else None,
            ir_age_s=joined.ir_age_s if camera else 0.0,
        )
        inputs = {frame.topic: frame.seq for frame in (camera, ir) if frame}
        overtaken, self._overtaken = self._join.overtaken - self._overtaken, self._join.overtaken
        self._latest = meta = {
            "inputs": inputs,
            "stalled": [topic for topic in self._sensors if topic not in inputs or topic in faults],
            "skew_ns": joined.skew_ns,
            "skipped": missed + overtaken,
            "alignment_revision": self._alignment["revision"] if self._alignment else 0,
        }
        if frame_id is not None:
            meta["frame_id"] = frame_id
        yield Image(topics.FUSED, result.image, joined.stamp_ns, meta=meta)
        if topics.VARIANCE in self.subscribed:
            yield Image(topics.VARIANCE, result.variance, joined.stamp_ns, meta=meta)
