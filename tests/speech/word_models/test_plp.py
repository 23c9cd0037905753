import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fusenode.speech.word_models.plp import ORDER, PlpStream, all_pole_cepstra

seeds = st.integers(0, 2**32 - 1)


def bursts(seed, frames=60):
    random = np.random.default_rng(seed)
    return random.normal(0, 0.1, 160 * frames) * np.repeat(10 ** random.uniform(-2, 0, frames), 160)


def analyse(samples, mean=None):
    return PlpStream(16_000, mean).push(samples, last=True)


@given(seeds)
def test_cepstra_are_those_of_the_all_pole_model(seed):
    r = np.fft.irfft(np.random.default_rng(seed).uniform(0.1, 5, 33))[: ORDER + 1]
    lags = np.abs(np.subtract.outer(range(ORDER), range(ORDER)))
    predictor = np.linalg.solve(r[lags], r[1:])
    expected = np.fft.irfft(-2 * np.log(np.abs(np.fft.rfft([1, *-predictor], 4096))))
    np.testing.assert_allclose(all_pole_cepstra(r[None])[0], expected[1 : ORDER + 1], atol=1e-8)


@given(seeds)
def test_energy_stands_over_a_low_quantile_of_the_levels_so_far(seed):
    features, level_db, floor_db, _ = analyse(bursts(seed))
    expected = [np.sort(level_db[:count])[int(0.15 * count)] for count in range(1, 61)]
    np.testing.assert_array_equal(floor_db, expected)
    energy = np.clip(level_db - floor_db, -10, 35) / 10
    np.testing.assert_allclose(features[:, ORDER], energy, atol=1e-6)


def test_deltas_and_accelerations_are_regression_slopes():
    static, delta, acceleration = np.split(analyse(bursts(0)).features, 3, axis=1)
    for values, slopes in ((static, delta), (delta, acceleration)):
        expected = (values[3:-1] - values[1:-3] + 2 * (values[4:] - values[:-4])) / 10
        np.testing.assert_allclose(slopes[2:-2], expected, atol=1e-5)


def test_the_running_mean_is_weighted_by_speech_and_leans_on_the_training_mean():
    mean, raw = np.linspace(-1, 1, ORDER), analyse(bursts(1)).features
    ages = np.subtract.outer(range(60), range(60))
    weights = np.tril(0.999**ages) * np.clip(raw[:, ORDER] - 0.6, 0, 1)
    drift = weights @ (raw[:, :ORDER] - mean) / (weights.sum(axis=1, keepdims=True) + 150)
    normalised = analyse(bursts(1), mean).features[:, :ORDER]
    np.testing.assert_allclose(normalised, raw[:, :ORDER] - drift, atol=1e-5)


@given(seeds, st.floats(0.5, 10))
def test_gain_changes_nothing(seed, gain):
    louder, plain = analyse(gain * bursts(seed)), analyse(bursts(seed))
    np.testing.assert_allclose(louder.features, plain.features, atol=0.05)


@given(seeds, st.lists(st.integers(0, 9600), max_size=6))
def test_pieces_give_the_frames_of_the_whole(seed, cuts):
    stream, samples = PlpStream(16_000, np.zeros(ORDER)), bursts(seed)
    parts = [stream.push(piece).features for piece in np.split(samples, sorted(cuts))]
    parts.append(stream.push(samples[:0], last=True).features)
    whole = analyse(samples, np.zeros(ORDER)).features
    np.testing.assert_allclose(np.concatenate(parts), whole, atol=1e-4)
