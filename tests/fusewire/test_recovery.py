"""A subscriber's recovery against the gateway's history, with no sockets between them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fusewire import Audio, Hypothesis, codec
from fusewire.gateway import history
from fusewire.gateway.history import TopicHistory
from fusewire.local.receiver import Delivery
from fusewire.messages import Position
from fusewire.subscribing.recovery import Recovery


def hypothesis(number, final, epoch, seq):
    data = {"id": number, "revision": 0, "final": final, "start_ns": 0, "end_ns": 0}
    return Hypothesis("a", data | {"confidence": 1}, 0, epoch=epoch, seq=seq)


def keep(kept, message):
    kept.add(message, list(codec.encode(message)))


def fetch(recovery, kept):
    request = recovery.request
    page, more = kept.between(request["after"], request["before"])
    return recovery.fill(request, "run", [codec.decode("a", *each) for each in page], more=more)


steps = st.lists(
    st.tuples(
        st.booleans(),  # final
        st.booleans(),  # it arrives
        st.sampled_from([None, None, "restart", "fetch", "directory"]),
    ),
    max_size=40,
)


@given(steps, st.integers(0, 10))
def test_each_final_since_joining_comes_once_and_in_order(steps, joins_at):
    kept, epoch, seq = TopicHistory(), 900, 0
    recovery, got, finals = None, [], []
    for number, (final, arrives, then) in enumerate(steps):
        if number == joins_at:
            recovery = Recovery("run", kept.latest)
        keep(kept, message := hypothesis(number, final, epoch, seq))
        epoch, seq = (epoch - 7, 0) if then == "restart" else (epoch, seq + 1)
        if recovery:
            finals += [number] * final
            got += recovery.add(Delivery(message)) if arrives else []
            if then == "directory" and kept.latest:
                recovery.expect(kept.latest)
            if then == "fetch" and recovery.is_behind:
                got += fetch(recovery, kept)
    for _ in range(len(steps) + 2) if recovery else ():
        if kept.latest:
            recovery.expect(kept.latest)
        got += fetch(recovery, kept) if recovery.is_behind else []
    numbers = [delivery.message.data["id"] for delivery in got]
    assert numbers == sorted(set(numbers))
    assert [number for number in numbers if steps[number][0]] == finals
    assert not (recovery and recovery.is_behind)


def test_a_long_gap_comes_in_pages_and_what_is_too_old_is_passed_over(monkeypatch):
    monkeypatch.setattr(history, "MAX_BYTES", 10**6)
    kept, recovery = TopicHistory(), Recovery("run", None)
    blocks = [Audio("a", np.zeros((5000, 1), np.int16), 0, 8000, seq=seq) for seq in range(200)]
    for block in blocks:
        keep(kept, block)
    got = recovery.add(Delivery(blocks[0])) + recovery.add(Delivery(blocks[-1]))
    pages = 0
    while recovery.is_behind:
        got, pages = got + fetch(recovery, kept), pages + 1
    assert [delivery.message.seq for delivery in got] == [0, *range(101, 200)]
    assert pages == 4


def test_what_cannot_be_fetched_is_not_asked_for_again():
    recovery = Recovery("run", None)
    recovery.expect(Position(1, 5))
    assert recovery.add(held := Delivery(hypothesis(0, True, 1, 3))) == []
    assert recovery.give_up() == [held]
    recovery.expect(Position(1, 5))
    assert not recovery.is_behind
