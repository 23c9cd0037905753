"""Spells numerals and ranges in English words, and reads such words back as numbers."""

import re
from collections.abc import Sequence
from itertools import groupby

from fusenode.speech.grammar.expressions import NULL, Expression, choice, optional, sequence

MAX_NUMBER = 999_999
NUMERAL = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")

_SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS = dict(enumerate(_SMALL)) | dict(zip(range(20, 100, 10), _TENS, strict=True))
_VALUES = {word: value for value, word in _WORDS.items()} | {"a": 1, "and": 0}
_SCALES = {"thousand": 1000, "hundred": 100}


def is_code(numeral: str) -> bool:
    """Whether it is said digit by digit, because it has a leading zero or is very long."""
    whole = numeral.lstrip("-").partition(".")[0]
    return whole != str(int(whole)) or int(whole) > MAX_NUMBER


def spell(numeral: str) -> list[str]:
    """Returns the plainest way to say a match of `NUMERAL`."""
    whole, _, fraction = numeral.lstrip("-").partition(".")
    words = _digits(whole) if is_code(numeral) else _spell_whole(int(whole))
    sign = ["minus"] if numeral.startswith("-") else []
    return sign + words + (["point", *_digits(fraction)] if fraction else [])


def spoken_range(low: int, high: int) -> Expression:
    """Returns the usual ways to say each whole number from `low` to `high`."""
    options = [_unsigned(max(low, 0), high)] if high >= 0 else []
    if low < 0:
        options.append(sequence("minus", _unsigned(max(-high, 1), -low)))
    return choice(*options)


def value_of(words: Sequence[str]) -> int | float:
    """Returns the number that the words say. A single word may be a numeral itself."""
    if NUMERAL.fullmatch(words[0]):
        return int(words[0])
    if words[0] == "minus":
        return -value_of(words[1:])
    if "point" in words:
        point = words.index("point")
        fraction = "".join(str(_VALUES[word]) for word in words[point + 1 :])
        return float(f"{value_of(words[:point])}.{fraction}")
    for word, scale in _SCALES.items():
        if word in words:
            place = words.index(word)
            return scale * value_of(words[:place]) + value_of([*words[place + 1 :], "zero"])
    return sum(_VALUES[word] for word in words)


def _digits(digits: str) -> list[str]:
    return [_WORDS[int(digit)] for digit in digits]


def _spell_whole(number: int) -> list[str]:
    for word, scale in _SCALES.items():
        if number >= scale:
            count, rest = divmod(number, scale)
            return [*_spell_whole(count), word, *(_spell_whole(rest) if rest else [])]
    if number in _WORDS:
        return [_WORDS[number]]
    return [_WORDS[number - number % 10], _WORDS[number % 10]]


def _unsigned(low: int, high: int, *, leading: bool = True) -> Expression:
    """Counts of a scale that allow the same remainders share them, which keeps the tree small.

    Larger numbers come first, so that "twenty one" is read as one number where it could be two.
    """
    options = []
    for word, scale in _SCALES.items():
        remainders = {
            count: (max(low - count * scale, 0), min(high - count * scale, scale - 1))
            for count in range(max(low // scale, 1), high // scale + 1)
        }
        for (least, most), group in groupby(remainders, remainders.__getitem__):
            counts = list(group)
            head = _unsigned(counts[0], counts[-1], leading=leading)
            head = choice(head, "a") if leading and counts[0] == 1 else head
            options.append(sequence(head, word, _remainder(least, most)))
        high = min(high, scale - 1)
    return choice(*options, *(sequence(*_spell_whole(n)) for n in range(high, low - 1, -1)))


def _remainder(least: int, most: int) -> Expression:
    if not most:
        return NULL
    said = sequence(optional("and"), _unsigned(max(least, 1), most, leading=False))
    return said if least else optional(said)
