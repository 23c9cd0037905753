"""camera/image and ir/image in; fused/image and fused/variance out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fusenode.imaging.calibration import Calibration
from fusenode.sync.join import Joined
from fusenode.workers.fusion_setup import prepare_fusion
from fusenode.workers.joining import SENSORS, JoiningWorker
from fusewire import Event, Image, Message, topics


class FusionWorker(JoiningWorker):
    inputs = (*SENSORS, topics.ALIGNMENT, topics.FUSION_SETTINGS)
    patience_s = 5.0

    def __init__(
        self, sensors: Sequence[str], latency_budget_ms: float | None, **options: Any
    ) -> None:
        super().__init__(sensors, latency_budget_ms)
        self.outputs = {topics.FUSED: Image, topics.VARIANCE: Image}
        self._sensors = sensors
        self._new_fusion = prepare_fusion(**options)
        self._fusion = self._new_fusion()
        self._method = options.get("method", "map")
        self._alignment: Mapping[str, Any] | None = None
        self._latest: dict[str, Any] = {}
        self._overtaken = 0

    def status(self) -> dict[str, Any]:
        calibration = self._fusion.calibration
        settings = {"method": self._method, "calibration": calibration and calibration.to_dict()}
        return self._latest | settings

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if message.topic == topics.ALIGNMENT:
            self._align(message.data)
        elif message.topic == topics.FUSION_SETTINGS:
            self._switch_to(str(message.data.get("method")) if isinstance(message, Event) else "")
        else:
            super().update(message, now_ns)
        return ()

    def learned(self) -> dict[str, Any]:
        return {"alignment": self._alignment, "noise": self._fusion.noise}

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._fusion.noise = learned["noise"]
        if learned["alignment"]:
            self._align(learned["alignment"])

    def _switch_to(self, method: str) -> None:
        without_prior = {} if method == "map" else {"reference": None}
        fusion = self._new_fusion(
            method=method, calibration=self._fusion.calibration, **without_prior
        )
        fusion.noise = self._fusion.noise
        self._fusion, self._method = fusion, method

    def _align(self, alignment: Mapping[str, Any]) -> None:
        if alignment != self._alignment:
            self._fusion.calibration = Calibration.from_dict(alignment["calibration"])
            self._alignment = alignment

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        camera, ir = joined.camera, joined.ir
        result = self._fusion.update(
            camera.data if camera else None, ir.data if ir else None, ir_age_s=joined.ir_age_s
        )
        inputs = {frame.topic: frame.seq for frame in (camera, ir) if frame}
        overtaken, self._overtaken = self._join.overtaken - self._overtaken, self._join.overtaken
        self._latest = meta = {
            "inputs": inputs,
            "stalled": [topic for topic in self._sensors if topic not in inputs],
            "skew_ns": joined.skew_ns,
            "skipped": (camera.missed if camera else 0) + overtaken,
            "alignment_revision": self._alignment["revision"] if self._alignment else 0,
        }
        if camera and "frame_id" in camera.meta:
            meta["frame_id"] = camera.meta["frame_id"]
        yield Image(topics.FUSED, result.image, joined.stamp_ns, meta=meta)
        if topics.VARIANCE in self.subscribed:
            yield Image(topics.VARIANCE, result.variance, joined.stamp_ns, meta=meta)
