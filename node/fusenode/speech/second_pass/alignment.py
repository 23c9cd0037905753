"""Scores a given sentence with the HMMs, and finds when each of its words was said."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.decoding.network import StateChain, connect
from fusenode.speech.decoding.search import BeamSearch, WordSpan
from fusenode.speech.grammar.automaton import Arc, Grammar
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.phone_models.triphones import TriphoneGraph


class SentenceAlignment(NamedTuple):
    lead: float  # the log likelihood ratio against sound that is not a command
    spans: list[WordSpan]
    stream: int  # the scores that fit best


def align(
    sentence: Sequence[str], graph: TriphoneGraph, streams: Sequence[Floats]
) -> SentenceAlignment | None:
    """Returns None if there are too few frames for the sentence.

    Each of the `streams` has the states' scores for the same frames. Any other sound may come
    before, between and after the words.
    """
    chains = []
    for place, word in enumerate(sentence):
        befores = dict.fromkeys([None, *sentence[max(place - 1, 0) : place]])
        afters = dict.fromkeys([None, *sentence[place + 1 : place + 2]])
        ways = {tuple(c) for b, a in product(befores, afters) for c in graph.chains(word, b, a)}
        chains += [StateChain(place, place + 1, way, place) for way in sorted(ways)]
    arcs = [Arc(place, word, place + 1) for place, word in enumerate(sentence)]
    grammar = Grammar(arcs, frozenset([len(sentence)]))
    network, alignments = connect(grammar, chains, graph.stay), []
    for number, stream in enumerate(streams):
        scores, search = stream.copy(), BeamSearch(network, np.inf)
        scores[:, SILENCE] = scores[:, -1]
        search.advance(scores)
        for path in search.sentences(grammar.finals):
            alignments.append(SentenceAlignment(path.score - search.background, path.spans, number))
    return max(alignments, key=lambda each: each.lead, default=None)
