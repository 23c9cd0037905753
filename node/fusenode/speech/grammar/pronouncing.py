"""Pronouncing dictionaries in CMU's form: a word and then its phones, one way to a line."""

import re
from collections.abc import Collection, Iterator, Sequence

from fusenode.core.errors import InputError
from fusenode.core.files import lines_of
from fusenode.speech.grammar.jsgf import spoken_words

_MAX_WAYS, _MAX_PHONES = 8, 40
_MAX_LINES, _MAX_LINE_LENGTH = 300_000, 1000
_NOT_SPOKEN = re.compile(r"(#|;;;).*|\(\d+\)|[=|]")
_OUTSIDE_AMERICA = {"z": [["Z", "EH", "D"]]}


def look_up(text: str, words: Collection[str]) -> dict[str, list[list[str]]]:
    """The ways to say those of the words that a dictionary of American English has.

    It adds the ways of the accents that say R only before a vowel.
    """
    found: dict[str, list[list[str]]] = {}
    for line in text.splitlines():
        entry, _, phones = line.partition(" ")
        if (word := entry.partition("(")[0]) in words:
            found.setdefault(word, []).append(phones.split())
    for word, ways in found.items():
        others = [*map(_without_r, ways), *_OUTSIDE_AMERICA.get(word, [])]
        found[word] = _distinct([*ways, *others])
    return found


def parse_own(text: str, name: str, phones: Sequence[str]) -> dict[str, list[list[str]]]:
    """A user's dictionary. Letter case, stress marks and the separator do not matter."""
    found: dict[str, list[list[str]]] = {}
    for number, word, way in _entries(text, name):
        if (unknown := [phone for phone in way if phone not in phones]) or not way:
            fault = f"{unknown[0][:20]!r} is not a phone" if way else f"{word!r} has no phones"
            raise InputError(f"{name}, line {number}: {fault}; use {' '.join(phones)}")
        found[word] = _distinct([*found.get(word, []), way])
        if len(found[word]) > _MAX_WAYS or len(way) > _MAX_PHONES:
            raise InputError(
                f"{name}, line {number}: a word may have {_MAX_WAYS} pronunciations "
                f"of {_MAX_PHONES} phones; remove some"
            )
    return found


def _entries(text: str, name: str) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines_of(text, name, _MAX_LINES), 1):
        if fields := spoken_words(_NOT_SPOKEN.sub(" ", line[:_MAX_LINE_LENGTH])):
            yield number, fields[0], [phone.upper().rstrip("012") for phone in fields[1:]]


def _without_r(way: Sequence[str]) -> list[str]:
    return [
        phone
        for before, phone, after in zip(["", *way], way, [*way[1:], ""], strict=False)
        if phone != "R" or not _is_vowel(before) or _is_vowel(after)
    ]


def _is_vowel(phone: str) -> bool:
    return phone.startswith(tuple("AEIOU"))


def _distinct(ways: Sequence[list[str]]) -> list[list[str]]:
    return [way for place, way in enumerate(ways) if way not in ways[:place]]
