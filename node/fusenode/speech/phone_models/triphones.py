"""Expands a grammar's words into triphones, with the neighbouring words' phones as context.

    junction --first phone--> . --inner phones--> . --last phone--> junction

A junction is a copy of a grammar node for one pair of adjacent phones. If either phone is
silence, the junction is the grammar's node itself, where a pause is allowed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import count, product
from typing import TypeAlias

import numpy as np

from fusenode.core.arrays import Ints
from fusenode.speech.decoding.network import (
    WITHIN_WORD,
    SearchNetwork,
    StateChain,
    connect,
    word_costs,
)
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.grammar.pronouncing import Pronunciations
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.phone_models.acoustic_model import (
    ALONE,
    FIRST,
    INSIDE,
    LAST,
    PHONE_STATES,
    PhoneSet,
)
from fusenode.speech.phone_models.parameters import PHONE_LOOP

_Contexts: TypeAlias = Sequence[Sequence[int]]  # phones, by node

_MAX_CHAINS = 10_000  # a larger network uses silence as the context of every word


class TriphoneGraph:
    """A grammar's search network, and the senone of each of its states.

    State 0 is silence. The context-independent senones follow, and then those that the grammar
    needs.
    """

    def __init__(self, grammar: Grammar, pronunciations: Pronunciations, phones: PhoneSet) -> None:
        self._phones = phones
        self._variants = {
            word: [
                [phones.names.index(name) for name in variant] for variant in pronunciations[word]
            ]
            for word in grammar.vocabulary
        }
        self._states = {senone: 1 + senone for senone in range(phones.stay.size)}
        before, after = self._neighbours(grammar)
        size = sum(len(before[arc.source]) + len(after[arc.target]) for arc in grammar.arcs)
        self._cross_word = size <= _MAX_CHAINS
        if not self._cross_word:
            before = after = [[phones.silence]] * grammar.node_count
        state_chains = list(self._state_chains(grammar, before, after))
        self.senones: Ints = np.array([PHONE_STATES * phones.silence + 1, *self._states])
        self.stay = phones.stay.ravel()[phones.parents[self.senones]]
        self.stay[SILENCE] = PHONE_LOOP.silence_stay
        self.network: SearchNetwork = connect(grammar, state_chains, self.stay)

    def chains(self, word: str, before: str | None, after: str | None) -> list[list[int]]:
        """Returns each possible chain of states for the word between two others.

        A neighbour of None is a pause.
        """
        pause = {self._phones.silence}
        lefts = (
            {variant[-1] for variant in self._variants[before]}
            if before and self._cross_word
            else pause
        )
        rights = (
            {variant[0] for variant in self._variants[after]}
            if after and self._cross_word
            else pause
        )
        chains = []
        for left, variant, right in product(sorted(lefts), self._variants[word], sorted(rights)):
            places = [ALONE] if len(variant) == 1 else [FIRST, *[INSIDE] * (len(variant) - 2), LAST]
            triphones = map(
                self._triphone, places, [left, *variant], variant, [*variant[1:], right]
            )
            chains.append([state for states in triphones for state in states])
        return chains

    def _state_chains(
        self, grammar: Grammar, before: _Contexts, after: _Contexts
    ) -> Iterator[StateChain]:
        silence, new_nodes = self._phones.silence, count(grammar.node_count)
        junctions: dict[Hashable, int] = defaultdict(new_nodes.__next__)

        def junction(node: int, left: int, right: int) -> int:
            return node if silence in (left, right) else junctions[node, left, right]

        numbers = {word: number for number, word in enumerate(self._variants)}
        for (source, word, target), cost in zip(grammar.arcs, word_costs(grammar), strict=True):
            for variant in self._variants[word]:
                starts = {left: junction(source, left, variant[0]) for left in before[source]}
                ends = {right: junction(target, variant[-1], right) for right in after[target]}
                if len(variant) == 1:
                    for left, right in product(starts, ends):
                        states = self._triphone(ALONE, left, variant[0], right)
                        yield StateChain(starts[left], ends[right], states, numbers[word], cost)
                    continue
                inner = next(new_nodes)
                for left, start in starts.items():
                    states = self._triphone(FIRST, left, *variant[:2])
                    yield StateChain(start, inner, states, WITHIN_WORD, cost)
                if triples := list(zip(variant, variant[1:], variant[2:], strict=False)):
                    states = [state for each in triples for state in self._triphone(INSIDE, *each)]
                    yield StateChain(inner, inner := next(new_nodes), states, WITHIN_WORD)
                for right, end in ends.items():
                    states = self._triphone(LAST, variant[-2], variant[-1], right)
                    yield StateChain(inner, end, states, numbers[word])

    def _neighbours(self, grammar: Grammar) -> tuple[_Contexts, _Contexts]:
        """Returns the phones that can precede each node, and those that can follow it."""
        silence, nodes = self._phones.silence, range(grammar.node_count)
        before, after = [{silence} for _ in nodes], [{silence} for _ in nodes]
        for source, word, target in grammar.arcs:
            before[target].update(variant[-1] for variant in self._variants[word])
            after[source].update(variant[0] for variant in self._variants[word])
        return list(map(sorted, before)), list(map(sorted, after))

    def _triphone(self, place: int, left: int, phone: int, right: int) -> list[int]:
        """Returns a triphone's states, and gives numbers to senones that are new."""
        senones = self._phones.chains[self._phones.chain_of[place, phone, left, right]].tolist()
        return [self._states.setdefault(senone, 1 + len(self._states)) for senone in senones]
