import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode import Clock
from fusenode.runtime.part.stamping import Stamping
from fusenode.sync.clock_jumps import ClockJumps
from fusewire import Event, Image, Packet

MS, S, HOUR = 10**6, 10**9, 3600 * 10**9
START, PERIOD = 1_800_000_000 * S, 50 * MS
quick = settings(derandomize=True, deadline=None, max_examples=100)


@quick
@given(st.lists(st.tuples(st.integers(1, HOUR), st.integers(0, 900 * MS)), max_size=40))
def test_well_behaved_stamps_are_not_changed_whatever_their_silences_and_delays(steps):
    jumps, stamp_ns = ClockJumps(), START
    for step_ns, delay_ns in steps:
        stamp_ns += step_ns
        assert jumps.correct("a", stamp_ns, stamp_ns + delay_ns) == stamp_ns
    assert jumps.count == 0


@quick
@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2**62), st.integers(0, S))))
def test_any_stamps_come_out_rising(messages):
    jumps, now_ns, latest = ClockJumps(), START, {}
    for topic, stamp_ns, step_ns in messages:
        now_ns += step_ns
        corrected_ns = jumps.correct(topic, stamp_ns, now_ns)
        assert corrected_ns > latest.get(topic, -1)
        latest[topic] = corrected_ns


@quick
@given(st.dictionaries(st.integers(1, 59), st.integers(-1000, 1000), max_size=8))
def test_the_true_times_are_recovered_from_a_clock_that_is_set_again_and_again(settings_min):
    jumps, error_ns = ClockJumps(), 0
    for index in range(60):
        error_ns = settings_min[index] * 60 * S if index in settings_min else error_ns
        true_ns = START + index * PERIOD
        assert jumps.correct("a", true_ns + error_ns, true_ns + 7 * MS) == true_ns
    assert bool(jumps.count) == any(settings_min.values())


class DrivenClock(Clock):
    def __init__(self, now_ns=START):
        super().__init__(START)
        self.time_ns[0] = now_ns

    time_ns = [0]  # noqa: RUF012

    def now_ns(self):
        return self.time_ns[0]

    def wait_until(self, time_ns):
        self.time_ns[0] = max(self.time_ns[0], time_ns)


def picture(stamp_ns):
    return Image("ir/image", np.zeros((2, 2), np.uint8), stamp_ns)


def published(messages, clock, is_late=False):
    """The stamps, counted from the start, and the number of jumps."""
    stamping, stamps = Stamping(iter(messages), clock, None, is_late=is_late), []
    for message in stamping:
        clock.wait_until(message.stamp_ns)
        stamps.append(message.stamp_ns - START)
    return stamps, stamping.jumps.count


WRONG_CLOCKS = {
    "one frame ahead": lambda n, ns: ns + HOUR * (n == 20),
    "one frame behind": lambda n, ns: ns - HOUR * (n == 20),
    "the first frame ahead": lambda n, ns: ns + HOUR * (n == 0),
    "set forward": lambda n, ns: ns + HOUR * (n >= 20),
    "set back": lambda n, ns: ns - HOUR * (n >= 20),
    "set back a little": lambda n, ns: ns - S * (n >= 20),
    "another time zone": lambda n, ns: ns + HOUR,
    "stuck": lambda n, ns: min(ns, START + 20 * PERIOD),
    "zero": lambda n, ns: 0,
    "monotonic": lambda n, ns: ns - START + 77 * S,
    "seconds": lambda n, ns: ns / 1e9,
    "milliseconds": lambda n, ns: ns // MS,
}


@pytest.mark.parametrize("name", WRONG_CLOCKS)
def test_a_live_source_with_a_wrong_clock_keeps_every_frame_near_its_time(name, caplog):
    clock = DrivenClock()

    def read():
        for n in range(40):
            clock.wait_until(true_ns := START + MS + n * PERIOD)
            yield picture(WRONG_CLOCKS[name](n, true_ns))

    stamps, jumps = published(read(), clock)
    assert np.abs(stamps - np.arange(40) * PERIOD).max() <= 2 * PERIOD
    assert np.diff(stamps).min() > 0
    assert jumps
    assert "ir/image" in caplog.text


@pytest.mark.parametrize("name", ["one frame ahead", "set forward", "set back"])
def test_so_does_a_source_that_schedules_its_frames(name):
    frames = [picture(WRONG_CLOCKS[name](n, START + n * PERIOD)) for n in range(40)]
    stamps, jumps = published(frames, DrivenClock())
    assert np.abs(stamps - np.arange(40) * PERIOD).max() <= PERIOD
    assert jumps == 1


@pytest.mark.parametrize(
    "times",
    [
        [HOUR, 2 * HOUR, 3 * HOUR],
        [0, PERIOD, 2 * PERIOD, 3 * PERIOD, 100 * S, 100 * S + PERIOD],
        [0, 10 * S, 20 * S],
    ],
)
def test_pictures_that_are_scheduled_ahead_stay_as_they_are(times):
    frames = [picture(START + time_ns) for time_ns in times]
    assert published(frames, DrivenClock()) == (times, 0)


def test_rare_events_stay_as_they_are_even_out_of_order():
    times = [S, 24 * HOUR, 24 * HOUR, 3 * HOUR, 100 * HOUR]
    events = [Event("door/event", {}, START + time_ns) for time_ns in times]
    assert published(events, DrivenClock()) == (times, 0)


def test_a_picture_and_its_packet_keep_one_stamp():
    clock = DrivenClock()

    def read():
        for n in range(30):
            stamp_ns = START + n * PERIOD - HOUR * (n > 10)
            clock.wait_until(START + n * PERIOD)
            yield picture(stamp_ns)
            clock.wait_until(START + n * PERIOD + n * 1000)
            yield Packet("packets/ir/image", np.zeros(1, np.uint8), stamp_ns, "jpeg")

    stamps, _ = published(read(), clock)
    assert stamps[::2] == stamps[1::2]


def test_a_delayed_sensor_that_restarts_just_after_the_start_keeps_its_stamps():
    stated = [S // 20 + n * PERIOD for n in range(3)]
    frames = [picture(START + stamp_ns) for stamp_ns in stated]
    stamps, _ = published(frames, DrivenClock(START + S // 20 + S // 10), is_late=True)
    assert stamps == stated


def test_a_restarted_source_that_counts_from_the_start_does_not_flood():
    frames = [picture(START + n * PERIOD) for n in range(3)]
    stamps, _ = published(frames, DrivenClock(START + 5 * S), is_late=True)
    assert stamps == [5 * S + n * PERIOD for n in range(3)]
