"""Runs a pretrained detector in a node, on a camera, a thermal camera and their fused picture."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fusenode.core.description import alignment_topic
from fusenode.core.errors import InputError
from fusenode.core.offloading import OffloadingWorker
from fusenode.core.recognizer_worker import RecognizerWorker
from fusenode.imaging.calibration import Calibration
from fusenode.objects.detection import ObjectsHypothesis
from fusenode.objects.detector.finder import Detector
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.watcher import Watcher
from fusenode.recognizers.objects.moments import MomentMaker
from fusenode.sync.join import Join, Joined
from fusenode.workers.imagers import ImagerSettings
from fusenode.workers.joining import fault_of
from fusewire import Hypothesis, Image, Message

_MAX_DELAY_S = 3.0  # with slower looks, an empty list no longer means that nobody is there


class DetectorWorker(RecognizerWorker, OffloadingWorker):
    """Publishes the tracks for each frame, while the detector runs as its slow task.

    `imagers` has the fields of an `ImagerSettings` for each sensor that fusion aligns to its view.
    """

    def __init__(
        self,
        name: str,
        model: str,
        inputs: Sequence[Mapping[str, str]],
        live: bool,
        imagers: Sequence[Mapping[str, Any]] = (),
        threshold: float | None = None,
        only: Sequence[str] | None = None,
        effort: float | None = None,
        threads: int = 1,
    ) -> None:
        super().__init__(name, inputs, live)
        settings = {each["name"]: ImagerSettings(**each) for each in imagers}
        # The camera gives the view. Without it, the fused picture does.
        self._order = sorted(self.streams, key=lambda s: (s.name in settings, s.kind == "fused"))
        self._moments = MomentMaker(self._order, {n: each.reading for n, each in settings.items()})
        aligned = [stream for stream in self._order[1:] if stream.name in settings]
        self._moments.calibrations = {s.name: settings[s.name].load_calibration() for s in aligned}
        self._aligned_names = {alignment_topic(stream.topic): stream.name for stream in aligned}
        self._alignments: dict[str, Any] = {}
        self.inputs = [*self.inputs, *self._aligned_names]
        self._join: Join[Image] = Join(has_others=[True] * len(self._order[1:]))
        detector = Detector(DetectorModel.load(model), only, threads)
        self._labels, self._watcher = detector.network.labels, Watcher(detector, threshold, effort)
        self._id = -1

    def status(self) -> dict[str, Any]:
        return {
            "topic": self.streams[0].topic,
            "labels": self._labels,
            "looks": self._watcher.looks,
        }

    @property
    def task(self) -> Callable[[], object] | None:
        return self._watcher.task

    def collect(self) -> tuple[()]:
        self._watcher.collect()
        return ()

    def update(self, message: Message, now_ns: int) -> list[Message]:
        if name := self._aligned_names.get(message.topic):
            if (stated := message.data["calibration"]) != self._alignments.get(name):
                self._moments.calibrations[name] = Calibration.from_dict(stated)
                self._alignments[name] = stated
        elif not isinstance(message, Image):
            raise InputError(f"{message.topic} must carry images, not {message.kind}")
        elif place := [stream.topic for stream in self._order].index(message.topic):
            self._join.add_other(place - 1, message, now_ns)
        else:
            self._join.add_camera(message, now_ns)
        return []

    def poll(self, now_ns: int | None) -> Iterator[Message]:
        while joined := self._join.pop(now_ns):
            yield self._hypothesis_for(joined)
        self.wake_ns = self._join.deadline_ns

    def finish(self) -> list[Message]:
        return list(self.poll(None))

    def _hypothesis_for(self, joined: Joined[Image]) -> Hypothesis:
        """As in fusion, a faulty picture is left out, unless there is no better one."""
        sound = [None if fault_of(frame) else frame for frame in joined.frames]
        frames, stamp_ns = sound if any(sound) else joined.frames, joined.stamp_ns
        moment = self._moments.make(stamp_ns, frames)
        self._watcher.advance(moment)
        self.fault = "too slow" if self._watcher.delay_s > _MAX_DELAY_S else None
        meta = {"inputs": {f.topic: f.seq for f in frames if f}, "size": list(moment.size)}
        if joined.camera and "frame_id" in joined.camera.meta:
            meta["frame_id"] = joined.camera.meta["frame_id"]
        self._id = max(self._id + 1, stamp_ns)  # unique, even if stamps repeat
        data = ObjectsHypothesis.of_frame(self._watcher.objects(), self._id, stamp_ns).to_dict()
        return Hypothesis(self.topic, data, stamp_ns, meta=meta)
