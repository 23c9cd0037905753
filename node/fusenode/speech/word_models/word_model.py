"""A model of whole words, trained on labelled clips, and its file format."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.core.models import save_model
from fusenode.speech.decoding.network import SearchNetwork, build_network
from fusenode.speech.decoding.parameters import WORD_MODEL
from fusenode.speech.decoding.weighting import StreamWeighting, audio_evidence
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.hmm.mixtures import Mixtures
from fusenode.speech.hmm.topology import Topology
from fusenode.speech.lips.lip_model import LipModel
from fusenode.speech.model import KIND, VERSION, WORD_FRONT_END, Scorer, SpeechModel, loss_of_words
from fusenode.speech.phone_models.learned_statistics import (
    check_nothing_learned,
    erase_learned,
    revision_on_disk,
)
from fusenode.speech.word_models.plp import ORDER, PlpStream

_GENERAL = "general"  # the subfolder with the speaker-independent model


@dataclass(frozen=True, eq=False)
class WordModel(SpeechModel):
    """A `SpeechModel` with one HMM for each trained word."""

    FRONT_END, _ORIGIN = WORD_FRONT_END, "that was trained on labelled clips"
    PARAMETERS = WORD_MODEL

    grammar: Grammar
    topology: Topology
    rate_hz: int
    speech_mean: Floats  # the mean cepstrum of the training speech
    speech_level_db: float  # the median peak level of the training clips
    audio: Mixtures
    lips: LipModel | None = None
    general: SpeechModel | None = None

    def __post_init__(self) -> None:
        self.grammar.check_vocabulary(self.topology.lexicon)

    def network(self) -> SearchNetwork:
        return build_network(self.grammar, self.topology, self.grammar.vocabulary)

    def word_states(self, word: str, before: str | None, after: str | None) -> Sequence[int]:
        return self.topology.lexicon[word]

    def front_end(self) -> PlpStream:
        return PlpStream(self.rate_hz, self.speech_mean)

    def scorer(self) -> Scorer:
        return lambda frames: [audio_evidence(self.audio.log_likelihoods(frames.features))]

    def weighting(self) -> StreamWeighting:
        return StreamWeighting(self.speech_level_db, self.PARAMETERS.audio_weights_by_snr_db)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        settings = {
            "front_end": self.FRONT_END,
            "rate_hz": self.rate_hz,
            "speech_level_db": self.speech_level_db,
            "lip_scale": self.lips.scale if self.lips else None,
            "lip_trust": self.lips.trust if self.lips else None,
            "grammar": self.grammar.jsgf,
            "lexicon": {word: list(states) for word, states in self.topology.lexicon.items()},
        }
        arrays = {"stay": self.topology.stay, "speech_mean": self.speech_mean}
        arrays |= _arrays_of(self.audio, "audio")
        if self.lips:
            arrays |= {"face": np.asarray(self.lips.face), "projection": self.lips.projection}
            arrays |= _arrays_of(self.lips.mixtures, "lips")
        if not overwrite:
            check_nothing_learned(path)
        loss = loss_of_words(self.topology.lexicon, lips=self.lips is not None)
        save_model(path, KIND, VERSION, settings, arrays, loss, overwrite=overwrite)
        if overwrite and revision_on_disk(path) is not None:
            erase_learned(path)
        if self.general:
            self.general.save(Path(path) / _GENERAL, overwrite=True)
        elif _has_general(Path(path)):
            shutil.rmtree(Path(path) / _GENERAL)

    @classmethod
    def _from_parts(cls, folder: Path, settings: dict[str, Any], arrays: dict[str, Any]) -> Self:
        topology, jsgf = Topology(settings["lexicon"], arrays["stay"]), settings["grammar"]
        words, count = topology.lexicon, len(topology.stay)
        # The kernels do not check array bounds, so an edited manifest must be caught here.
        if settings["rate_hz"] not in (8000, 16000):
            raise ValueError("unknown rate")
        for chain in topology.lexicon.values():
            if not chain or not all(type(state) is int and 0 <= state < count for state in chain):
                raise ValueError("unknown state")
        lips = None
        if settings["lip_scale"] is not None:
            mixtures = _mixtures_from(arrays, "lips", count)
            lips = LipModel(
                arrays["face"],
                arrays["projection"],
                mixtures,
                float(settings["lip_scale"]),
                float(settings["lip_trust"]),
            )
        return cls(
            Grammar.from_jsgf(jsgf, known=words) if jsgf else Grammar.word_loop(words),
            topology,
            settings["rate_hz"],
            arrays["speech_mean"].reshape(ORDER),
            float(settings["speech_level_db"]),
            _mixtures_from(arrays, "audio", count),
            lips,
            SpeechModel.load(folder / _GENERAL) if _has_general(folder) else None,
        )


def _has_general(folder: Path) -> bool:
    return (folder / _GENERAL / "manifest.json").is_file()


def _arrays_of(mixtures: Mixtures, stream: str) -> dict[str, Any]:
    return {f"{stream}_{field.name}": getattr(mixtures, field.name) for field in fields(Mixtures)}


def _mixtures_from(arrays: dict[str, Any], stream: str, state_count: int) -> Mixtures:
    mixtures = Mixtures(*(arrays[f"{stream}_{field.name}"] for field in fields(Mixtures)))
    bounds = mixtures.bounds
    covered = (bounds[0], bounds[-1], len(bounds)) == (0, len(mixtures.means), state_count + 1)
    if not covered or np.diff(bounds).min() < 1:
        raise ValueError("the mixtures do not fit the states")
    return mixtures
