"""Follows a grammar letter by letter, to say which of Whisper's tokens may come next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Ints
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.whisper.tokens import Tokens, letters_of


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


def edit_count(a: Sequence[str], b: Sequence[str]) -> int:
    """Returns how many letters or phones of the longer sequence have no match in the other."""
    blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
    return max(len(a), len(b)) - sum(block.size for block in blocks)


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
        self._choices = Counter(arc.source for arc in grammar.arcs)
        self.continuations = lru_cache(2000)(self._continuations)

    def accepts(self, words: Sequence[str]) -> bool:
        """Returns whether the words, in any of their spellings, are a sentence."""
        return not self.finals.isdisjoint(self._nodes_after(words, [0]))

    def can_continue(self, words: Sequence[str], *, anywhere: bool = False) -> bool:
        """Returns whether a longer sentence begins with the words, or has them `anywhere`."""
        starts = self._choices if anywhere else [0]
        return any(node in self._choices for node in self._nodes_after(words, starts))

    def choice_places(self, sentence: Sequence[str]) -> list[int]:
        """Returns the places of the first and last words, and of those that have alternatives."""
        return [
            place
            for place in range(len(sentence))
            if place in (0, len(sentence) - 1)
            or sum(self._choices[node] for node in self._nodes_after(sentence[:place], [0])) > 1
        ]

    def _nodes_after(self, words: Sequence[str], nodes: Iterable[int]) -> Iterable[int]:
        for letters in map(letters_of, words):
            ends = (self._completed.get(SpellingPosition(node, letters), ()) for node in nodes)
            nodes = {target for its in ends for _, target in its}
        return nodes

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
