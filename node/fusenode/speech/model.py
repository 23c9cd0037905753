"""The interface that word models and phone models share, and the loading of either."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypeAlias

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.core.models import Loss, damaged_model, describe_names, load_model
from fusenode.speech.decoding.network import SearchNetwork
from fusenode.speech.decoding.parameters import ModelParameters
from fusenode.speech.decoding.weighting import StreamWeighting
from fusenode.speech.frames import Frames
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.lips.lip_model import LipModel
from fusenode.speech.lips.mouth_features import MouthReader

KIND, VERSION = "speech", 1
WORD_FRONT_END, PHONE_FRONT_END = "plp", "mfcc"  # these tell the two kinds apart on disk

Scorer: TypeAlias = Callable[[Frames], list[Floats]]  # returns `FrameScores.audio`


class FrontEnd(Protocol):
    """Turns a stream of mono samples into frames. `hop` is the number of samples in a frame."""

    hop: int

    def push(self, samples: Floats, *, last: bool = False) -> Frames: ...


class SpeechModel(ABC):
    """A speech model, as `train_speech`, `build_speech` and `learn_speech` return it.

    Use `load` and `save`, and pass the model to `SpeechRecognizer`, which calls the other
    methods.

    Attributes:
        grammar: The sentences that it can recognise.
        rate_hz: The sample rate that it works at. The recogniser resamples other sound.
        lips: The model of the video stream, or None if it uses the audio alone.
        general: In a trained model, the speaker-independent model for other people, or None.
    """

    FRONT_END: ClassVar[str]
    _ORIGIN: ClassVar[str]  # completes the error message "name one ..."
    PARAMETERS: ClassVar[ModelParameters]
    grammar: Grammar
    rate_hz: int
    lips: LipModel | None
    general: "SpeechModel | None" = None

    @abstractmethod
    def network(self) -> SearchNetwork:
        """Returns the network to search. Words are numbered as in `grammar.vocabulary`."""

    @abstractmethod
    def word_states(self, word: str, before: str | None, after: str | None) -> Sequence[int]:
        """Returns the HMM states of the word's shortest pronunciation. None is a pause."""

    @abstractmethod
    def front_end(self) -> FrontEnd:
        """Returns a new feature extractor for one stream of sound."""

    @abstractmethod
    def scorer(self) -> Scorer:
        """Returns a function that scores the HMM states for one stream's frames."""

    @abstractmethod
    def weighting(self) -> StreamWeighting:
        """Returns a new object that weighs audio against lips for one stream."""

    def mouth_reader(self) -> MouthReader:
        """Returns a new mouth tracker for one stream of pictures."""
        return MouthReader(self.lips.face if self.lips else None)

    @abstractmethod
    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Writes the model to a folder.

        Args:
            path: The folder, which is created if necessary.
            overwrite: Allows replacing another kind of model, or losing words, lips or voices
                that the folder's model has learned.

        Raises:
            InputError: Saving would lose something, and `overwrite` is false.
        """

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Reads a model from a folder, with anything that it has learned by listening.

        Args:
            path: A folder written by `save` or by `fusenode train speech`.

        Raises:
            InputError: The folder holds no speech model, or a damaged one.
        """
        settings, arrays = load_model(path, KIND, VERSION)
        kinds = {kind.FRONT_END: kind for kind in SpeechModel.__subclasses__()}
        try:
            model = kinds[settings["front_end"]]._from_parts(Path(path), settings, arrays)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise damaged_model(path) from None
        if not isinstance(model, cls):
            raise InputError(f"{path} is the wrong kind of model; name one {cls._ORIGIN}")
        return model

    @classmethod
    @abstractmethod
    def _from_parts(
        cls, folder: Path, settings: dict[str, Any], arrays: dict[str, Any]
    ) -> Self: ...


def loss_of_words(kept: Iterable[str], *, lips: bool) -> Loss:
    """Returns a check that names what a stored word model would lose by being replaced.

    The replacement has trained the words `kept`, and has trained lips if `lips` is true.
    """
    words = set(kept)

    def loss(stored: dict[str, Any]) -> str:
        if stored["front_end"] != WORD_FRONT_END:
            return ""
        if not words:
            return "a model that was trained on labelled clips"
        lost_lips = "trained lips" if stored["lip_scale"] is not None and not lips else ""
        return describe_names("trained word", stored["lexicon"].keys() - words) or lost_lips

    return loss
