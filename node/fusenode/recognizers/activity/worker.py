"""camera/image and mic/audio in; activity/hypothesis out."""

from collections.abc import Iterable
from typing import Any

from fusenode.activity import ActivityHypothesis, ActivityRecognizer
from fusenode.activity.features.evidence import AUDIO, VIDEO
from fusenode.core.parts import Worker
from fusenode.imaging.pixels import VisibleScale
from fusewire import Audio, Hypothesis, Image, Message, topics

_TOPICS = {VIDEO: topics.CAMERA, AUDIO: topics.MIC}


class ActivityWorker(Worker):
    """Its outputs depend on the order and content of its inputs alone."""

    keeps_all = True  # the backbone outlasts a frame now and then, and the flow needs those frames

    def __init__(self, model: str) -> None:
        self._recognizer = ActivityRecognizer(model)
        self.inputs = [_TOPICS[modality] for modality in self._recognizer.model.classifier.heads]
        self.outputs = {topics.ACTIVITY: Hypothesis}
        self._used: dict[str, int] = {}
        self._scale = VisibleScale()
        self._conditions: dict[str, Any] = {}

    def status(self) -> dict[str, Any]:
        return self._conditions

    def update(self, message: Message, now_ns: int) -> list[Message]:
        self._used[message.topic] = message.seq
        if isinstance(message, Image):
            picture = self._scale.as_visible(message.data, message.encoding)
            return self._messages(self._recognizer.see(picture, message.stamp_ns))
        if isinstance(message, Audio):
            return self._messages(
                self._recognizer.hear(message.data, message.rate_hz, message.stamp_ns)
            )
        return []

    def finish(self) -> list[Message]:
        return self._messages(self._recognizer.finish())

    def _messages(self, hypotheses: Iterable[ActivityHypothesis]) -> list[Message]:
        messages: list[Message] = []
        for each in hypotheses:
            self._conditions = {
                name: opinion.condition for name, opinion in each.modalities.items()
            }
            meta = {"inputs": dict(self._used)}
            messages.append(Hypothesis(topics.ACTIVITY, each.to_dict(), each.end_ns, meta=meta))
        return messages
