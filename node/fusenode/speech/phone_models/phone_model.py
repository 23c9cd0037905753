"""A model built from a grammar and a public acoustic model, which learns as it listens."""

import copy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

from fusenode.core.models import check_destination, save_model
from fusenode.speech.decoding.network import SearchNetwork
from fusenode.speech.decoding.parameters import FIRST_PHONE_WEIGHTS, PHONE_MODEL
from fusenode.speech.decoding.weighting import StreamWeighting
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.grammar.pronouncing import Pronunciations
from fusenode.speech.grammar.wake import WakeGrammar, with_wake
from fusenode.speech.model import KIND, PHONE_FRONT_END, VERSION, SpeechModel, loss_of_words
from fusenode.speech.phone_models import mfcc
from fusenode.speech.phone_models.acoustic_model import PhoneSet
from fusenode.speech.phone_models.learned_statistics import LearnedStatistics
from fusenode.speech.phone_models.parameters import LEARNING
from fusenode.speech.phone_models.phone_loop import PhoneLoop
from fusenode.speech.phone_models.triphones import TriphoneGraph
from fusenode.speech.whisper.rescorer import Rescorer

_NOTICE = "NOTICE.txt"


class PhoneModel(SpeechModel):
    """A `SpeechModel` that composes words from the phones of a pretrained acoustic model.

    Attributes:
        pronunciations: Each word's pronunciations, as lists of phone names.
        phones: The speaker-independent acoustic model.
        notice: The licence of the acoustic model and the dictionary.
        rescorer: The second pass, or None if it was built without Whisper.
        mixtures: The general mixtures, followed by the adapted ones once there are any.
        learned: The statistics that it has gathered by listening.
    """

    FRONT_END, _ORIGIN = PHONE_FRONT_END, "that was built from a grammar"
    PARAMETERS = PHONE_MODEL
    rate_hz = mfcc.RATE_HZ
    grammar: WakeGrammar

    def __init__(
        self,
        grammar: Grammar,
        pronunciations: Pronunciations,
        phones: PhoneSet,
        notice: str,
        rescorer: Rescorer | None = None,
    ) -> None:
        self.grammar = grammar if isinstance(grammar, WakeGrammar) else with_wake(grammar, (), ())
        self.pronunciations, self.rescorer = pronunciations, rescorer
        self.phones, self.notice = phones, notice
        self.graph = TriphoneGraph(grammar, pronunciations, phones)
        self.mixtures = [phones.mixtures(self.graph.senones)]
        self._audio_weights = self.PARAMETERS.audio_weights_by_snr_db
        self.learned, self.lips = LearnedStatistics.nothing(phones), None

    def with_learned(self, learned: LearnedStatistics, *, refit: bool = True) -> Self:
        """Returns a copy that uses `learned` in place of its own statistics.

        Refitting is slow. Without `refit`, only the lips' weight is updated.
        """
        model, senones = copy.copy(self), self.graph.senones
        model.learned = learned
        if refit:
            model.mixtures = self.mixtures[:1]
            if learned.commands >= LEARNING.min_commands:
                model.mixtures.append(learned.voice.mixtures(self.phones, senones))
            model.lips = learned.lips.model(self.phones, senones) if learned.lips else None
        elif learned.lips and self.lips:
            model.lips = replace(self.lips, trust=learned.lips.trust)
        return model

    def summary(self) -> dict[str, Any]:
        """Returns what it has learned, as `fusenode speech show` prints it."""
        learned, names = self.learned, self.phones.names
        frames = learned.voice.gaussians[0, :, :, -1].sum(axis=1)
        needed = {
            phone
            for variants in self.pronunciations.values()
            for variant in variants
            for phone in variant
        }
        return {
            "commands": learned.commands,
            "speech_s": round(learned.speech_s, 1),
            "voice_adapted": len(self.mixtures) > 1,
            "commands_with_lips": learned.filmed_commands,
            "lip_weight": round(self.lips.trust, 2) if self.lips else 0.0,
            "phones_not_heard": " ".join(sorted(p for p in needed if not frames[names.index(p)])),
        }

    def network(self) -> SearchNetwork:
        return self.graph.network

    def phone_count(self, word: str) -> int:
        return min(map(len, self.pronunciations[word]))

    def word_states(self, word: str, before: str | None, after: str | None) -> list[int]:
        return min(self.graph.chains(word, before, after), key=len)

    def front_end(self) -> mfcc.MfccStream:
        return mfcc.MfccStream(self.phones)

    def scorer(self) -> PhoneLoop:
        return PhoneLoop(self.phones, self.mixtures)

    def weighting(self) -> StreamWeighting:
        return StreamWeighting(self.learned.speech_level_db, self._audio_weights)

    def check_destination(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Raises the InputError that `save` would raise, without writing."""
        check_destination(path, KIND, loss_of_words((), lips=False), overwrite=overwrite)
        if not overwrite:
            self.learned.check_destination(path, self.phones)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Writes the model as `SpeechModel.save` does.

        The folder's learned statistics are kept unless this model's include them, or `overwrite`
        is true and this model has learned anything.
        """
        self.check_destination(path, overwrite=overwrite)
        arrays = {field.name: getattr(self.phones, field.name) for field in fields(PhoneSet)}
        settings: dict[str, Any] = {
            "front_end": self.FRONT_END,
            "grammar": self.grammar.jsgf,
            "pronunciations": {w: list(map(" ".join, p)) for w, p in self.pronunciations.items()},
            "phones": " ".join(arrays.pop("names")),
            "notice": self.notice,
            "audio_weights": list(self._audio_weights.items()),
            "wake": self.grammar.wake,
            "always": self.grammar.always,
        }
        if self.rescorer:
            settings["rescorer"], its_arrays = self.rescorer.to_parts()
            arrays |= its_arrays
        save_model(path, KIND, VERSION, settings, arrays, overwrite=overwrite)
        (Path(path) / _NOTICE).write_text(self.notice, encoding="utf-8")
        self.learned.save(path, self.phones, overwrite=overwrite)

    @classmethod
    def _from_parts(cls, folder: Path, settings: dict[str, Any], arrays: dict[str, Any]) -> Self:
        rescorer = (
            Rescorer.from_parts(settings["rescorer"], arrays) if "rescorer" in settings else None
        )
        phones, jsgf = PhoneSet(settings["phones"].split(), **arrays), settings["grammar"]
        variants = {
            w: [variant.split() for variant in p] for w, p in settings["pronunciations"].items()
        }
        if len(phones.names) != len(phones.stay) or not all(variants.values()):
            raise ValueError("the manifest was edited")
        grammar = Grammar.from_jsgf(jsgf, known=variants) if jsgf else Grammar.word_loop(variants)
        grammar = with_wake(grammar, settings.get("wake", ()), settings.get("always", ()))
        model = cls(grammar, variants, phones, settings["notice"], rescorer)
        weights = dict(settings.get("audio_weights", FIRST_PHONE_WEIGHTS))
        model._audio_weights = {float(snr_db): float(each) for snr_db, each in weights.items()}
        return model.with_learned(LearnedStatistics.load(folder, phones))
