"""Runs an object model in a node, on one stream of pictures or depth images."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.core.parts import THIS_RUN
from fusenode.core.recognizer_worker import RecognizerWorker
from fusenode.imaging.eight_bit import EightBitConverter
from fusenode.objects import (
    Cloud,
    Detection,
    Expectation,
    ObjectFinder,
    ObjectModel,
    ObjectsHypothesis,
    ObjectTracker,
    ShapeFinder,
    ShapeTracker,
    requests,
    train_objects,
)
from fusenode.objects.shapes.surfaces import Intrinsics
from fusenode.objects.warming import warm_up
from fusewire import Hypothesis, Image, Message
from fusewire.messages import Record

log = logging.getLogger(__name__)

_MAX_EXPECTATIONS = 4


class ObjectsWorker(RecognizerWorker):
    """It takes requests on NAME/expectation and NAME/lesson.

    A model that lessons have changed is saved in a new folder, so that a recording still replays
    with the model that it was made with.
    """

    def __init__(
        self,
        name: str,
        model: str | None,
        inputs: Sequence[Mapping[str, str]],
        live: bool,
        intrinsics: Intrinsics | None = None,
        folder: str = ".",
        **search: Any,
    ) -> None:
        super().__init__(name, inputs, live)
        self._model = ObjectModel.load(model) if model else None
        self._folder_prefix = Path(model) if model else Path(folder) / name
        self._intrinsics, self._search = intrinsics, search
        self._image_topic, self._lesson_topic = self.streams[0].topic, f"{name}/lesson"
        self.inputs = (self._image_topic, f"{name}/expectation")
        if not self._model or self._model.planar:
            self.inputs += (self._lesson_topic,)
        self._lesson: requests.Lesson | None = None
        self._saved: Path | None = None
        self._taught: Path | None = None  # the folder of the model in use, if lessons changed it
        self._teaching = ""
        self._id = -1
        self._tracker, self._eight_bit = self._new_tracker(), EightBitConverter()
        self._expectations: deque[tuple[int, Expectation]] = deque(maxlen=_MAX_EXPECTATIONS)
        warm_up()

    def status(self) -> dict[str, Any]:
        labels = self._model.labels if self._model else []
        return {"topic": self._image_topic, "labels": labels, "teaching": self._teaching}

    def learned(self) -> dict[str, Any] | None:
        return {THIS_RUN: {"model": str(self._taught)}} if self._taught else None

    def resume(self, learned: Mapping[str, Any]) -> None:
        if THIS_RUN in learned:
            taught = Path(learned[THIS_RUN]["model"])
            self._model, self._taught = ObjectModel.load(taught), taught
            self._tracker = self._new_tracker()

    def update(self, message: Message, now_ns: int) -> list[Message]:
        if isinstance(message, Image) and message.topic == self._image_topic:
            found = self._find_objects(message, now_ns)
            meta = {"inputs": {message.topic: message.seq}, "size": list(message.data.shape[1::-1])}
            meta |= {"frame_id": message.meta["frame_id"]} if "frame_id" in message.meta else {}
            self._id = max(self._id + 1, message.stamp_ns)  # unique, even if stamps repeat
            data = ObjectsHypothesis.of_frame(found, self._id, message.stamp_ns).to_dict()
            return [Hypothesis(self.topic, data, message.stamp_ns, meta=meta)]
        if not isinstance(message, Record) or message.topic == self._image_topic:
            raise InputError(
                f"{message.topic} carries {message.kind}; send the kind that it is for"
            )
        if message.topic == self._lesson_topic:
            try:
                self._lesson = requests.Lesson.from_request(message.data)
            except InputError as error:
                self._teaching = f"Teaching failed: {error}"
                raise
        else:
            self._expect(message, now_ns)
        return []

    def _new_tracker(self) -> ObjectTracker | ShapeTracker | None:
        if self._model is None:
            return None
        if self._model.planar:
            return ObjectTracker(ObjectFinder(self._model, **self._search))
        return ShapeTracker(ShapeFinder(self._model, threshold=self._search.get("threshold")))

    def _expect(self, message: Record, now_ns: int) -> None:
        label, region = requests.label_in(message.data), requests.box_in(message.data, "region")
        if label and label not in self.status()["labels"]:
            raise InputError(f"{label!r} is unknown; expect an object that the model has learned")
        end_ns = now_ns + requests.duration_ns_in(message.data, 2)
        self._expectations.append((end_ns, Expectation(label, region)))

    def _find_objects(self, image: Image, now_ns: int) -> list[Detection]:
        expected = list(
            dict.fromkeys(each for end_ns, each in self._expectations if now_ns < end_ns)
        )
        if isinstance(self._tracker, ShapeTracker):
            match self._intrinsics or image.meta.get("intrinsics"):
                case [fx, fy, cx, cy] if all(isinstance(n, int | float) for n in (fx, fy, cx, cy)):
                    cloud = Cloud.from_depth(image.data, (fx, fy, cx, cy))
                    return self._tracker.update(cloud, expected)
            raise InputError(f"{image.topic} states no intrinsics; add --intrinsics FX,FY,CX,CY")
        pixels = self._eight_bit.convert(image.data, image.encoding)
        if self._lesson:
            self._continue_lesson(self._lesson, pixels, image.stamp_ns)
        return self._tracker.update(pixels, image.stamp_ns, expected) if self._tracker else []

    def _continue_lesson(self, lesson: requests.Lesson, pixels: Pixels, stamp_ns: int) -> None:
        try:
            if (progress := lesson.watch(pixels, stamp_ns)) < 1:
                self._teaching = f"Turn {lesson.label} inside the box: {progress:.0%}"
                return
            self._model = train_objects(lesson.examples, model=self._model)
            if isinstance(self._tracker, ObjectTracker):
                self._tracker.finder = ObjectFinder(self._model, **self._search)
            self._tracker = self._tracker or self._new_tracker()
            self._saved = self._saved or Path(f"{self._folder_prefix}-taught-{stamp_ns // 10**9}")
            self._model.save(self._saved)
            self._taught = self._saved
            self._teaching = f"Learned {lesson.label}; the model is in {self._saved}"
        except (InputError, OSError) as error:
            self._teaching = f"Teaching failed: {error}"
        self._lesson = None
        log.info("%s", self._teaching)
