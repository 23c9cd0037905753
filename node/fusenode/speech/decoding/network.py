"""Expands a grammar into a network of HMM states for the search.

    +-> other sound -> quiet -+
    |                         v
    +--------------------- node 0 --word--> node --word--> final node
                           (pause)         (pause)          (pause)

"Other sound" is the background (or garbage) model, for everything that is not a command. A
sentence must explain the sound better than it does, and can only begin after a moment of quiet.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.decoding.parameters import DECODER
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.hmm.topology import SILENCE, Topology

NO_WORD, WITHIN_WORD = -1, -2
# The first cells are the background: other sound, quiet, and the pause at node 0.
BACKGROUND_CELLS = DECODER.quiet_frames + 2


class SearchNetwork(NamedTuple):
    """The network as flat arrays, for the search kernel.

    An arc is a chain of cells between two nodes. A cell is one occurrence of an HMM state. The
    search's token table has one row for each cell, followed by one row for each node.
    """

    state: Ints  # by cell: its column in the scores; other sound has the last column
    previous: Ints  # by cell: the row from which tokens enter it
    log_enter: Floats
    log_stay: Floats
    arc: Ints  # by cell
    first_cell: Ints  # by arc
    last_cell: Ints
    target: Ints  # by arc: the row of the node at its end
    word: Ints  # by arc: its place in the vocabulary, NO_WORD or WITHIN_WORD
    log_leave: Floats


class StateChain(NamedTuple):
    """A chain of states from one node to another.

    Nodes numbered above the grammar's are inside or between words, and allow no pause.
    """

    source: int
    target: int
    states: Sequence[int]
    word: int  # the word that ends with it; or WITHIN_WORD, or NO_WORD
    cost: float = 0.0


def build_network(grammar: Grammar, topology: Topology, vocabulary: Sequence[str]) -> SearchNetwork:
    """Builds the network for whole-word HMMs."""
    numbers = {word: number for number, word in enumerate(vocabulary)}
    state_chains = [
        StateChain(source, target, topology.lexicon[word], numbers[word], cost)
        for (source, word, target), cost in zip(grammar.arcs, word_costs(grammar), strict=True)
    ]
    return connect(grammar, state_chains, topology.stay)


def word_costs(grammar: Grammar) -> list[float]:
    """Returns -log probability for each arc. The arcs that leave a node are equally likely."""
    choices = Counter(arc.source for arc in grammar.arcs)
    return [
        math.log(choices[arc.source]) + DECODER.extra_word_cost * (arc.source in grammar.finals)
        for arc in grammar.arcs
    ]


def connect(grammar: Grammar, state_chains: Sequence[StateChain], stay: Floats) -> SearchNetwork:
    """Builds the network from the words' chains, adding the background and the pauses."""
    other_sound, stay = len(stay), np.append(stay, stay[SILENCE])
    after_sound = 1 + max(state_chain.target for state_chain in state_chains)
    arcs = [
        StateChain(0, after_sound, [other_sound], NO_WORD),
        StateChain(after_sound, 0, [SILENCE] * DECODER.quiet_frames, NO_WORD),
        *(StateChain(node, node, [SILENCE], NO_WORD) for node in range(grammar.node_count)),
        *state_chains,
    ]
    sources, targets, chains, words, costs = zip(*arcs, strict=True)
    lengths = np.array([len(chain) for chain in chains])
    state, last = np.concatenate(chains), np.cumsum(lengths) - 1
    first, cells = last + 1 - lengths, len(state)
    log_leave = np.log(1 - stay[state])
    # The quiet cells only enforce a minimum duration, so they cost the same as a pause.
    log_leave[first[1] : last[1] + 1] = np.log(stay[SILENCE])
    previous, log_enter = np.arange(cells) - 1, np.roll(log_leave, 1)
    previous[first], log_enter[first] = cells + np.array(sources), -np.array(costs)
    return SearchNetwork(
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
