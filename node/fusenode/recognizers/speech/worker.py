"""mic/audio and camera/image in; speech/hypothesis out."""

from collections.abc import Iterable
from typing import Any

from fusenode.core.parts import Worker
from fusenode.imaging.pixels import VisibleScale
from fusenode.jit import announce_compilation
from fusenode.recognizers.speech.keeper import Keeper
from fusenode.speech import PhoneModel, SpeechHypothesis, SpeechRecognizer
from fusewire import Audio, Hypothesis, Image, Message, topics


class SpeechWorker(Worker):
    """Its outputs depend on its model, and on the order and content of its inputs, alone.

    A model that was built from a grammar learns. Only with `saves` does that reach its folder.
    """

    def __init__(
        self, model: str, strictness: float = 1.0, learn: bool = True, saves: bool = False
    ) -> None:
        self._recognizer = SpeechRecognizer(model, strictness=strictness, learn=learn)
        loaded = self._recognizer.model
        keeps = saves and learn
        self._keeper = Keeper(model, loaded) if keeps and isinstance(loaded, PhoneModel) else None
        self.inputs = (topics.MIC, topics.CAMERA) if self._recognizer.uses_lips else (topics.MIC,)
        self.outputs = {topics.SPEECH: Hypothesis}
        self._used: dict[str, int] = {}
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

    def update(self, message: Message, now_ns: int) -> list[Message]:
        self._used[message.topic] = message.seq
        if isinstance(message, Image):
            self._recognizer.see(
                self._scale.as_visible(message.data, message.encoding), message.stamp_ns
            )
        if not isinstance(message, Audio):
            return []
        restarted, self._mic_epoch = message.epoch != self._mic_epoch, message.epoch
        gap = bool(restarted or message.missed or message.meta.get("gap"))
        hypotheses = self._recognizer.hear(message.data, message.rate_hz, message.stamp_ns, gap=gap)
        messages = self._messages(hypotheses)
        if self._keeper and not self._mid_command:
            self._keeper.keep(self._recognizer, now_ns)
        return messages

    def finish(self) -> list[Message]:
        messages = self._messages(self._recognizer.finish())
        if self._keeper:
            self._keeper.finish(self._recognizer)
        return messages

    def _messages(self, hypotheses: Iterable[SpeechHypothesis]) -> list[Message]:
        messages: list[Message] = []
        for each in hypotheses:
            self._commands += each.is_command
            self._mid_command = not each.final
            meta = {"inputs": dict(self._used)}
            messages.append(Hypothesis(topics.SPEECH, each.to_dict(), each.end_ns, meta=meta))
        return messages
