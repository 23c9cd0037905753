"""A grammar with every word spelled out as HMM states, ready to be searched.

    +-> other sound -> quiet -+
    |                         v
    +--------------------- node 0 --word--> node --word--> final node
                           (pause)         (pause)          (pause)

"Other sound" stands for everything that is not a command. A sentence has to explain the
sound better than it does, and can only begin after a moment of quiet.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.word_models.hmms import SILENCE, Topology

NO_WORD, WITHIN_WORD = -1, -2
_QUIET_FRAMES = 15
_EXTRA_WORD_COST = 30.0  # of going on after a whole sentence, lest a breath become a word
BACKGROUND_CELLS = _QUIET_FRAMES + 2  # they come first: other sound, quiet, the pause at node 0


class Network(NamedTuple):
    """Tokens live in rows: one for each cell (a use of an HMM state), then one for each node."""

    state: Ints  # by cell: the column of its scores; other sound has the one after the last state
    previous: Ints  # by cell: the row that feeds it
    log_enter: Floats
    log_stay: Floats
    arc: Ints  # by cell
    first_cell: Ints  # by arc
    last_cell: Ints
    target: Ints  # by arc: the row of its node
    word: Ints  # by arc: its place in the vocabulary, NO_WORD or WITHIN_WORD
    log_leave: Floats


class Strand(NamedTuple):
    """A chain of states from one node to another. Nodes past the grammar's lie within speech."""

    source: int
    target: int
    states: Sequence[int]
    word: int  # the word that ends with it; or WITHIN_WORD, or NO_WORD
    cost: float = 0.0


def build_network(grammar: Grammar, topology: Topology, vocabulary: Sequence[str]) -> Network:
    """Of whole-word HMMs."""
    numbers = {word: number for number, word in enumerate(vocabulary)}
    strands = [
        Strand(source, target, topology.lexicon[word], numbers[word], cost)
        for (source, word, target), cost in zip(grammar.arcs, word_costs(grammar), strict=True)
    ]
    return connect(grammar, strands, topology.stay)


def word_costs(grammar: Grammar) -> list[float]:
    """By arc, as -log probability."""
    choices = Counter(arc.source for arc in grammar.arcs)
    return [
        math.log(choices[arc.source]) + _EXTRA_WORD_COST * (arc.source in grammar.finals)
        for arc in grammar.arcs
    ]


def connect(grammar: Grammar, strands: Sequence[Strand], stay: Floats) -> Network:
    """Adds the background and the pauses to the words' strands."""
    other_sound, stay = len(stay), np.append(stay, stay[SILENCE])
    after_sound = 1 + max(strand.target for strand in strands)
    arcs = [
        Strand(0, after_sound, [other_sound], NO_WORD),
        Strand(after_sound, 0, [SILENCE] * _QUIET_FRAMES, NO_WORD),
        *(Strand(node, node, [SILENCE], NO_WORD) for node in range(grammar.node_count)),
        *strands,
    ]
    sources, targets, chains, words, costs = zip(*arcs, strict=True)
    lengths = np.array([len(chain) for chain in chains])
    state, last = np.concatenate(chains), np.cumsum(lengths) - 1
    first, cells = last + 1 - lengths, len(state)
    log_leave = np.log(1 - stay[state])
    log_leave[first[1] : last[1] + 1] = np.log(stay[SILENCE])  # the quiet's cells only count time
    previous, log_enter = np.arange(cells) - 1, np.roll(log_leave, 1)
    previous[first], log_enter[first] = cells + np.array(sources), -np.array(costs)
    return Network(
        state=state,
        previous=previous,
        log_enter=log_enter,
        log_stay=np.log(stay[state]),
        arc=np.repeat(np.arange(len(arcs)), lengths),
        first_cell=first,
        last_cell=last,
        target=cells + np.array(targets),
        word=np.array(words),
        log_leave=log_leave[last],
    )
