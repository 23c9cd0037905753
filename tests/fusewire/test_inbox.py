import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fusewire import Audio, Hypothesis, Image
from fusewire.local.receiver import Delivery
from fusewire.subscribing.inbox import MAX_QUEUED, Inbox


def image(seq, topic="picture", epoch=0):
    return Delivery(Image(topic, np.zeros((1, 1), np.uint8), 0, seq=seq, epoch=epoch))


def audio(seq):
    return Delivery(Audio("sound", np.zeros((1, 1), np.int16), 0, 8000, seq=seq))


def drain(inbox, now_s):
    deliveries = iter(lambda: inbox.take(now_s), None)
    return [(d.message.topic, d.message.seq, d.message.missed) for d in deliveries]


def test_a_slow_reader_gets_the_newest_picture_and_all_the_sound():
    inbox = Inbox()
    for seq in range(3):
        inbox.put(image(seq), 1.0)
        inbox.put(audio(seq), 1.0)
    assert drain(inbox, 1.0) == [("picture", 2, 2), *(("sound", seq, 0) for seq in range(3))]


def test_a_reader_that_was_only_interrupted_catches_up():
    inbox = Inbox()
    assert inbox.take(0.0) is None
    for seq in range(3):
        inbox.put(image(seq), 1.0 + seq / 30)
    assert drain(inbox, 1.1) == [("picture", seq, 0) for seq in range(3)]


def test_sound_that_overflows_leaves_a_marked_gap():
    inbox = Inbox()
    for seq in range(MAX_QUEUED + 5):
        inbox.put(audio(seq), 0.0)
    assert drain(inbox, 0.0)[:2] == [("sound", 5, 5), ("sound", 6, 0)]


def test_a_new_epoch_is_no_gap():
    inbox = Inbox()
    inbox.put(image(3), 0.0)
    inbox.take(0.0)
    inbox.put(image(9, epoch=1), 0.0)
    assert drain(inbox, 0.0) == [("picture", 9, 0)]


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.floats(0, 0.2))))
def test_every_message_is_delivered_in_order_or_counted(steps):
    inbox, now_s, sent, got = Inbox(), 0.0, {"a": 0, "b": 0}, []
    for topic, pause_s in steps:
        now_s += pause_s
        if topic:
            inbox.put(image(sent[topic], topic), now_s)
            sent[topic] += 1
        elif delivery := inbox.take(now_s):
            got.append((delivery.message.topic, delivery.message.seq, delivery.message.missed))
    got += drain(inbox, now_s)
    for topic, count in sent.items():
        expected = 0
        for seq, missed in (item[1:] for item in got if item[0] == topic):
            assert seq == expected + missed
            expected = seq + 1
        assert expected == count


def test_finals_outlast_other_revisions_in_a_full_queue():
    inbox, envelope = Inbox(), {"id": 0, "revision": 0, "start_ns": 0, "end_ns": 0, "confidence": 1}
    for seq in range(2 * MAX_QUEUED):
        inbox.put(Delivery(Hypothesis("a", envelope | {"final": seq % 100 == 0}, 0, seq=seq)), 0.0)
    got = drain(inbox, 0.0)
    assert [seq for _, seq, _ in got if seq % 100 == 0] == list(range(0, 2 * MAX_QUEUED, 100))
    assert sum(1 + missed for _, _, missed in got) == 2 * MAX_QUEUED
