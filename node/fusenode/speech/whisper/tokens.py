"""Whisper's vocabulary of tokens, indexed by their letters.

Transcripts are compared by their letters alone. Case, spaces and punctuation are a matter of
style: "Pick-up." and "pick up" are the same speech.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

_SPEECH = re.compile(r" ?['-]?[A-Za-z]+| ?[-,.!?']| ?\.\.\.| ")


def letters_of(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower())


def words_of(texts: Iterable[str]) -> tuple[str, ...]:
    """Joins tokens' texts into words, of which it keeps only the letters."""
    return tuple(filter(None, map(letters_of, re.split("[ -]", "".join(texts)))))


class Tokens:
    """`texts` has the text of each ordinary token. The special tokens follow those.

    Attributes:
        start: The tokens with which a transcript without timestamps begins.
        end: The token that ends it.
        previous: The token that introduces the text which came before the sound.
        numerals: The tokens that have digits. Without them, Whisper spells numbers out.
        brackets: The tokens with which a remark such as "[silence]" begins.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts, self.end = texts, len(texts)
        # The numbering of the English-only models.
        self.start = self.end + 1, self.end + 106
        self.previous = self.end + 104
        self.numerals = np.flatnonzero([bool(re.search(r"\d", text)) for text in texts])
        self.brackets = np.flatnonzero([text.strip() in ("[", "(", "*") for text in texts])
        by_letters = defaultdict(list)
        for token, text in enumerate(texts):
            if _SPEECH.fullmatch(text):
                by_letters[letters_of(text)].append(token)
        self._by_letters, self._sorted = dict(by_letters), sorted(by_letters)

    def spelled(self, letters: str) -> Sequence[int]:
        """Returns the tokens that have exactly these letters. Punctuation has none."""
        return self._by_letters.get(letters, ())

    def any_begins(self, letters: str) -> bool:
        """Returns whether the letters of any token begin with these."""
        place = bisect_left(self._sorted, letters)
        return place < len(self._sorted) and self._sorted[place].startswith(letters)

    def encode(self, text: str) -> list[int]:
        """Splits text into tokens, taking the longest that fits each time."""
        tokens = []
        while text:
            prefixes = (text[:size] for size in range(min(len(text), 20), 0, -1))
            fitting = (
                t for p in prefixes for t in self.spelled(letters_of(p)) if self.texts[t] == p
            )
            if (token := next(fitting, None)) is not None:
                tokens.append(token)
            text = text[1 if token is None else len(self.texts[token]) :]
        return tokens
