import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode import Grammar
from fusenode.speech.decoding.network import build_network
from fusenode.speech.decoding.search import BeamSearch
from fusenode.speech.hmm.topology import Topology
from fusenode.speech.hmm.viterbi import best_path

seeds = st.integers(0, 2**32 - 1)
TOPOLOGY = Topology({"a": [1, 2], "b": [3], "c": [4, 2, 5]}, np.linspace(0.9, 0.3, 6))


def every_path(cells, optional, frames):
    """Along a chain, where only optional cells may be left out."""
    for path in itertools.combinations_with_replacement(range(cells), frames):
        if all(optional[cell] or cell in path for cell in range(cells)):
            yield np.array(path)


def path_score(path, scores, stay):
    moves = np.where(np.diff(path) == 0, stay[path[:-1]], 1 - stay[path[:-1]])
    return scores[range(len(path)), path].sum() + np.log(moves).sum()


@given(seeds)
def test_alignment_finds_the_best_of_all_paths(seed):
    random, optional = np.random.default_rng(seed), np.array([1, 0, 0, 1, 0, 1], bool)
    scores, stay = random.normal(size=(6, 6)).astype(np.float32), random.uniform(0.1, 0.9, 6)
    best = max(every_path(6, optional, 6), key=lambda path: path_score(path, scores, stay))
    np.testing.assert_array_equal(best_path(scores, stay, optional), best)


def sentence_score(words, scores):
    """Plain Viterbi through one sentence, with a pause allowed round each word."""
    states = np.array([0, *(state for word in words for state in (*TOPOLOGY.lexicon[word], 0))])
    stay = TOPOLOGY.stay[states]
    moves = (
        np.diag(stay)
        + np.diag(1 - stay[:-1], 1)
        + np.diag((1 - stay[:-2]) * (states[1:-1] == 0), 2)
    )
    with np.errstate(divide="ignore"):
        total, moves = np.log(np.arange(len(states)) < 2) + scores[0, states], np.log(moves)
    for frame in scores[1:]:
        total = (total[:, None] + moves).max(axis=0) + frame[states]
    return (total + np.log(1 - stay))[-2:].max()


@given(seeds)
def test_the_search_finds_the_best_sentences_exactly(seed):
    scores = np.random.default_rng(seed).normal(0, 2, (14, 7)).astype(np.float32)
    grammar = Grammar.from_jsgf("public <s> = (a | b | c) (a | b | c);")
    search = BeamSearch(build_network(grammar, TOPOLOGY, "abc"))
    search.advance(scores[:5])
    search.advance(scores[5:])
    found = search.sentences(grammar.finals)
    totals = {words: sentence_score(words, scores) for words in itertools.product("abc", repeat=2)}
    expected = sorted(totals, key=totals.get, reverse=True)[:4]
    assert [tuple("abc"[span.word] for span in path.spans) for path in found] == expected
    gaps = [path.score - found[0].score for path in found]
    assert gaps == pytest.approx([totals[words] - totals[expected[0]] for words in expected])


def test_words_and_times_survive_the_collection_of_links():
    states = np.tile([1, 1, 2, 2, 0, 0, 3, 3, 0, 0], 600)
    scores = np.where(np.arange(7) == states[:, None], 0, -20).astype(np.float32)
    search = BeamSearch(build_network(Grammar.word_loop("abc"), TOPOLOGY, "abc"))
    for block in np.split(scores, 1500):
        search.advance(block)
    expected = [s for t in range(0, 6000, 10) for s in ((0, t, t + 4), (1, t + 6, t + 8))]
    assert search.best().spans == expected
