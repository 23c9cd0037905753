"""The worker that fuses the sensors' pictures, and publishes fused/image and fused/variance."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fusenode.core.description import USUAL_FUSION_TOPICS, alignment_topic
from fusenode.core.parts import THIS_RUN
from fusenode.imaging.calibration import Calibration
from fusenode.sync.join import Joined
from fusenode.workers.imagers import USUAL_OTHERS
from fusenode.workers.joining import JoiningWorker, fault_of
from fusenode.workers.rig_fusion import RigFusion
from fusewire import Event, Image, Message, topics


class FusionWorker(JoiningWorker):
    """Fuses the frames of each moment. JoiningWorker explains the first four arguments.

    `options` are those of `RigFusion`. The worker follows each other imager's alignment topic, and
    changes its method when a request arrives on fusion/settings.
    """

    patience_s = 5.0

    def __init__(
        self,
        sensors: Sequence[str],
        latency_budget_ms: float | None,
        imagers: Sequence[str | None] = USUAL_FUSION_TOPICS,
        others: Sequence[Mapping[str, Any]] = USUAL_OTHERS,
        **options: Any,
    ) -> None:
        super().__init__(imagers, others, sensors, latency_budget_ms)
        self._alignment_topics = [topic and alignment_topic(topic) for topic in self._other_topics]
        self.inputs = [*filter(None, [*imagers, *self._alignment_topics]), topics.FUSION_SETTINGS]
        self.outputs = {topics.FUSED: Image, topics.VARIANCE: Image}
        self._sensors = sensors
        self._fusion = RigFusion(self._others, **options)
        self._is_switched = False
        self._alignments: list[Mapping[str, Any] | None] = [None] * len(others)
        self._latest: dict[str, Any] = {}
        self._overtaken = 0

    def status(self) -> dict[str, Any]:
        """`calibration` is the first thermal camera's, with which the viewer finds temperatures."""
        calibration = self._fusion.calibrations[self._fusion.thermal_index]
        stated = calibration and calibration.to_dict()
        return self._latest | {"method": self._fusion.method, "calibration": stated}

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if message.topic in self._alignment_topics:
            self._align(self._alignment_topics.index(message.topic), message.data)
        elif message.topic == topics.FUSION_SETTINGS:
            self._switch_to(str(message.data.get("method")) if isinstance(message, Event) else "")
        else:
            super().update(message, now_ns)
        return ()

    def learned(self) -> dict[str, Any]:
        """A method chosen while running survives a crash, but not the end of the run."""
        first, *more = self._alignments
        learned = {"alignment": first, "noise": self._fusion.noise}
        further = {"more_alignments": more} if more else {}
        chosen = {THIS_RUN: {"method": self._fusion.method}} if self._is_switched else {}
        return {**learned, **further, **chosen}

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._fusion.noise = learned["noise"]
        for index, alignment in enumerate(
            [learned["alignment"], *learned.get("more_alignments", ())]
        ):
            if alignment:
                self._align(index, alignment)
        if THIS_RUN in learned:
            self._switch_to(learned[THIS_RUN]["method"])

    def _switch_to(self, method: str) -> None:
        self._fusion.switch_to(method)
        self._is_switched = True

    def _align(self, index: int, alignment: Mapping[str, Any]) -> None:
        if alignment != self._alignments[index]:
            self._fusion.calibrations[index] = Calibration.from_dict(alignment["calibration"])
            self._alignments[index] = alignment

    def _outside_publishers_fault(self, faults: Mapping[str, str]) -> str | None:
        """A program outside the node has no health report, so fusion reports its faults."""
        found = [topic for topic in faults if self._watches[topic].fault]
        return ", ".join(f"{topic.partition('/')[0]} {faults[topic]}" for topic in found) or None

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        camera = joined.camera
        missed = camera.missed if camera else 0
        frame_id = camera.meta.get("frame_id") if camera else None
        faults = {
            frame.topic: fault for frame in joined.frames if frame and (fault := fault_of(frame))
        }
        # A faulty picture is left out, unless there is no better one to show.
        if faults and any(sound := [None if fault_of(each) else each for each in joined.frames]):
            joined = Joined(joined.stamp_ns, sound[0], tuple(sound[1:]))
        self.fault = self._outside_publishers_fault(faults)
        result = self._fusion.update(joined)
        inputs = {frame.topic: frame.seq for frame in joined.frames if frame}
        overtaken, self._overtaken = self._join.overtaken - self._overtaken, self._join.overtaken
        self._latest = meta = {
            "inputs": inputs,
            "stalled": [topic for topic in self._sensors if topic not in inputs or topic in faults],
            "skew_ns": max(joined.skews_ns, key=abs),
            "skipped": missed + overtaken,
            "alignment_revision": sum(each["revision"] for each in self._alignments if each),
        }
        if frame_id is not None:
            meta["frame_id"] = frame_id
        yield Image(topics.FUSED, result.image, joined.stamp_ns, meta=meta)
        if topics.VARIANCE in self.subscribed:
            yield Image(topics.VARIANCE, result.variance, joined.stamp_ns, meta=meta)
