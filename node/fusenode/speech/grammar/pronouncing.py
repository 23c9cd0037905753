"""Reads pronouncing dictionaries in CMU's format: each line has a word and then its phones."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

from fusenode.core.errors import InputError
from fusenode.core.files import lines_of
from fusenode.speech.grammar.guessing import LETTERS, PronunciationGuesser
from fusenode.speech.grammar.jsgf import spoken_words

log = logging.getLogger(__name__)

# Each word's variants, as phone names.
Pronunciations: TypeAlias = Mapping[str, Sequence[Sequence[str]]]

_MAX_VARIANTS, _MAX_PHONES = 8, 40
_MAX_LINES, _MAX_LINE_LENGTH = 300_000, 1000
_MAX_GUESSED_WORDS, _MAX_GUESSED_LETTERS = 500, 30
_ADVICE = "put lines such as 'fusenode F Y UW Z N OW D' in a file and add --dictionary FILE"
_NOT_SPOKEN = re.compile(r"(#|;;;).*|\(\d+\)|[=|]")
_BRITISH_VARIANTS = {"z": [["Z", "EH", "D"]]}


def look_up(text: str, words: Collection[str]) -> dict[str, list[list[str]]]:
    """Returns the pronunciations of those `words` that an American English dictionary has.

    It adds non-rhotic variants, for accents that pronounce R only before a vowel.
    """
    found: dict[str, list[list[str]]] = {}
    for word, phones in dictionary_entries(text):
        if word in words:
            found.setdefault(word, []).append(phones.split())
    for word, variants in found.items():
        others = [*map(_non_rhotic, variants), *_BRITISH_VARIANTS.get(word, [])]
        found[word] = _distinct([*variants, *others])
    return found


def dictionary_entries(text: str) -> Iterator[tuple[str, str]]:
    """Yields the word and the phones on each line of the CMU dictionary."""
    for line in text.splitlines():
        entry, _, phones = line.partition(" ")
        yield entry.partition("(")[0], phones


def guess_missing(text: str, words: Collection[str]) -> dict[str, list[list[str]]]:
    """Guesses how words that the dictionary lacks are pronounced, and logs a warning for each.

    Raises:
        InputError: A word is not written in Latin letters, or there are too many.
    """
    parts = {word: _parts(word) for word in sorted(words)}
    hopeless = [word for word, its in parts.items() if not its]
    if refused := list(parts) if len(parts) > _MAX_GUESSED_WORDS else hopeless:
        listed = ", ".join(w[:40] for w in refused[:8]) + (" and more" if len(refused) > 8 else "")
        raise InputError(f"the dictionary lacks: {listed}; write it as it is said, or {_ADVICE}")
    if not parts:
        return {}
    known = look_up(text, {part for its in parts.values() for part in its})
    guesser = PronunciationGuesser((w, phones.split()) for w, phones in dictionary_entries(text))
    found = {}
    for word, its in parts.items():
        first, *rest = (known.get(part) or guesser.guess(part) or [[]] for part in its)
        ending = [phone for variants in rest for phone in variants[0]]
        guesses = [variant + ending for variant in first]
        if not guesses[0]:
            raise InputError(f"the dictionary lacks: {word}; {_ADVICE}")
        found[word] = _distinct([*guesses, *map(_non_rhotic, guesses)])[:_MAX_VARIANTS]
        log.warning(
            "the dictionary lacks %r, so it is guessed to be %s; --dictionary FILE can correct it",
            word,
            " or ".join(map(" ".join, guesses)),
        )
    return found


def _parts(word: str) -> list[str]:
    """Splits a word at hyphens, and an abbreviation without vowels into its letters.

    Accents are dropped. The result is empty if the word cannot be guessed.
    """
    plain = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    if plain.strip(LETTERS + "-_") or len(plain) > _MAX_GUESSED_LETTERS:
        return []
    return [
        piece
        for part in re.split("[-_]", plain)
        for piece in ([part] if re.search("[aeiouy]", part) else part.replace("'", ""))
    ]


def parse_user_dictionary(
    text: str, name: str, phones: Sequence[str]
) -> dict[str, list[list[str]]]:
    """Parses a user's dictionary. Letter case, stress marks and the separator do not matter."""
    found: dict[str, list[list[str]]] = {}
    for number, word, variant in _entries(text, name):
        if (unknown := [phone for phone in variant if phone not in phones]) or not variant:
            fault = f"{unknown[0][:20]!r} is not a phone" if variant else f"{word!r} has no phones"
            raise InputError(f"{name}, line {number}: {fault}; use {' '.join(phones)}")
        found[word] = _distinct([*found.get(word, []), variant])
        if len(found[word]) > _MAX_VARIANTS or len(variant) > _MAX_PHONES:
            raise InputError(
                f"{name}, line {number}: a word may have {_MAX_VARIANTS} pronunciations "
                f"of {_MAX_PHONES} phones; remove some"
            )
    return found


def _entries(text: str, name: str) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines_of(text, name, _MAX_LINES), 1):
        if fields := spoken_words(_NOT_SPOKEN.sub(" ", line[:_MAX_LINE_LENGTH])):
            yield number, fields[0], [phone.upper().rstrip("012") for phone in fields[1:]]


def _non_rhotic(variant: Sequence[str]) -> list[str]:
    return [
        phone
        for before, phone, after in zip(["", *variant], variant, [*variant[1:], ""], strict=False)
        if phone != "R" or not is_vowel(before) or is_vowel(after)
    ]


def with_weak_vowels(variants: Sequence[Sequence[str]]) -> list[list[str]]:
    """Adds the variants in which a later syllable's ER loses its R, as in a British "Robert"."""
    weak = [
        [
            "AH" if phone == "ER" and any(map(is_vowel, way[:n])) and not is_vowel(after) else phone
            for n, (phone, after) in enumerate(zip(way, [*way[1:], ""], strict=True))
        ]
        for way in variants
    ]
    return _distinct([*map(list, variants), *weak])


def is_vowel(phone: str) -> bool:
    return phone.startswith(tuple("AEIOU"))


def _distinct(variants: Sequence[list[str]]) -> list[list[str]]:
    return [variant for place, variant in enumerate(variants) if variant not in variants[:place]]
