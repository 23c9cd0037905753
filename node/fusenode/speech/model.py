"""What the recogniser needs of a model, whether it knows whole words or phones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.core.models import damaged_model, load_model
from fusenode.speech.decoding.network import Network
from fusenode.speech.decoding.weighting import StreamWeighting
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.lips.mouths import MouthReader
from fusenode.speech.word_models.plp import Frames
from fusenode.speech.word_models.video_stream import LipModel

KIND, VERSION = "speech", 1

Scorer: TypeAlias = Callable[[Frames], list[Floats]]  # gives `Evidence.voices`


class FrontEnd(Protocol):
    hop: int

    def push(self, samples: Floats, *, last: bool = False) -> Frames: ...


class Demands(NamedTuple):
    """The evidence that a command must show, at these SNRs: see `Decoder._margin`."""

    snrs_db: tuple[float, float]
    per_frame: tuple[float, float]
    per_last_state: tuple[float, float]


class SpeechModel(ABC):
    """Two-stream HMMs: the audio and `lips` score the same states. `lips` may be missing."""

    FRONT_END: ClassVar[str]
    _ORIGIN: ClassVar[str]  # ends the sentence "name one ..."
    DEMANDS: ClassVar[Demands]
    BEAM: ClassVar[float]
    BLOCK_FRAMES: ClassVar[int]  # all work is done in these, so chunk sizes cannot change a result
    grammar: Grammar
    rate_hz: int
    lips: LipModel | None

    @abstractmethod
    def network(self) -> Network:
        """Its words are numbered as in the grammar's vocabulary."""

    @abstractmethod
    def state_count(self, word: str) -> int: ...

    @abstractmethod
    def front_end(self) -> FrontEnd:
        """For one stream of sound, as are `scorer` and `weighting`."""

    @abstractmethod
    def scorer(self) -> Scorer: ...

    @abstractmethod
    def weighting(self) -> StreamWeighting: ...

    def mouth_reader(self) -> MouthReader:
        """For one stream of pictures."""
        return MouthReader(self.lips.face if self.lips else None)

    @abstractmethod
    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Only with `overwrite` does it replace another kind of model, or drop what was taught."""

    @classmethod
    def load(cls, path: str | Path) -> Self:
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
