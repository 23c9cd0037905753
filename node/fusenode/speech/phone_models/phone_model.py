"""A model built from a grammar and a public acoustic model, which learns as it listens."""

import copy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

from fusenode.core.models import check_destination, save_model
from fusenode.speech.decoding.network import Network
from fusenode.speech.decoding.weighting import StreamWeighting
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.model import KIND, VERSION, Demands, SpeechModel
from fusenode.speech.phone_models import mfcc
from fusenode.speech.phone_models.learned import Learned
from fusenode.speech.phone_models.phone_loop import PhoneLoop
from fusenode.speech.phone_models.phones import PHONE_STATES, PhoneSet, TiedMixtures
from fusenode.speech.phone_models.triphones import Pronunciations, Spelling
from fusenode.speech.word_models.word_model import loss_of_words

_AUDIO_WEIGHTS_BY_SNR_DB = {15.0: 0.45, 28.0: 0.65, 45.0: 0.9}
_NOTICE = "NOTICE.txt"
_MIN_COMMANDS = 2  # before the learned voice is tried


class PhoneModel(SpeechModel):
    """`voices` has the general acoustic model, and then the one adapted to the voices heard.

    `notice` is the licence of the acoustic model and the dictionary.
    """

    FRONT_END, _ORIGIN = "mfcc", "that was built from a grammar"
    DEMANDS = Demands(snrs_db=(25.0, 42.0), per_frame=(0.15, 0.4), per_last_state=(0.0, 1.5))
    BEAM, BLOCK_FRAMES = 90.0, 8
    rate_hz = mfcc.RATE_HZ

    def __init__(
        self, grammar: Grammar, pronunciations: Pronunciations, phones: PhoneSet, notice: str
    ) -> None:
        self.grammar, self.pronunciations = grammar, pronunciations
        self.phones, self.notice = phones, notice
        self.spelling = Spelling(grammar, pronunciations, phones)
        senones = self.spelling.senones
        owners = phones.parents[senones] // PHONE_STATES
        self.voices = [
            TiedMixtures(phones.means, phones.variances, phones.weights(senones), owners)
        ]
        self.learned, self.lips = Learned.nothing(phones), None

    def knowing(self, learned: Learned, *, refit: bool = True) -> Self:
        """A model like this one, with that in place of what it has learned.

        Without `refit`, which is costly, only the lips' weight follows the new sums.
        """
        model, senones = copy.copy(self), self.spelling.senones
        model.learned = learned
        if refit:
            model.voices = self.voices[:1]
            if learned.commands >= _MIN_COMMANDS:
                model.voices.append(learned.voice.mixtures(self.phones, senones))
            model.lips = learned.lips.model(self.phones, senones) if learned.lips else None
        elif learned.lips and self.lips:
            model.lips = replace(self.lips, trust=learned.lips.trust)
        return model

    def summary(self) -> dict[str, Any]:
        """What it has learned, in plain values."""
        learned, names = self.learned, self.phones.names
        frames = learned.voice.gaussians[0, :, :, -1].sum(axis=1)
        needed = {phone for ways in self.pronunciations.values() for way in ways for phone in way}
        return {
            "commands": learned.commands,
            "speech_s": round(learned.speech_s, 1),
            "voice_adapted": len(self.voices) > 1,
            "commands_with_lips": learned.filmed_commands,
            "lip_weight": round(self.lips.trust, 2) if self.lips else 0.0,
            "phones_not_heard": " ".join(sorted(p for p in needed if not frames[names.index(p)])),
        }

    def network(self) -> Network:
        return self.spelling.network

    def phone_count(self, word: str) -> int:
        return min(map(len, self.pronunciations[word]))

    def state_count(self, word: str) -> int:
        return PHONE_STATES * self.phone_count(word)

    def front_end(self) -> mfcc.MfccStream:
        return mfcc.MfccStream(self.phones)

    def scorer(self) -> PhoneLoop:
        return PhoneLoop(self.phones, self.voices)

    def weighting(self) -> StreamWeighting:
        return StreamWeighting(self.learned.speech_level_db, _AUDIO_WEIGHTS_BY_SNR_DB)

    def check_destination(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Raises now what `save` would."""
        check_destination(path, KIND, loss_of_words((), lips=False), overwrite=overwrite)
        if not overwrite:
            self.learned.check_destination(path, self.phones)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """What the folder has learned stays, unless this model has learned that and more.

        With `overwrite`, whatever this model has learned replaces it.
        """
        self.check_destination(path, overwrite=overwrite)
        arrays = {field.name: getattr(self.phones, field.name) for field in fields(PhoneSet)}
        settings = {
            "front_end": self.FRONT_END,
            "grammar": self.grammar.jsgf,
            "pronunciations": {w: list(map(" ".join, p)) for w, p in self.pronunciations.items()},
            "phones": " ".join(arrays.pop("names")),
            "notice": self.notice,
        }
        save_model(path, KIND, VERSION, settings, arrays, overwrite=overwrite)
        (Path(path) / _NOTICE).write_text(self.notice, encoding="utf-8")
        self.learned.save(path, self.phones, overwrite=overwrite)

    @classmethod
    def _from_parts(cls, folder: Path, settings: dict[str, Any], arrays: dict[str, Any]) -> Self:
        phones, jsgf = PhoneSet(settings["phones"].split(), **arrays), settings["grammar"]
        ways = {w: [way.split() for way in p] for w, p in settings["pronunciations"].items()}
        if len(phones.names) != len(phones.stay) or not all(ways.values()):
            raise ValueError("the manifest was edited")
        grammar = Grammar.from_jsgf(jsgf) if jsgf else Grammar.word_loop(ways)
        model = cls(grammar, ways, phones, settings["notice"])
        return model.knowing(Learned.load(folder, phones))
