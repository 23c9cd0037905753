"""Runs an activity model in a node, on one camera and one microphone."""

from typing import Any

from fusenode.activity import ActivityHypothesis, ActivityRecognizer
from fusenode.activity.features.windows import AUDIO, VIDEO
from fusenode.core.recognizer_worker import RecognizerWorker
from fusenode.imaging.pixels import VisibleScale
from fusewire import Audio, Image, Message


class ActivityWorker(RecognizerWorker):
    """Its outputs depend only on the order and content of its inputs."""

    # The backbone sometimes takes longer than a frame, and optical flow needs every frame.
    keeps_all = True

    def __init__(self, model: str, **common: Any) -> None:
        super().__init__(**common)
        self._recognizer = ActivityRecognizer(model)
        topic_of = dict(zip((VIDEO, AUDIO), self.inputs, strict=True))
        self.inputs = [topic_of[modality] for modality in self._recognizer.model.classifier.heads]
        self._scale = VisibleScale()
        self._conditions: dict[str, Any] = {}

    def status(self) -> dict[str, Any]:
        return self._conditions

    def recognize(self, message: Message, now_ns: int) -> list[ActivityHypothesis]:
        hypotheses = []
        if isinstance(message, Image):
            picture = self._scale.as_visible(message.data, message.encoding)
            hypotheses = self._recognizer.see(picture, message.stamp_ns)
        elif isinstance(message, Audio):
            hypotheses = self._recognizer.hear(message.data, message.rate_hz, message.stamp_ns)
        return self._note_conditions(hypotheses)

    def flush(self) -> list[ActivityHypothesis]:
        return self._note_conditions(self._recognizer.finish())

    def _note_conditions(self, hypotheses: list[ActivityHypothesis]) -> list[ActivityHypothesis]:
        if hypotheses:
            modalities = hypotheses[-1].modalities
            self._conditions = {name: each.condition for name, each in modalities.items()}
        return hypotheses
