"""Measures the word error rate at several noise levels, for audio, video and both fused."""

import logging
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.media import Sound, read_pictures, read_sound
from fusenode.recognizers.speech.labels import Label
from fusenode.speech import SpeechHypothesis, SpeechModel, SpeechRecognizer
from fusenode.speech.grammar.jsgf import spoken_words
from fusenode.speech.recognizer import Streams
from fusenode.speech.word_models.augmentation import mix_at_snr
from fusenode.sync.sound import Resampler

log = logging.getLogger(__name__)

_MAX_CLIP_S, _MAX_NOISE_S = 600, 3600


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


# The key is the SNR in dB, or None for clean sound, and the streams that were used.
Results = dict[tuple[float | None, Streams], WordErrorCounts]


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
    labels: Sequence[Label],
    noise: Noise | None = None,
    snrs_db: Sequence[float] = (),
    progress: Progress = no_progress,
) -> Results:
    """The recogniser runs as it does live: it is told neither the SNR nor where speech is."""
    levels = [None, *sorted(set(snrs_db) if noise else (), reverse=True)]
    streams: list[Streams] = ["audio", "fused"] if model.lips else ["audio"]
    results: Results = {(snr_db, each): WordErrorCounts() for snr_db in levels for each in streams}
    if model.lips:
        results[None, "video"] = WordErrorCounts()
    recognizers = [SpeechRecognizer(model, each) for _, each in results]
    for done, label in enumerate(labels, 1):
        try:
            sound = read_sound(label.path, _MAX_CLIP_S)
            mixes = [
                noise.added_to(sound, db, label.name) if noise and db is not None else sound.samples
                for db, _ in results
            ]
            pictures = read_pictures(label.path) if model.lips else ()
            heard = words_heard(recognizers, mixes, sound.rate_hz, pictures)
        except InputError as error:
            log.warning("skipped %s: %s", label.name, error)
        else:
            for tally, words in zip(results.values(), heard, strict=True):
                tally.add(label.transcript, words)
        progress("recognising", done, len(labels))
    if not results[None, "audio"].words:
        raise InputError("no clip with a transcript could be read; check labels.tsv")
    return results


def words_heard(
    recognizers: Sequence[SpeechRecognizer],
    sounds: Sequence[Floats],
    rate_hz: int,
    pictures: Iterable[tuple[int, Pixels]],
) -> list[list[str]]:
    """Runs several recognisers of one model, and gives the words that each accepted.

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
    return [
        [w.word for each in result if each.is_command for w in each.words] for result in results
    ]


def word_errors(said: Sequence[str], recognised: Sequence[str]) -> int:
    """Gives the edit distance: the fewest substitutions, deletions and insertions."""
    row = list(range(len(recognised) + 1))
    for count, word in enumerate(said, 1):
        above, row = row, [count]
        for place, other in enumerate(recognised):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[place] + 1))
    return row[-1]
