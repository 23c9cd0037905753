import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import norm

from fusenode import Grammar
from fusenode.speech.decoding.search import BeamSearch
from fusenode.speech.phone_models import mfcc, triphones
from fusenode.speech.phone_models.acoustic_model import TiedMixtures
from fusenode.speech.phone_models.keyed_sums import KeyedSums
from fusenode.speech.phone_models.noise_compensation import TO_CEPSTRA
from fusenode.speech.phone_models.phone_loop import best_path_gains
from fusenode.speech.phone_models.speaker_adaptation import mllr_means
from tests.speech import grid

seeds = st.integers(0, 2**32 - 1)


@given(seeds)
def test_tied_mixtures_score_as_their_equation_says(seed):
    random, phones = np.random.default_rng(seed), np.array([1, 0, 1, 1])
    means, variances = random.normal(size=(3, 2, 5, 13)), random.uniform(1, 2, (3, 2, 5, 13))
    weights = random.dirichlet(np.full(5, 3), (3, 4)).astype(np.float32)
    x = random.normal(size=(4, 39)).astype(np.float32)
    densities = norm.logpdf(x.reshape(4, 3, 1, 1, 13), means, variances**0.5).sum(axis=-1)
    parts = densities[:, :, phones] + np.log(weights)  # (frames, streams, senones, Gaussians)
    mixtures = TiedMixtures(means, variances, weights, phones)
    expected = logsumexp(parts, axis=3)
    np.testing.assert_allclose(mixtures.log_likelihoods(x), expected.sum(axis=1), atol=0.03)
    shares = np.exp(parts - expected[..., None])[range(4), :, range(4)].swapaxes(0, 1)
    np.testing.assert_allclose(mixtures.posteriors(x, np.arange(4)), shares, atol=1e-3)


@pytest.mark.slow
@settings(max_examples=15)
@given(seeds)
def test_the_phone_loop_gains_what_plain_viterbi_does(seed):
    random = np.random.default_rng(seed)
    scores, stay = random.normal(0, 4, (2, 12, 3, 3)), random.uniform(0.2, 0.8, (3, 3))
    cells = list(itertools.product(range(2), range(3), range(3)))
    moves = np.full((len(cells),) * 2, -np.inf)
    for (a, (v, p, k)), (b, (w, q, j)) in itertools.product(enumerate(cells), repeat=2):
        if (v, p) == (w, q) and j in (k, k + 1):
            moves[a, b] = np.log(stay[p, k] if j == k else 1 - stay[p, k])
        elif (k, j) == (2, 0):
            moves[a, b] = np.log(1 - stay[p, k]) - 1.0 - 2.0 * (v != w)
    total, bests = np.zeros(len(cells)), []
    for frame in scores.swapaxes(0, 1):
        total = (total[:, None] + moves).max(axis=0) + frame.ravel()
        bests.append(total.max())
    gains = best_path_gains(scores, stay, np.zeros((2, 3, 3)), 1.0, 2.0)
    np.testing.assert_allclose(gains.cumsum(), bests)


@given(seeds)
def test_an_affine_change_of_voice_reaches_gaussians_that_were_never_heard(seed):
    random = np.random.default_rng(seed)
    means, variances = random.normal(size=(2, 60, 13)), random.uniform(1, 2, (2, 60, 13))
    moved = means @ random.normal(np.eye(13), 0.2) + random.normal(size=13)
    counts = np.array([1e5, 0]).reshape(2, 1, 1) * np.ones((2, 60, 1))
    adapted = mllr_means(means, variances, counts * moved, counts)
    np.testing.assert_allclose(adapted, moved, atol=0.01)


def test_sums_add_by_key_and_fade():
    first = KeyedSums.by_key(np.array([7, 2, 7]), np.array([[1.0], [2], [3]]))
    total = first.plus(KeyedSums.by_key(np.array([5, 7]), np.array([[8.0], [1]])), keep=0.5)
    assert total.of(np.array([7, 9, 2, 5])).ravel().tolist() == [3, 0, 1, 8]


@pytest.mark.slow
def test_the_cepstra_are_those_of_pocketsphinx(tmp_path):
    grid.built()
    from pocketsphinx import Config, Decoder

    config = Config(jsgf=str(grid.GRAMMAR), mfclogdir=str(tmp_path), loglevel="FATAL")
    decoder = Decoder(config)
    decoder.config["remove_noise"] = False
    decoder.reinit_feat()
    samples = (grid.clips("dev", 3)[0].samples[4000:] * 20_000).astype(np.int16)
    decoder.start_utt()
    decoder.process_raw(samples.tobytes(), full_utt=True)
    decoder.end_utt()
    theirs = np.fromfile(next(tmp_path.iterdir()), ">f4")[1:].reshape(-1, 13)
    ours = np.log(mfcc.band_powers(np.r_[0.0, samples])) @ TO_CEPSTRA
    np.testing.assert_allclose(ours, theirs[: len(ours)], atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("max_chains", [10_000, 0])
def test_the_network_has_each_word_in_its_context(monkeypatch, max_chains):
    monkeypatch.setattr(triphones, "_MAX_CHAINS", max_chains)
    model, words = grid.built(), ["set", "e", "two"]
    grammar = Grammar.from_jsgf("public <s> = (bin | set) (e | q) (two | six);")
    graph = triphones.TriphoneGraph(grammar, model.pronunciations, model.phones)
    chains = list(map(graph.chains, words, [None, *words], [*words[1:], None]))
    assert (chains[1] != graph.chains("e", None, None)) == bool(max_chains)
    states = np.concatenate([ways[0] for ways in chains]).repeat(2)
    search = BeamSearch(graph.network)
    search.advance(np.where(np.arange(len(graph.stay) + 1) == states[:, None], 0, -99.0))
    best = search.sentences(grammar.finals)[0]
    spans = [(grammar.vocabulary[word], start, end) for word, start, end in best.spans]
    assert spans == [("set", 0, 18), ("e", 18, 24), ("two", 24, 36)]
    assert best.score > -99
