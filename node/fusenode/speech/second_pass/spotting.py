"""Finds a phrase anywhere in Whisper's free transcript."""

import math
from collections.abc import Sequence
from itertools import product

from fusenode.speech.whisper.tokens import letters_of


def find_phrase(spellings: Sequence[Sequence[str]], free: Sequence[tuple[str, float]]) -> float:
    """Returns the probability of the tokens that spell the phrase as whole words, or 0.

    `spellings` has those of each word, and `free` each token's text and probability.
    """
    wanted = {"".join(way) for way in product(*spellings)}
    texts = [text for text, _ in free]
    edges = [n for n, text in enumerate([*texts, " "]) if not n or not text[:1].isalpha()]
    return max(
        (
            math.prod(probability for _, probability in free[start:end])
            for start, end in product(edges, edges)
            if letters_of("".join(texts[start:end])) in wanted
        ),
        default=0.0,
    )
