"""Scores words, intents and false commands at several noise levels, for each choice of streams."""

import logging
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.media import Sound, read_pictures, read_sound
from fusenode.recognizers.speech.labels import EvaluationLabel
from fusenode.recognizers.tables import plain_name
from fusenode.speech import Grammar, SpeechHypothesis, SpeechModel, SpeechRecognizer
from fusenode.speech.grammar.jsgf import spelled_words, spoken_words
from fusenode.speech.grammar.meaning import Meaning, Slots
from fusenode.speech.recognizer import Streams
from fusenode.speech.word_models.augmentation import mix_at_snr
from fusenode.sync.sound import Resampler

log = logging.getLogger(__name__)

_MAX_CLIP_S, _MAX_NOISE_S = 600, 3600
_MAX_COMMAND_WORDS = 100


@dataclass
class WordErrorCounts:
    """Counts word errors over clips. All the words of a rejected clip count as errors."""

    errors: int = 0
    words: int = 0
    rejected: int = 0

    def add(self, transcript: str, recognised: Sequence[str]) -> None:
        said = spoken_words(transcript)
        self.errors += word_errors(said, recognised)
        self.words += len(said)
        self.rejected += bool(said and not recognised)

    @property
    def wer_percent(self) -> float:
        return 100 * self.errors / max(self.words, 1)


@dataclass
class CommandCounts:
    """Counts the clips whose commands were understood, and the commands that nobody gave."""

    clips: int = 0  # that hold commands with an intent
    right_intents: int = 0
    understood: int = 0  # the intent and every labelled slot are right
    other_clips: int = 0  # that hold no command
    other_s: float = 0.0
    other_accepted: int = 0
    false_commands: int = 0

    def add(
        self, expected: Sequence[Meaning], heard: Sequence[SpeechHypothesis], duration_s: float
    ) -> None:
        if not expected:
            self.other_clips += 1
            self.other_s += duration_s
            self.other_accepted += bool(heard)
            self.false_commands += len(heard)
            return
        self.clips += 1
        intents = [plain_name(each.intent or "") for each in heard]
        if intents == [plain_name(each.intent) for each in expected]:
            self.right_intents += 1
            self.understood += all(
                _plain_slots(wanted.slots).items() <= _plain_slots(given.slots).items()
                for wanted, given in zip(expected, heard, strict=True)
            )

    @property
    def false_per_hour(self) -> float:
        return 3600 * self.false_commands / self.other_s if self.other_s else 0.0


@dataclass
class Scores(WordErrorCounts):
    commands: CommandCounts = field(default_factory=CommandCounts)


# The key is the SNR in dB, or None for clean sound, and the streams that were used.
Results = dict[tuple[float | None, Streams], Scores]


class Noise:
    def __init__(self, path: str | Path) -> None:
        samples, self._rate_hz = read_sound(Path(path), _MAX_NOISE_S)
        if not samples.any():
            raise InputError(f"{path} is silent; name a recording of noise")
        self._by_rate = {self._rate_hz: samples}

    def added_to(self, sound: Sound, snr_db: float, name: str) -> Floats:
        """Mixes in a part of the noise that depends on the clip's name, so runs are repeatable."""
        if sound.rate_hz not in self._by_rate:
            resampler = Resampler(self._rate_hz, sound.rate_hz)
            self._by_rate[sound.rate_hz] = resampler.push(self._by_rate[self._rate_hz], last=True)
        noise = self._by_rate[sound.rate_hz]
        places = (np.arange(len(sound.samples)) + zlib.crc32(name.encode())) % len(noise)
        return mix_at_snr(sound.samples, noise[places], snr_db)


def evaluate_speech(
    model: SpeechModel,
    labels: Sequence[EvaluationLabel],
    noise: Noise | None = None,
    snrs_db: Sequence[float] = (),
    progress: Progress = no_progress,
) -> Results:
    """The recogniser runs as it does live: it is told neither the SNR nor where speech is."""
    levels = [None, *sorted(set(snrs_db) if noise else (), reverse=True)]
    streams: list[Streams] = ["audio", "fused"] if model.lips else ["audio"]
    results: Results = {(snr_db, each): Scores() for snr_db in levels for each in streams}
    if model.lips:
        results[None, "video"] = Scores()
    recognizers = [SpeechRecognizer(model, each) for _, each in results]
    for done, label in enumerate(labels, 1):
        try:
            sound = read_sound(label.path, _MAX_CLIP_S)
            mixes = [
                noise.added_to(sound, db, label.name) if noise and db is not None else sound.samples
                for db, _ in results
            ]
            pictures = read_pictures(label.path) if model.lips else ()
            heard = commands_heard(recognizers, mixes, sound.rate_hz, pictures)
        except InputError as error:
            log.warning("skipped %s: %s", label.name, error)
        else:
            said = spelled_words(label.transcript or "", model.grammar.vocabulary)
            expected = _expected(label, said, model.grammar)
            for scores, commands in zip(results.values(), heard, strict=True):
                if label.transcript is not None and (said or not label.intent):
                    scores.add(" ".join(said), [w.word for each in commands for w in each.words])
                else:
                    scores.rejected += bool(expected and not commands)
                if expected is not None:
                    scores.commands.add(expected, commands, len(sound.samples) / sound.rate_hz)
        progress("recognising", done, len(labels))
    clean = results[None, "audio"]
    if not (clean.words or clean.commands.clips or clean.commands.other_clips):
        raise InputError("no clip could be read; check the file names in the labels")
    return results


def _expected(label: EvaluationLabel, said: list[str], grammar: Grammar) -> list[Meaning] | None:
    """Returns the commands in a clip, or None if the model has no intents to score.

    Without a labelled intent, they are the sentences that the whole transcript divides into.
    """
    if label.intent:
        return [Meaning(label.intent, {**label.slots})]
    if not grammar.jsgf:
        return None if grammar.accepts(said) else []
    commands_before: dict[int, list[Meaning]] = {0: []}
    for start in range(len(said)):
        if start in commands_before:
            for end in range(start + 1, min(start + _MAX_COMMAND_WORDS, len(said)) + 1):
                if end not in commands_before and (meaning := grammar.meaning(said[start:end])):
                    commands_before[end] = [*commands_before[start], meaning]
    return commands_before.get(len(said), [])


def _plain_slots(slots: Slots) -> dict[str, str]:
    """Makes slots comparable, whatever their case and whether numbers are spelled out."""
    texts = {plain_name(name): str(value).removesuffix(".0") for name, value in slots.items()}
    return {name: " ".join(spelled_words(text)) for name, text in texts.items()}


def commands_heard(
    recognizers: Sequence[SpeechRecognizer],
    sounds: Sequence[Floats],
    rate_hz: int,
    pictures: Iterable[tuple[int, Pixels]],
) -> list[list[SpeechHypothesis]]:
    """Runs several recognisers of one model, and gives the commands that each accepted.

    Each recogniser gets its own sound. They share the pictures, so the lips are read only once.
    """
    results: list[list[SpeechHypothesis]] = [[] for _ in recognizers]

    def hear(start: int, end: int | None) -> None:
        for recognizer, sound, result in zip(recognizers, sounds, results, strict=True):
            result += recognizer.hear(sound[start:end], rate_hz)

    reader, heard = recognizers[0].model.mouth_reader(), 0
    try:
        for stamp_ns, picture in pictures:
            if mouth := reader.read(picture, stamp_ns):
                for recognizer in recognizers:
                    recognizer.see_mouth(mouth)
            if (due := stamp_ns * rate_hz // 10**9) > heard + 4 * rate_hz:
                hear(heard, due)
                heard = due
        hear(heard, None)
    finally:
        for recognizer, result in zip(recognizers, results, strict=True):
            result += recognizer.finish()
    return [[each for each in result if each.is_command] for result in results]


def word_errors(said: Sequence[str], recognised: Sequence[str]) -> int:
    """Gives the edit distance: the fewest substitutions, deletions and insertions."""
    row = list(range(len(recognised) + 1))
    for count, word in enumerate(said, 1):
        above, row = row, [count]
        for place, other in enumerate(recognised):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[place] + 1))
    return row[-1]
