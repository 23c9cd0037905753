"""Runs an object model in a node, on one stream of pictures or depth images."""

from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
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
)
from fusenode.objects.shapes.surfaces import Intrinsics
from fusenode.objects.warming import warm_up
from fusenode.recognizers.objects.teacher import Teacher
from fusewire import Hypothesis, Image, Message
from fusewire.messages import Record

_MAX_EXPECTATIONS = 4
_PATIENCE_PER_LESSON_S = 5.0


class ObjectsWorker(RecognizerWorker):
    """It takes requests on NAME/expectation and NAME/lesson.

    `lessons` is the file that keeps the lessons, so a restarted worker has them too.
    """

    def __init__(
        self,
        name: str,
        model: str | None,
        inputs: Sequence[Mapping[str, str]],
        live: bool,
        intrinsics: Intrinsics | None = None,
        folder: str = ".",
        lessons: str | None = None,
        **search: Any,
    ) -> None:
        super().__init__(name, inputs, live)
        warm_up()
        base = ObjectModel.load(model) if model else None
        self._takes_lessons = not base or base.planar
        self._teacher = Teacher(
            base,
            Path(lessons) if lessons and self._takes_lessons else None,
            (Path(model) if model else Path(folder) / name) if live else None,
        )
        self._intrinsics, self._search = intrinsics, search
        self._image_topic, self._lesson_topic = self.streams[0].topic, f"{name}/lesson"
        self.inputs = (self._image_topic, f"{name}/expectation")
        if self._takes_lessons:
            self.inputs += (self._lesson_topic,)
        self._id = -1
        self._tracker, self._eight_bit = self._new_tracker(), EightBitConverter()
        self._expectations: deque[tuple[int, Expectation]] = deque(maxlen=_MAX_EXPECTATIONS)

    @property
    def patience_s(self) -> float:  # type: ignore[override]
        """After a lesson is renamed or removed, one call learns all the others again."""
        return RecognizerWorker.patience_s + _PATIENCE_PER_LESSON_S * len(self._teacher.lessons)

    def status(self) -> dict[str, Any]:
        status = {"topic": self._image_topic, "labels": self._labels}
        return status | (self._teacher.status() if self._takes_lessons else {"teaching": ""})

    @property
    def _labels(self) -> list[str]:
        return model.labels if (model := self._teacher.model) else []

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
            before = self._teacher.model
            self._teacher.handle(message.data)
            if self._teacher.model is not before:  # the tracks refer to the old model's views
                self._tracker = self._new_tracker()
        else:
            self._expect(message, now_ns)
        return []

    def _new_tracker(self) -> ObjectTracker | ShapeTracker | None:
        if (model := self._teacher.model) is None:
            return None
        if model.planar:
            return ObjectTracker(ObjectFinder(model, **self._search))
        return ShapeTracker(ShapeFinder(model, threshold=self._search.get("threshold")))

    def _expect(self, message: Record, now_ns: int) -> None:
        label, region = requests.label_in(message.data), requests.box_in(message.data, "region")
        if label and label not in self._labels:
            raise InputError(f"{label!r} is unknown; expect an object that the model has learned")
        end_ns = now_ns + requests.duration_ns_in(message.data, 2)
        self._expectations.append((end_ns, Expectation(label, region)))

    def _find_objects(self, image: Image, now_ns: int) -> list[Detection]:
        current = dict.fromkeys(each for end_ns, each in self._expectations if now_ns < end_ns)
        expected = [each for each in current if each.label in (None, *self._labels)]
        if isinstance(self._tracker, ShapeTracker):
            match self._intrinsics or image.meta.get("intrinsics"):
                case [fx, fy, cx, cy] if all(isinstance(n, int | float) for n in (fx, fy, cx, cy)):
                    cloud = Cloud.from_depth(image.data, (fx, fy, cx, cy))
                    return self._tracker.update(cloud, expected)
            raise InputError(f"{image.topic} states no intrinsics; add --intrinsics FX,FY,CX,CY")
        pixels = self._eight_bit.convert(image.data, image.encoding)
        before = self._teacher.model
        self._teacher.watch(pixels, image.stamp_ns)
        if (model := self._teacher.model) and model is not before:  # it only gained views
            finder = ObjectFinder(model, **self._search)
            self._tracker = self._tracker or ObjectTracker(finder)
            self._tracker.finder = finder
        return self._tracker.update(pixels, image.stamp_ns, expected) if self._tracker else []
