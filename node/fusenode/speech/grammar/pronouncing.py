"""Reads pronouncing dictionaries in CMU's format: each line has a word and then its phones."""

import re
from collections.abc import Collection, Iterator, Sequence

from fusenode.core.errors import InputError
from fusenode.core.files import lines_of
from fusenode.speech.grammar.jsgf import spoken_words

_MAX_VARIANTS, _MAX_PHONES = 8, 40
_MAX_LINES, _MAX_LINE_LENGTH = 300_000, 1000
_NOT_SPOKEN = re.compile(r"(#|;;;).*|\(\d+\)|[=|]")
_BRITISH_VARIANTS = {"z": [["Z", "EH", "D"]]}


def look_up(text: str, words: Collection[str]) -> dict[str, list[list[str]]]:
    """Returns the pronunciations of those `words` that an American English dictionary has.

    It adds non-rhotic variants, for accents that pronounce R only before a vowel.
    """
    found: dict[str, list[list[str]]] = {}
    for line in text.splitlines():
        entry, _, phones = line.partition(" ")
        if (word := entry.partition("(")[0]) in words:
            found.setdefault(word, []).append(phones.split())
    for word, variants in found.items():
        others = [*map(_non_rhotic, variants), *_BRITISH_VARIANTS.get(word, [])]
        found[word] = _distinct([*variants, *others])
    return found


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
        if phone != "R" or not _is_vowel(before) or _is_vowel(after)
    ]


def _is_vowel(phone: str) -> bool:
    return phone.startswith(tuple("AEIOU"))


def _distinct(variants: Sequence[list[str]]) -> list[list[str]]:
    return [variant for place, variant in enumerate(variants) if variant not in variants[:place]]
