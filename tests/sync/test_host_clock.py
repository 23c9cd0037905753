import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode.sync.host_clock import HostClock

START_NS = 1_800_000_000 * 10**9


def trips(offset_s, drift, duration_s, seed, busy=0.0, bell=False):
    """Ten a second, 20 ms each way with jitter. A `busy` share of the answers queue for long."""
    chance = np.random.default_rng(seed)

    def theirs(ours_ns):
        return ours_ns + round(offset_s * 1e9 + drift * (ours_ns - START_NS))

    for sent_ns in range(START_NS, START_NS + duration_s * 10**9, 10**8):
        delays_ns = chance.normal(20e6, 2e6, 2) if bell else 15e6 + chance.exponential(5e6, 2)
        out_ns, back_ns = delays_ns.astype(int).tolist()
        back_ns += int(chance.uniform(0, 2e8)) * (chance.random() < busy)
        yield sent_ns, theirs(sent_ns + out_ns), sent_ns + out_ns + back_ns, theirs(sent_ns)


@pytest.mark.slow
@settings(max_examples=8)
@given(st.floats(-1e6, 1e6), st.floats(-200e-6, 200e-6), st.integers(0, 99), st.floats(0, 0.5))
def test_offset_and_drift_are_found_though_one_way_is_congested(offset_s, drift, seed, busy):
    clock, errors_ns = HostClock(), []
    for sent_ns, *trip, stamp_ns in trips(offset_s, drift, 150, seed, busy):
        clock.add(sent_ns, *trip)
        if clock.is_set:
            errors_ns.append(abs(clock.ours(stamp_ns) - sent_ns))
    assert max(errors_ns[100:]) < 2e6
    assert abs(clock.drift + drift) < 10e-6


def test_jitter_with_no_floor_does_not_pass_for_drift():
    for seed in range(4):
        clock = HostClock()
        for sent_ns, *trip, stamp_ns in trips(5, 100e-6, 40, seed, bell=True):
            clock.add(sent_ns, *trip)
            assert sent_ns < START_NS + 10**10 or abs(clock.ours(stamp_ns) - sent_ns) < 2e6


def test_stamps_keep_their_order_and_their_value():
    clock, mapped = HostClock(), {}
    for sent_ns, *trip, stamp_ns in trips(5, 100e-6, 20, seed=0):
        clock.add(sent_ns, *trip)
        if clock.is_set:
            mapped[stamp_ns] = clock.ours(stamp_ns)
    assert mapped == {stamp_ns: clock.ours(stamp_ns) for stamp_ns in mapped}
    assert np.abs(np.diff(list(mapped.values())) - 10**8).max() < 2e6
