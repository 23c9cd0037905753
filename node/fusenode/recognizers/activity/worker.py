"""Runs an activity model in a node, on one stream of pictures and one microphone."""

from typing import Any

from numpy.typing import NDArray

from fusenode.activity import ActivityHypothesis, ActivityRecognizer
from fusenode.activity.features.windows import AUDIO, VIDEO
from fusenode.core.recognizer_worker import RecognizerWorker
from fusenode.imaging.pixels import VisibleScale, as_thermal
from fusenode.imaging.thermal import ThermalConditioner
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
        self._scale, self._conditioner = VisibleScale(), ThermalConditioner()
        self._conditions: dict[str, Any] = {}

    def status(self) -> dict[str, Any]:
        return self._conditions

    def recognize(self, message: Message, now_ns: int) -> list[ActivityHypothesis]:
        hypotheses = []
        if isinstance(message, Image):
            hypotheses = self._recognizer.see(self._picture(message), message.stamp_ns)
        elif isinstance(message, Audio):
            hypotheses = self._recognizer.hear(message.data, message.rate_hz, message.stamp_ns)
        return self._note_conditions(hypotheses)

    def flush(self) -> list[ActivityHypothesis]:
        return self._note_conditions(self._recognizer.finish())

    def _picture(self, image: Image) -> NDArray[Any]:
        """Returns 8-bit pixels, as in training. Thermal counts need a tone curve."""
        model = self._recognizer.model
        is_counts = self.streams[0].kind == "thermal" and image.data.dtype == "uint16"
        if model.thermal or (is_counts and model.maps_counts):
            return self._conditioner.update(as_thermal(image.data, image.encoding)).image
        return self._scale.as_visible(image.data, image.encoding)

    def _note_conditions(self, hypotheses: list[ActivityHypothesis]) -> list[ActivityHypothesis]:
        if hypotheses:
            modalities = hypotheses[-1].modalities
            self._conditions = {name: each.condition for name, each in modalities.items()}
        return hypotheses
