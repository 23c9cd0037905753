import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.sync.clock_fit import ClockFit


def fitted(device_s, arrival_s):
    fit = ClockFit()
    pairs = zip(device_s, arrival_s, strict=True)
    return np.array([fit.stamp(round(d * 1e9), round(a * 1e9)) for d, a in pairs]) / 1e9


@pytest.mark.parametrize("drift", [-200e-6, 0, 200e-6])
def test_jitter_and_drift_do_not_reach_the_stamps(drift):
    true_s = 1000 + np.arange(30_000) * 0.02
    jitter_s = np.random.default_rng(0).exponential(0.01, len(true_s))
    stamps_s = fitted((true_s - 990) * (1 + drift), np.maximum.accumulate(true_s + jitter_s))
    assert np.abs(stamps_s - true_s)[100:].max() < 0.002


@pytest.mark.slow
@pytest.mark.parametrize("drift", [-100e-6, 100e-6])
def test_a_sound_card_that_drifts_by_a_second_in_three_hours_is_followed(drift):
    counted_s = np.arange(1, 3 * 3600 * 25) * 0.04
    true_s = 1000 + counted_s * (1 + drift)
    jitter_s = np.random.default_rng(0).exponential(0.005, len(true_s))
    stamps_s = fitted(counted_s, np.maximum.accumulate(true_s + jitter_s))
    assert np.abs(stamps_s - true_s)[100:].max() < 0.001


def test_frames_held_up_by_the_network_keep_their_times():
    true_s = 1000 + np.arange(300) / 30
    arrival_s = np.where((true_s > 1003) & (true_s < 1005), 1005, true_s)
    np.testing.assert_allclose(fitted(true_s - 999, arrival_s), true_s, atol=1e-6)


def test_a_device_clock_that_starts_again_is_followed_at_once():
    true_s = 1000 + np.arange(60) / 30
    np.testing.assert_allclose(fitted(np.arange(60) % 40 / 30, true_s), true_s, atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 10**10), st.integers(1, 10**9))))
def test_stamps_rise_and_never_lie_in_the_future(steps):
    fit, arrival_ns, last_ns = ClockFit(), 10**18, 0
    for device_ns, pause_ns in steps:
        arrival_ns += pause_ns
        assert last_ns < (last_ns := fit.stamp(device_ns, arrival_ns)) <= arrival_ns
