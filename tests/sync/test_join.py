from dataclasses import dataclass
from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from fusenode.sync.join import Join

MS = 1_000_000
BUDGET_NS = 50 * MS


@dataclass
class Frame:
    stamp_ns: int
    missed: int = 0


def stamps(rate_hz, start_s=0.0, end_s=3.0):
    count = round((end_s - start_s) * rate_hz)
    return [round((start_s + index / rate_hz) * 1e9) for index in range(count)]


def play(camera, ir, camera_delay_ns=0, ir_delay_ns=0, join=None):
    """Each result, with the time at which it came out."""
    join, results = join or Join(BUDGET_NS), []
    arrivals = [(stamp + camera_delay_ns, join.add_camera, stamp) for stamp in camera]
    arrivals += [(stamp + ir_delay_ns, partial(join.add_other, 0), stamp) for stamp in ir]

    def collect(now_ns):
        results.extend((joined, now_ns) for joined in iter(lambda: join.pop(now_ns), None))

    for now_ns, add, stamp_ns in sorted(arrivals, key=lambda arrival: arrival[0]):
        while join.deadline_ns is not None and join.deadline_ns < now_ns:
            collect(join.deadline_ns)
        add(Frame(stamp_ns), now_ns)
        collect(now_ns)
    while join.deadline_ns is not None:
        collect(join.deadline_ns)
    return results


def test_slow_ir_gives_the_camera_rate_without_waiting():
    results = play(stamps(30), stamps(9), ir_delay_ns=5 * MS)
    assert [joined.stamp_ns for joined, _ in results] == stamps(30)
    assert all(now_ns == joined.stamp_ns for joined, now_ns in results[5:])
    assert max(joined.skews_ns[0] for joined, _ in results) < 117 * MS


@given(st.integers(0, 45), st.integers(0, 400))
def test_equal_rates_pair_exactly_whichever_comes_first(ir_late_ms, camera_late_ms):
    for delays in ((0, ir_late_ms * MS), (camera_late_ms * MS, 0)):
        results = play(stamps(30), stamps(30), *delays)
        assert [(j.stamp_ns, j.skews_ns[0]) for j, _ in results] == [(t, 0) for t in stamps(30)]


def test_ir_that_is_always_later_than_a_given_budget_is_not_waited_for():
    results = play(stamps(30), stamps(30), ir_delay_ns=200 * MS)
    assert all(now_ns == joined.stamp_ns and joined.others[0] for joined, now_ns in results[10:])


@given(st.integers(0, 1000))
def test_by_default_a_lagging_ir_is_waited_for_and_no_longer(lag_ms):
    results = play(stamps(30), stamps(30), ir_delay_ns=lag_ms * MS, join=Join())[35:]
    assert [(j.skews_ns[0], now_ns - j.stamp_ns) for j, now_ns in results] == [
        (0, lag_ms * MS)
    ] * 55


def test_a_slow_ir_that_lags_is_less_than_one_of_its_frames_old():
    results = play(stamps(30), stamps(9), ir_delay_ns=400 * MS, join=Join())[15:-10]
    assert max(abs(joined.skews_ns[0]) for joined, _ in results) <= 112 * MS


def test_when_a_lagging_ir_stalls_the_camera_is_held_up_only_once():
    results = play(stamps(30), stamps(30, 0, 1), ir_delay_ns=300 * MS, join=Join())
    assert len(results) == 90
    assert max(now_ns - joined.stamp_ns for joined, now_ns in results) <= 300 * MS + BUDGET_NS
    assert all(now_ns == joined.stamp_ns for joined, now_ns in results[55:])


def test_a_late_camera_takes_up_the_ir_again_where_the_ir_came_back():
    results = play(stamps(30), stamps(30, 0, 1) + stamps(30, 2, 3), camera_delay_ns=400 * MS)
    assert min(joined.skews_ns[0] for joined, _ in results) > -34 * MS


def test_the_camera_carries_on_while_the_ir_stalls():
    results = play(stamps(30), stamps(9, 0, 1) + stamps(9, 2, 3))
    alone_s = [joined.stamp_ns / 1e9 for joined, _ in results if not joined.others[0]]
    assert len(results) == 90
    assert 1.2 < alone_s[0] < 1.3
    assert 1.9 < alone_s[-1] <= 2.0


def test_the_ir_carries_on_while_the_camera_stalls():
    results = play(stamps(30, 0, 1) + stamps(30, 2, 3), stamps(9))
    alone = [joined.stamp_ns for joined, _ in results if not joined.camera]
    assert alone == [stamp for stamp in stamps(9) if 1.22e9 < stamp < 2e9]


def test_a_camera_that_never_starts_is_a_stall_too():
    assert [joined.others[0].stamp_ns for joined, _ in play([], stamps(9))][-9:] == stamps(9)[-9:]


def test_a_lone_sensor_never_waits():
    for results in (
        play([], stamps(9), join=Join(has_camera=False)),
        play(stamps(9), [], join=Join(has_others=[False])),
    ):
        assert [now_ns for _, now_ns in results] == stamps(9)


def test_a_slow_camera_is_not_a_stalled_one():
    assert all(joined.camera for joined, _ in play(stamps(1, 0, 5), stamps(30, 0, 5)))


times = st.lists(st.integers(0, 3000).map(lambda ms: ms * MS), unique=True).map(sorted)


@given(times, times, st.integers(0, 1500), st.integers(0, 1500), st.booleans())
def test_stamps_rise_no_frame_vanishes_and_the_budget_holds(camera, ir, camera_ms, ir_ms, fixed):
    join = Join(BUDGET_NS if fixed else None)
    wait_ns = BUDGET_NS + (0 if fixed else min(max(ir_ms - camera_ms, 0), 1000) * MS)
    results = play(camera, ir, camera_ms * MS, ir_ms * MS, join)
    out = [joined.stamp_ns for joined, _ in results]
    assert out == sorted(set(out))
    led = [(joined, now_ns) for joined, now_ns in results if joined.camera]
    assert len(led) + join.overtaken == len(camera)
    assert all(now_ns - joined.stamp_ns - camera_ms * MS <= wait_ns for joined, now_ns in led)
    assert all(joined.camera or joined.others[0] for joined, _ in results)


def play_rig(camera, *others, delays_ms=(0, 0, 0, 0)):
    """Like `play`, for several other imagers. It calls `pop` only when a worker would be woken."""
    join, results = Join(has_others=[True] * len(others)), []
    adders = [join.add_camera, *(partial(join.add_other, n) for n in range(len(others)))]
    arrivals = sorted(
        (stamp + delays_ms[n] * MS, n, stamp)
        for n, series in enumerate((camera, *others))
        for stamp in series
    )
    for now_ns, n, stamp_ns in arrivals:
        while (deadline_ns := join.deadline_ns) is not None and deadline_ns < now_ns:
            results += iter(partial(join.pop, deadline_ns), None)
            assert join.deadline_ns is None or join.deadline_ns > deadline_ns
        adders[n](Frame(stamp_ns), now_ns)
        results += iter(partial(join.pop, now_ns), None)
    return results + list(iter(join.pop, None))


@given(st.integers(0, 300), st.integers(0, 300))
def test_each_imager_is_matched_at_its_own_rate_and_delay(first_ms, second_ms):
    results = play_rig(
        stamps(30), stamps(30), stamps(30), stamps(9), delays_ms=(0, first_ms, second_ms, 0)
    )
    assert [joined.stamp_ns for joined in results] == stamps(30)
    assert all(joined.skews_ns[:2] == [0, 0] for joined in results[15:])
    assert all(joined.others[2] and joined.ages_s[2] < 0.112 for joined in results[15:])


def test_imagers_stall_one_after_another_and_the_first_that_delivers_sets_the_rate():
    camera = stamps(30, 0, 1) + stamps(30, 4, 5)
    results = play_rig(camera, stamps(10, 0, 2.5), stamps(20, 0, 5))
    times_ns = [joined.stamp_ns for joined in results]
    assert times_ns == sorted(set(times_ns))

    def present(start_s):
        during = [j for j in results if start_s <= j.stamp_ns / 1e9 + 0.001 < start_s + 0.5]
        return len(during), {tuple(map(bool, joined.frames)) for joined in during}

    assert present(0.4) == (15, {(True, True, True)})
    assert present(1.5) == (5, {(False, True, True)})
    assert present(3.0) == (10, {(False, False, True)})
    assert present(4.2) == (15, {(True, False, True)})
