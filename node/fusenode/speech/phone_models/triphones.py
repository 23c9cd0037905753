"""Spells a grammar's words as triphones, with the neighbouring words' phones as context.

    junction --first phone--> . --inner phones--> . --last phone--> junction

A junction is a node of the grammar between two particular phones. Where one of them is silence,
it is the grammar's node itself, which has the pause.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import count, product
from typing import TypeAlias

import numpy as np

from fusenode.core.arrays import Ints
from fusenode.speech.decoding.network import WITHIN_WORD, Network, Strand, connect, word_costs
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.phone_models.phones import ALONE, FIRST, INSIDE, LAST, PHONE_STATES, PhoneSet
from fusenode.speech.word_models.hmms import SILENCE

Pronunciations: TypeAlias = Mapping[str, Sequence[Sequence[str]]]  # each word's ways, as phones
_Contexts: TypeAlias = Sequence[Sequence[int]]  # phones, by node

_MAX_STRANDS = 10_000  # past this, words are spelled as if each stood between pauses
_STAY_SILENT = 0.95


class Spelling:
    """State 0 is silence. The phones' own states follow, and then the grammar's other senones."""

    def __init__(self, grammar: Grammar, pronunciations: Pronunciations, phones: PhoneSet) -> None:
        self._phones = phones
        self._ways = {
            word: [[phones.names.index(name) for name in way] for way in pronunciations[word]]
            for word in grammar.vocabulary
        }
        self._states = {senone: 1 + senone for senone in range(phones.stay.size)}
        before, after = self._neighbours(grammar)
        size = sum(len(before[arc.source]) + len(after[arc.target]) for arc in grammar.arcs)
        self._joined = size <= _MAX_STRANDS
        if not self._joined:
            before = after = [[phones.silence]] * grammar.node_count
        strands = list(self._strands(grammar, before, after))
        self.senones: Ints = np.array([PHONE_STATES * phones.silence + 1, *self._states])
        self.stay = phones.stay.ravel()[phones.parents[self.senones]]
        self.stay[SILENCE] = _STAY_SILENT
        self.network: Network = connect(grammar, strands, self.stay)

    def chains(self, word: str, before: str | None, after: str | None) -> list[list[int]]:
        """The states of each way to say the word between these words, or pauses."""
        pause = {self._phones.silence}
        lefts = {way[-1] for way in self._ways[before]} if before and self._joined else pause
        rights = {way[0] for way in self._ways[after]} if after and self._joined else pause
        chains = []
        for left, way, right in product(sorted(lefts), self._ways[word], sorted(rights)):
            places = [ALONE] if len(way) == 1 else [FIRST, *[INSIDE] * (len(way) - 2), LAST]
            triphones = map(self._triphone, places, [left, *way], way, [*way[1:], right])
            chains.append([state for states in triphones for state in states])
        return chains

    def _strands(self, grammar: Grammar, before: _Contexts, after: _Contexts) -> Iterator[Strand]:
        silence, fresh = self._phones.silence, count(grammar.node_count)
        junctions: dict[Hashable, int] = defaultdict(fresh.__next__)

        def junction(node: int, left: int, right: int) -> int:
            return node if silence in (left, right) else junctions[node, left, right]

        numbers = {word: number for number, word in enumerate(self._ways)}
        for (source, word, target), cost in zip(grammar.arcs, word_costs(grammar), strict=True):
            for way in self._ways[word]:
                starts = {left: junction(source, left, way[0]) for left in before[source]}
                ends = {right: junction(target, way[-1], right) for right in after[target]}
                if len(way) == 1:
                    for left, right in product(starts, ends):
                        states = self._triphone(ALONE, left, way[0], right)
                        yield Strand(starts[left], ends[right], states, numbers[word], cost)
                    continue
                inner = next(fresh)
                for left, start in starts.items():
                    states = self._triphone(FIRST, left, *way[:2])
                    yield Strand(start, inner, states, WITHIN_WORD, cost)
                if triples := list(zip(way, way[1:], way[2:], strict=False)):
                    states = [state for each in triples for state in self._triphone(INSIDE, *each)]
                    yield Strand(inner, inner := next(fresh), states, WITHIN_WORD)
                for right, end in ends.items():
                    states = self._triphone(LAST, way[-2], way[-1], right)
                    yield Strand(inner, end, states, numbers[word])

    def _neighbours(self, grammar: Grammar) -> tuple[_Contexts, _Contexts]:
        """The phones that may come just before each node, and just after."""
        silence, nodes = self._phones.silence, range(grammar.node_count)
        before, after = [{silence} for _ in nodes], [{silence} for _ in nodes]
        for source, word, target in grammar.arcs:
            before[target].update(way[-1] for way in self._ways[word])
            after[source].update(way[0] for way in self._ways[word])
        return list(map(sorted, before)), list(map(sorted, after))

    def _triphone(self, place: int, left: int, phone: int, right: int) -> list[int]:
        senones = self._phones.chains[self._phones.chain_of[place, phone, left, right]].tolist()
        return [self._states.setdefault(senone, 1 + len(self._states)) for senone in senones]
