"""Finds a phrase anywhere in Whisper's free transcript."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from fusenode.speech.whisper.tokens import letters_of, words_of


class Occurrence(NamedTuple):
    probability: float  # of the tokens that spell the phrase
    before: tuple[str, ...]  # the other words of the transcript
    after: tuple[str, ...]


def find_phrase(
    spellings: Sequence[Sequence[str]], free: Sequence[tuple[str, float]]
) -> Occurrence | None:
    """Returns the most probable place at which the phrase occurs as whole words.

    `spellings` has those of each word, and `free` each token's text and probability.
    """
    wanted = {"".join(way) for way in product(*spellings)}
    texts = [text for text, _ in free]
    edges = [n for n, text in enumerate([*texts, " "]) if not n or not text[:1].isalpha()]
    return max(
        (
            Occurrence(
                math.prod(probability for _, probability in free[start:end]),
                words_of(texts[:start]),
                words_of(texts[end:]),
            )
            for start, end in product(edges, edges)
            if letters_of("".join(texts[start:end])) in wanted
        ),
        default=None,
    )
