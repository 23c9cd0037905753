"""Runs a speech model in a node, on one microphone and, for the lips, one camera."""

from typing import Any

from fusenode.core.recognizer_worker import RecognizerWorker
from fusenode.imaging.pixels import VisibleScale
from fusenode.jit import announce_compilation
from fusenode.recognizers.speech.model_sync import ModelSync
from fusenode.speech import PhoneModel, SpeechHypothesis, SpeechRecognizer
from fusewire import Audio, Image, Message


class SpeechWorker(RecognizerWorker):
    """Its outputs depend only on its model, and on the order and content of its inputs.

    A model that was built from a grammar learns as it runs. Only a live node saves what it learns.
    """

    def __init__(
        self, model: str, strictness: float = 1.0, learn: bool = True, **common: Any
    ) -> None:
        super().__init__(**common)
        self._recognizer = SpeechRecognizer(model, strictness=strictness, learn=learn)
        loaded = self._recognizer.model
        if isinstance(loaded, PhoneModel) and loaded.rescorer:
            loaded.rescorer.whisper.free_files()  # a node saves only what it learns
        saves = self.live and learn
        self._sync = ModelSync(model, loaded) if saves and isinstance(loaded, PhoneModel) else None
        microphone, camera = self.inputs
        self.inputs = (microphone, camera) if self._recognizer.uses_lips else (microphone,)
        self._scale = VisibleScale()
        self._mic_epoch: int | None = None
        self._commands = 0
        self._mid_command = False
        with announce_compilation("speech"):
            self._recognizer.warm_up()

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = {"face": self._recognizer.sees_face, "commands": self._commands}
        if isinstance(model := self._recognizer.model, PhoneModel):
            status["learned_commands"] = model.learned.commands
            status["lip_weight"] = round(model.lips.trust, 2) if model.lips else 0.0
        return status

    def recognize(self, message: Message, now_ns: int) -> list[SpeechHypothesis]:
        if isinstance(message, Image):
            self._recognizer.see(
                self._scale.as_visible(message.data, message.encoding), message.stamp_ns
            )
        if not isinstance(message, Audio):
            return []
        restarted, self._mic_epoch = message.epoch != self._mic_epoch, message.epoch
        gap = bool(restarted or message.missed or message.meta.get("gap"))
        hypotheses = self._recognizer.hear(message.data, message.rate_hz, message.stamp_ns, gap=gap)
        self._count(hypotheses)
        if self._sync and not self._mid_command:
            self._sync.update(self._recognizer, now_ns)
        return hypotheses

    def flush(self) -> list[SpeechHypothesis]:
        hypotheses = self._recognizer.finish()
        self._count(hypotheses)
        if self._sync:
            self._sync.finish(self._recognizer)
        return hypotheses

    def _count(self, hypotheses: list[SpeechHypothesis]) -> None:
        for each in hypotheses:
            self._commands += each.is_command
            self._mid_command = not each.final
