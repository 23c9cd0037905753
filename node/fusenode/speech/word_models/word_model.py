"""A model of whole words, trained on labelled clips, and its form on disk."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.core.models import Loss, listed, save_model
from fusenode.speech.decoding.network import Network, build_network
from fusenode.speech.decoding.weighting import StreamWeighting, audio_evidence
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.model import KIND, VERSION, Demands, Scorer, SpeechModel
from fusenode.speech.phone_models.learned import check_unused, erase_learned, revision_on_disk
from fusenode.speech.word_models.hmms import Topology
from fusenode.speech.word_models.mixtures import Mixtures
from fusenode.speech.word_models.plp import ORDER, PlpStream
from fusenode.speech.word_models.video_stream import LipModel

_AUDIO_WEIGHTS_BY_SNR_DB = {5.0: 0.3, 30.0: 0.68}


@dataclass(frozen=True, eq=False)
class WordModel(SpeechModel):
    FRONT_END, _ORIGIN = "plp", "that was trained on labelled clips"
    DEMANDS = Demands(snrs_db=(12.0, 25.0), per_frame=(0.85, 1.8), per_last_state=(0.5, 4.5))
    BEAM, BLOCK_FRAMES = 150.0, 4

    grammar: Grammar
    topology: Topology
    rate_hz: int
    speech_mean: Floats  # the mean cepstrum of the training speech
    speech_level_db: float
    audio: Mixtures
    lips: LipModel | None = None

    def __post_init__(self) -> None:
        self.grammar.check_vocabulary(self.topology.lexicon)

    def network(self) -> Network:
        return build_network(self.grammar, self.topology, self.grammar.vocabulary)

    def state_count(self, word: str) -> int:
        return len(self.topology.lexicon[word])

    def front_end(self) -> PlpStream:
        return PlpStream(self.rate_hz, self.speech_mean)

    def scorer(self) -> Scorer:
        return lambda frames: [audio_evidence(self.audio.log_likelihoods(frames.features))]

    def weighting(self) -> StreamWeighting:
        return StreamWeighting(self.speech_level_db, _AUDIO_WEIGHTS_BY_SNR_DB)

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
            check_unused(path)
        loss = loss_of_words(self.topology.lexicon, lips=self.lips is not None)
        save_model(path, KIND, VERSION, settings, arrays, loss, overwrite=overwrite)
        if overwrite and revision_on_disk(path) is not None:
            erase_learned(path)

    @classmethod
    def _from_parts(cls, folder: Path, settings: dict[str, Any], arrays: dict[str, Any]) -> Self:
        topology, jsgf = Topology(settings["lexicon"], arrays["stay"]), settings["grammar"]
        count = len(topology.stay)
        # The kernels check no bounds, and a manifest is easy to edit.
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
            Grammar.from_jsgf(jsgf) if jsgf else Grammar.word_loop(topology.lexicon),
            topology,
            settings["rate_hz"],
            arrays["speech_mean"].reshape(ORDER),
            float(settings["speech_level_db"]),
            _mixtures_from(arrays, "audio", count),
            lips,
        )


def loss_of_words(kept: Iterable[str], *, lips: bool) -> Loss:
    """Of putting a model with these words in the place of one that was trained on clips."""
    words = set(kept)

    def loss(stored: dict[str, Any]) -> str:
        if stored["front_end"] != WordModel.FRONT_END:
            return ""
        if not words:
            return "a model that was trained on labelled clips"
        lost_lips = "trained lips" if stored["lip_scale"] is not None and not lips else ""
        return listed("trained word", stored["lexicon"].keys() - words) or lost_lips

    return loss


def _arrays_of(mixtures: Mixtures, stream: str) -> dict[str, Any]:
    return {f"{stream}_{field.name}": getattr(mixtures, field.name) for field in fields(Mixtures)}


def _mixtures_from(arrays: dict[str, Any], stream: str, state_count: int) -> Mixtures:
    mixtures = Mixtures(*(arrays[f"{stream}_{field.name}"] for field in fields(Mixtures)))
    bounds = mixtures.bounds
    covered = (bounds[0], bounds[-1], len(bounds)) == (0, len(mixtures.means), state_count + 1)
    if not covered or np.diff(bounds).min() < 1:
        raise ValueError("the mixtures do not fit the states")
    return mixtures
