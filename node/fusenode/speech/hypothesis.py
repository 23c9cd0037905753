"""The results of speech recognition."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from fusenode.core.envelope import Envelope
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.grammar.meaning import Slots


@dataclass(frozen=True)
class Word:
    """One recognised word.

    Attributes:
        word: The word as the grammar spells it, in lower case.
        start_ns: When it began, in nanoseconds on the sound's clock.
        end_ns: When it ended.
        confidence: The estimated probability that it is right, from 0 to 1.
        stable: Whether every later revision will have this word here, unless the whole utterance
            is withdrawn.
    """

    word: str
    start_ns: int
    end_ns: int
    confidence: float
    stable: bool


@dataclass(frozen=True)
class Alternative:
    """A less likely sentence for the same utterance.

    Attributes:
        text: Its words, separated by spaces.
        confidence: The estimated probability that it is right, from 0 to 1.
    """

    text: str
    confidence: float


@dataclass(frozen=True)
class SpeechHypothesis(Envelope):
    """What was said in one utterance, so far or finally.

    It also has the fields of `Envelope`. A final hypothesis without words withdraws the partial
    ones with the same `id`. Act only on a hypothesis whose `is_command` is true.

    Attributes:
        words: The words in order.
        alternatives: Other possible sentences, the most likely first. Only a final hypothesis
            has any.
        audio_weight: The audio's weight against the lips, from 0 (lips only) to 1 (audio only).
        intent: The name of the grammar's public rule that the command matches. It is None if
            this is not a command, or if the model has no grammar.
        slots: For each tag of the grammar, the words that the tagged item matched, or their value
            if they are one number of the grammar.
    """

    words: tuple[Word, ...]
    alternatives: tuple[Alternative, ...]
    audio_weight: float
    intent: str | None = None
    slots: Slots = field(default_factory=dict, hash=False)

    @property
    def text(self) -> str:
        """The words, separated by spaces. It is empty for a withdrawal."""
        return " ".join(word.word for word in self.words)

    @property
    def is_command(self) -> bool:
        """Whether this is a final, accepted sentence of the grammar."""
        return self.final and bool(self.words)

    def interpreted(self, grammar: Grammar) -> Self:
        """Returns the hypothesis with its intent and slots, if it is a command of `grammar`."""
        meaning = grammar.meaning([word.word for word in self.words]) if self.final else None
        return replace(self, intent=meaning.intent, slots=meaning.slots) if meaning else self

    def to_dict(self) -> dict[str, Any]:
        """Returns the payload that a node publishes: the fields, `text` and `withdrawn`."""
        values = super().to_dict()
        lists = {key: list(values[key]) for key in ("words", "alternatives")}
        return {"text": self.text} | values | lists | {"withdrawn": not self.words}
