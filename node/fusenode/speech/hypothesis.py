"""What the recogniser says about one utterance."""

from dataclasses import dataclass
from typing import Any

from fusenode.core.envelope import Envelope


@dataclass(frozen=True)
class Word:
    word: str
    start_ns: int
    end_ns: int
    confidence: float
    stable: bool  # every later revision has this word here, unless it withdraws the utterance


@dataclass(frozen=True)
class Alternative:
    text: str
    confidence: float


@dataclass(frozen=True)
class SpeechHypothesis(Envelope):
    """A final one with no words withdraws the partial ones of its `id`."""

    words: tuple[Word, ...]
    alternatives: tuple[Alternative, ...]
    audio_weight: float

    @property
    def text(self) -> str:
        return " ".join(word.word for word in self.words)

    @property
    def is_command(self) -> bool:
        """Whether this is a whole, accepted sentence: the only kind to act on."""
        return self.final and bool(self.words)

    def to_dict(self) -> dict[str, Any]:
        values = super().to_dict()
        lists = {key: list(values[key]) for key in ("words", "alternatives")}
        return {"text": self.text} | values | lists | {"withdrawn": not self.words}
