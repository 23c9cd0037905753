"""Guesses a word's phones from its letters, with a joint n-gram model of a dictionary.

Each letter of each entry is aligned with none, one or two phones. A letter with its phones is a
graphone (Bisani and Ney, 2008). The guess is the likeliest sequence of graphones that spells the
word, under an n-gram model with Kneser-Ney smoothing.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints

LETTERS = "'abcdefghijklmnopqrstuvwxyz"

_ORDER, _BASE = 6, 1024  # an n-gram is one int64, with a digit for each graphone
_BOUNDARY = 0  # the graphone before and after a word
_DISCOUNT, _BEAM, _ALIGNMENT_PASSES = 0.85, 30, 3
_MAX_GUESSES, _MIN_ODDS = 3, 0.1  # a further guess needs these odds against the best


class _Batch(NamedTuple):
    """Entries of equal lengths. Phones are numbered from 1."""

    letters: Ints  # (entries, letters)
    phones: Ints  # (entries, phones)


class PronunciationGuesser:
    """Learns from a dictionary's (word, phones) entries, which takes a few seconds."""

    def __init__(self, entries: Iterable[tuple[str, Sequence[str]]]) -> None:
        numbers: dict[str, int] = {}
        by_size = defaultdict(list)
        for word, phones in entries:
            if not word.strip(LETTERS) and 0 < len(phones) <= 2 * len(word):
                row = [numbers.setdefault(phone, len(numbers) + 1) for phone in phones]
                by_size[len(word), len(phones)].append([*map(LETTERS.index, word), *row])
        self._phones = ["", *numbers]
        batches = [_Batch(*np.hsplit(np.array(rows), [n])) for (n, _), rows in by_size.items()]
        aligned = _align(batches, len(self._phones))

        counts = np.bincount(np.concatenate([codes.ravel() for codes in aligned]))
        commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _BASE - 1)]
        self._codes = np.r_[-1, commonest]  # by graphone
        graphones = np.zeros(len(counts), np.int64)
        graphones[commonest] = np.arange(1, len(self._codes))
        # Each lower order counts the distinct graphones that come before its n-grams.
        self._ngrams = [np.sort(np.concatenate([_ngrams(graphones[c]) for c in aligned]))]
        for order in range(_ORDER - 1, 0, -1):
            self._ngrams.insert(0, np.sort(np.unique(self._ngrams[0]) % _BASE**order))

    def guess(self, word: str) -> list[list[str]]:
        """Returns up to three pronunciations, the likeliest first. `word` has only `LETTERS`."""

        @cache
        def following(history: int, length: int = _ORDER - 1) -> Floats:
            lower = following(history % _BASE ** (length - 1), length - 1) if length else None
            return self._smoothed(history, length, lower)

        size = len(self._phones)
        beam: list[tuple[float, int, tuple[str, ...]]] = [(1.0, _BOUNDARY, ())]
        for letter in word:
            options = np.flatnonzero(self._codes // size**2 == LETTERS.index(letter)).tolist()
            sounds = [divmod(self._codes[option] % size**2, size) for option in options]
            names = [tuple(self._phones[phone] for phone in pair if phone) for pair in sounds]
            extended = (
                (
                    odds / beam[0][0] * following(history)[option],
                    (history * _BASE + option) % _BASE ** (_ORDER - 1),
                    phones + more,
                )
                for odds, history, phones in beam
                for option, more in zip(options, names, strict=True)
            )
            beam = heapq.nlargest(_BEAM, extended)
        totals: dict[tuple[str, ...], float] = defaultdict(float)
        for odds, history, phones in beam:
            if phones:
                totals[phones] += odds * following(history)[_BOUNDARY]
        best = heapq.nlargest(_MAX_GUESSES, totals, totals.__getitem__)
        return [list(phones) for phones in best if totals[phones] >= _MIN_ODDS * totals[best[0]]]

    def _smoothed(self, history: int, length: int, lower: Floats | None) -> Floats:
        """Returns the next graphone's distribution, given that for a shorter history."""
        lower = np.full(_BASE, 1 / _BASE) if lower is None else lower
        start, end = self._ngrams[length].searchsorted([history * _BASE, (history + 1) * _BASE])
        if start == end:
            return lower
        counts = np.bincount(self._ngrams[length][start:end] % _BASE, minlength=_BASE)
        spared = _DISCOUNT * np.count_nonzero(counts)
        return np.asarray((np.maximum(counts - _DISCOUNT, 0) + spared * lower) / (end - start))


def _ngrams(graphones: Ints) -> Ints:
    """Leaves out the words that have a graphone too rare to be numbered."""
    padded = np.pad(graphones[graphones.all(axis=1)], ((0, 0), (_ORDER - 1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, _ORDER, axis=1)
    return np.ravel(windows @ _BASE ** np.arange(_ORDER - 1, -1, -1))


def _align(batches: Sequence[_Batch], size: int) -> list[Ints]:
    """Returns each letter's index into (letter, first phone, second phone), by Viterbi training.

    It starts from the entries that have one phone for each letter.
    """
    counts = np.full((len(LETTERS), size, size), 0.01)
    for letters, phones in batches:
        if letters.shape == phones.shape:
            np.add.at(counts, (letters, phones, 0 * phones), 1)
    counts[:, 0, 0] = 0.2 * counts.sum(axis=(1, 2))
    for _ in range(_ALIGNMENT_PASSES):
        scores = np.log(counts / counts.sum(axis=(1, 2), keepdims=True)).astype(np.float32)
        aligned = [_best_alignment(batch, scores) for batch in batches]
        codes = np.concatenate([each.ravel() for each in aligned])
        counts = np.bincount(codes, minlength=counts.size).reshape(counts.shape) + 0.01
    return aligned


def _best_alignment(batch: _Batch, scores: Floats) -> Ints:
    (count, length), size = batch.phones.shape, scores.shape[1]
    phones = np.pad(batch.phones, ((0, 0), (2, 0)))
    last, before = phones[:, 1:], phones[:, :-1]
    # What a letter sounds like, by how many phones it takes and how many are used up after it.
    sounds = np.stack([0 * last, last * size, before * size + last])
    best = np.full((count, length + 3), -np.inf, np.float32)
    best[:, 2] = 0
    taken = []
    for letters in batch.letters.T:
        totals = np.stack([best[:, 2:], best[:, 1:-1], best[:, :-2]])
        totals += scores.take(letters[:, None] * size**2 + sounds)
        # Rounding makes ties exact, so that the first of two equal letters always gets the phone.
        taken.append(totals.round(3).argmax(axis=0))
        best[:, 2:] = totals.max(axis=0)
    codes, rows, used = batch.letters * size**2, np.arange(count), np.full(count, length)
    for place in reversed(range(len(taken))):
        step = taken[place][rows, used]
        codes[:, place] += sounds[step, rows, used]
        used -= step
    return np.asarray(codes)
