"""Follows a grammar letter by letter, to say which of Whisper's tokens may come next."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Ints
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.whisper.tokens import Tokens


class SpellingPosition(NamedTuple):
    """A node of the grammar, and the letters of a word that has begun there."""

    node: int
    letters: str = ""


class Step(NamedTuple):
    """The words that a token completes, and where it leads."""

    words: tuple[str, ...]
    position: SpellingPosition


class Continuations(NamedTuple):
    """The steps from one position. `tokens[firsts[n] : firsts[n + 1]]` all take step n."""

    steps: list[Step]
    tokens: Ints
    firsts: Ints


class SpelledGrammar:
    """`spellings` has the letters of each word, and of the words that sound the same."""

    def __init__(
        self, grammar: Grammar, spellings: Mapping[str, Sequence[str]], tokens: Tokens
    ) -> None:
        self.finals, self.spellings, self._tokens = grammar.finals, spellings, tokens
        self._next_letters: dict[SpellingPosition, set[str]] = defaultdict(set)
        self._completed: dict[SpellingPosition, list[tuple[str, int]]] = defaultdict(list)
        for source, word, target in grammar.arcs:
            for spelling in spellings[word]:
                self._completed[SpellingPosition(source, spelling)].append((word, target))
                for count, letter in enumerate(spelling):
                    self._next_letters[SpellingPosition(source, spelling[:count])].add(letter)
        self.continuations = lru_cache(2000)(self._continuations)

    def _continuations(self, position: SpellingPosition) -> Continuations:
        steps, tokens, firsts = [], list[int](), []
        for step, letters in self._walk(Step((), position), ""):
            if spelled := self._tokens.spelled(letters):
                steps.append(step)
                firsts.append(len(tokens))
                tokens += spelled
        return Continuations(steps, np.array(tokens), np.array(firsts))

    def _walk(self, step: Step, letters: str) -> Iterator[tuple[Step, str]]:
        """Yields this step, and each longer one whose letters could still be a single token."""
        yield step, letters
        for letter in sorted(self._next_letters.get(step.position, ())):
            if self._tokens.any_begins(longer := letters + letter):
                position = SpellingPosition(step.position.node, step.position.letters + letter)
                if position in self._next_letters:
                    yield from self._walk(Step(step.words, position), longer)
                for word, target in self._completed.get(position, ()):
                    yield from self._walk(
                        Step((*step.words, word), SpellingPosition(target)), longer
                    )
