from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode.sync.camera_clock import CameraClock

RATE_HZ = 10


@dataclass
class Connection:
    """It carries the frames from `start_s` to `end_s`, and reports every 5 s from `report_s` on."""

    stream: int
    delay_s: float
    start_s: float = 0
    end_s: float = 60
    report_s: float = 0
    clock_error_s: float = 0  # for a stream that does not tell the camera's time


def errors_s(connections, camera_time=lambda true_s: true_s - 3e7, drift=0):
    """For each stream, each frame's stamp less its true time; NaN for frames that were not sent."""
    camera, random, events = CameraClock(), np.random.default_rng(0), []
    streams = [camera.add_stream() for _ in {c.stream for c in connections}]
    errors = np.full((len(streams), round(max(c.end_s for c in connections) * RATE_HZ)), np.nan)
    for c in connections:
        origin_s, arrival_s = random.uniform(-1e4, 1e4), 0
        for frame in range(round(c.start_s * RATE_HZ), round(c.end_s * RATE_HZ)):
            true_s = frame / RATE_HZ
            arrival_s = max(arrival_s + 1e-6, true_s + c.delay_s + random.exponential(0.002))
            reported_s, report_s = true_s - (true_s - c.report_s) % 5, None
            if reported_s >= max(c.start_s, c.report_s):
                report_s = camera_time(reported_s) - reported_s + c.clock_error_s - origin_s
            events.append((arrival_s, c.stream, frame, true_s * (1 + drift) + origin_s, report_s))
        events.append((arrival_s + 1e-6, c.stream, None, None, None))
    for arrival_s, stream, frame, time_s, report_s in sorted(events, key=lambda event: event[0]):
        if frame is None:
            streams[stream].restart()
            continue
        time_ns, arrival_ns = round(time_s * 1e9), round(arrival_s * 1e9)
        streams[stream].observe(time_ns, arrival_ns, report_s and round(report_s * 1e9))
        stamp_ns = streams[stream].stamp(time_ns)
        assert stamp_ns <= arrival_ns
        errors[stream, frame] = stamp_ns / 1e9 - frame / RATE_HZ
    return errors


def spread_s(errors, from_s):
    errors = errors[:, round(from_s * RATE_HZ) :]
    return np.nanmax(np.fmax.reduce(errors) - np.fmin.reduce(errors))


@pytest.mark.parametrize("drift", [-100e-6, 100e-6])
def test_all_streams_take_the_least_delay_for_an_hour(drift):
    connections = [Connection(n, s, end_s=3600, report_s=n) for n, s in enumerate((0.4, 0.05))]
    assert np.abs(errors_s(connections, drift=drift)[:, 50:] - 0.05).max() < 0.002


@settings(max_examples=25)
@given(st.floats(-1.5, 1.5) | st.sampled_from([-3600.0, 1e6]), st.floats(10, 15))
def test_a_step_of_the_cameras_clock_moves_no_stamp(step_s, at_s):
    connections = [Connection(n, s, report_s=1.5 * n) for n, s in enumerate((0.3, 0.02, 0.6))]
    errors = errors_s(connections, lambda true_s: true_s + step_s * (true_s > at_s))
    assert np.abs(errors[:, 50:] - 0.02).max() < 0.015


@settings(max_examples=25)
@given(st.lists(st.floats(0, 0.8), min_size=4, max_size=4))
def test_a_reconnection_with_a_new_delay_is_in_step_from_its_first_report(delays_s):
    connections = [
        Connection(0, delays_s[0]),
        Connection(1, delays_s[1]),
        Connection(2, delays_s[2], end_s=10),
        Connection(2, delays_s[3], start_s=12, report_s=14),
    ]
    errors = errors_s(connections)
    assert spread_s(errors, from_s=15) < 0.02
    assert errors[:, -20:-10] == pytest.approx(min(*delays_s[:2], delays_s[3]), abs=0.005)


@pytest.mark.parametrize("cut", [(0,), (1,), (0, 1)])
def test_until_its_first_report_a_reconnection_keeps_the_lag_that_it_had(cut):
    delays_s = 0.05, 0.45
    connections = [Connection(n, delays_s[n], end_s=10 if n in cut else 60) for n in (0, 1)]
    connections += [Connection(n, delays_s[n], start_s=30, report_s=40 + n) for n in cut]
    assert np.nanmax(np.abs(errors_s(connections)[:, 20:] - 0.05)) < 0.015


def test_a_stream_that_comes_back_as_the_quickest_is_ahead_until_the_other_has_caught_up():
    camera = CameraClock()
    steady, returning = camera.add_stream(), camera.add_stream()
    steady.observe(0, 300 * 10**6, report_ns=0)
    returning.observe(300 * 10**6, 310 * 10**6, report_ns=0)
    assert [returning.is_ahead(ms * 10**6) for ms in (310, 600, 800)] == [True, True, False]
    assert not steady.is_ahead(310 * 10**6)


def test_a_camera_that_restarts_with_another_clock_is_followed():
    connections = [Connection(n, 0.3 * n, end_s=10) for n in (0, 1)]
    connections += [Connection(n, 0.3 * n, start_s=30, report_s=31 + n) for n in (0, 1)]
    errors = errors_s(connections, lambda true_s: true_s - 1.2 * (true_s > 20))
    assert np.nanmax(np.abs(errors[:, 20:])) < 0.015


@pytest.mark.parametrize("odd", [{"report_s": 999}, {"clock_error_s": 50}, {"clock_error_s": -50}])
def test_a_stream_without_the_cameras_time_goes_by_arrival_and_spoils_no_other(odd):
    errors = errors_s([Connection(0, 0.1), Connection(1, 0.4), Connection(2, 0.2, **odd)])
    assert pytest.approx(np.tile([0.1, 0.1, 0.2], (550, 1)), abs=0.003) == errors[:, 50:].T
