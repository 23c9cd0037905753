import asyncio
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import fusewire
from fusewire import Audio, Image, Publisher, Subscriber, WireError, codec
from fusewire.directory import Directory
from fusewire.local import sender
from fusewire.local.link import WINDOW
from fusewire.local.memory import Address
from testbed.harness import START_S, Process, eventually, free_endpoint, python_command

TOPIC = "test/image"
FLOOD = """
    import sys, time, numpy as np, fusewire
    with fusewire.Publisher({"test/image": fusewire.Image}, endpoint=sys.argv[1]) as publisher:
        while publisher.subscriber_count("test/image") < int(sys.argv[2]):
            time.sleep(0.01)
        pixels = np.empty((1024, 1024), np.uint16)
        for seq in range(int(sys.argv[3])):
            pixels[:] = seq
            publisher.publish(fusewire.Image("test/image", pixels, seq))
"""
READER = """
    import sys, fusewire
    held = []
    for frame in fusewire.Subscriber("test/image", endpoint=sys.argv[1], borrow=True):
        held = [*held[-20:], frame]
        print(frame.seq, flush=True)
        assert all((old.data[::16] == old.seq).all() for old in held)
"""


def frame(number, shape=(480, 640)):
    return Image(TOPIC, np.full(shape, number, np.uint16), number)


@pytest.fixture
def publisher(endpoint):
    with Publisher({TOPIC: Image}, endpoint=endpoint) as made:
        yield made


def ready_subscriber(endpoint, **options):
    subscriber = Subscriber(TOPIC, endpoint=endpoint, **options)
    subscriber.wait_ready(START_S)
    return subscriber


def shared_segments():
    return set(re.findall(r"memfd:fusewire-\w+", Path("/proc/self/maps").read_text()))


@pytest.mark.parametrize("attempt", range(5))
def test_the_first_message_is_never_lost(gateway, attempt):
    with Subscriber(TOPIC, endpoint=gateway.endpoint) as subscriber:
        eventually(lambda: subscriber.directory)
        with Publisher({TOPIC: Image}, endpoint=gateway.endpoint) as publisher:
            publisher.publish(frame(attempt))
        assert subscriber.receive(START_S).stamp_ns == attempt


@pytest.mark.parametrize("readers", [1, 2])
def test_held_frames_stay_valid_and_private(endpoint, publisher, readers):
    subscribers = [ready_subscriber(endpoint) for _ in range(readers)]
    views = []
    for number in range(40):
        publisher.publish(frame(number))
        for subscriber in subscribers:
            pixels = subscriber.receive(START_S).data
            assert (pixels == number).all()
            pixels += 1000
            views.append((number, pixels[100:, ::2]))
    for subscriber in subscribers:
        subscriber.close()
    publisher.close()
    assert all((view == number + 1000).all() for number, view in views)


def test_borrowed_frames_are_read_only_and_a_hoarder_still_gets_more(endpoint, publisher):
    with ready_subscriber(endpoint, borrow=True) as subscriber:
        held = []
        for number in range(30):
            publisher.publish(frame(number))
            held.append(subscriber.receive(START_S))
        assert len(shared_segments()) < 16
    assert all((item.data == item.seq).all() and not item.data.flags.writeable for item in held)


@pytest.mark.slow
@pytest.mark.parametrize("borrow", [False, True])
def test_no_frame_is_torn_under_a_flood(endpoint, borrow):
    def check(subscriber, counts):
        held = []
        while not held or held[-1].seq < 999:
            held = [*held[-2:], subscriber.receive(START_S)]
            assert all(item.data.min() == item.data.max() == item.seq for item in held)
            counts.append(1 + held[-1].missed)

    counts = [], []
    with (
        Subscriber(TOPIC, endpoint=endpoint, borrow=borrow) as first,
        Subscriber(TOPIC, endpoint=endpoint) as second,
        Process(python_command(FLOOD, endpoint, 2, 1000)),
    ):
        other = threading.Thread(target=check, args=(second, counts[1]))
        other.start()
        check(first, counts[0])
        other.join()
    assert [sum(count) for count in counts] == [1000, 1000]


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGSTOP, signal.SIGKILL])
def test_a_stopped_or_killed_subscriber_hurts_nobody(endpoint, publisher, blow):
    with (
        Process(python_command(READER, endpoint), stdout=subprocess.PIPE) as victim,
        ready_subscriber(endpoint) as healthy,
    ):
        eventually(lambda: publisher.subscriber_count(TOPIC) == 2)
        for number in range(300):
            if number == 5:
                victim.send_signal(blow)
            publisher.publish(frame(number))
            received = healthy.receive(START_S)
            assert (received.seq, received.data.min(), received.data.max()) == (number,) * 3
        assert len(shared_segments()) <= 2 * (WINDOW + 1) + 2  # each reader's, key and beacon
        if blow == signal.SIGKILL:
            eventually(lambda: publisher.subscriber_count(TOPIC) == 1)
        else:
            victim.send_signal(signal.SIGCONT)
            assert b"299\n" in iter(victim.stdout.readline, b"")


@pytest.mark.slow
def test_an_idle_subscriber_stays_small_and_then_gets_the_newest(endpoint):
    with Subscriber(TOPIC, endpoint=endpoint) as subscriber:
        before_bytes = psutil.Process().memory_info().rss
        subprocess.run(python_command(FLOOD, endpoint, 1, 1000), check=True)
        assert psutil.Process().memory_info().rss - before_bytes < 60e6  # of 2 GB sent
        newest = subscriber.receive(START_S)
    assert (newest.seq, newest.missed, newest.data[0, 0]) == (999, 999, 999)


def test_sound_is_never_skipped(endpoint):
    with (
        Publisher({"test/audio": Audio}, endpoint=endpoint) as publisher,
        Subscriber("test/audio", endpoint=endpoint) as subscriber,
    ):
        subscriber.wait_ready()
        for number in range(500):
            publisher.publish(Audio("test/audio", np.full((320, 2), number, np.int16), 0, 16000))
        assert [subscriber.receive(START_S).data[0, 0] for _ in range(500)] == list(range(500))


def test_the_size_may_change_and_old_memory_is_given_back(endpoint, publisher):
    with ready_subscriber(endpoint, borrow=True) as subscriber:
        baseline = len(shared_segments())
        for side in range(1, 200):
            publisher.publish(frame(side, (side, 3)))
            assert subscriber.receive(START_S).data.tolist() == [[side] * 3] * side
        eventually(lambda: len(shared_segments()) <= baseline)


def test_without_shared_memory_frames_go_through_the_socket(endpoint, publisher, monkeypatch):
    def no_space(*_):
        raise OSError("no space")

    monkeypatch.setattr(os, "posix_fallocate", no_space)
    with ready_subscriber(endpoint) as subscriber:
        for number in range(30):
            publisher.publish(frame(number))
            assert (subscriber.receive(START_S).data == number).all()


def test_a_reader_that_cannot_map_a_slot_asks_for_the_bytes(endpoint, publisher, monkeypatch):
    def forbidden(_):
        raise PermissionError

    def newest_after_one_more():
        publisher.publish(frame(7))
        return subscriber.receive_all(0.1)

    with ready_subscriber(endpoint) as subscriber:
        monkeypatch.setattr(Address, "map", forbidden)
        assert (eventually(newest_after_one_more)[-1].data == 7).all()


def test_a_reader_in_another_container_goes_through_the_endpoint(endpoint, publisher, monkeypatch):
    monkeypatch.setattr(Directory, "read_secret", lambda _: None)
    with ready_subscriber(endpoint) as subscriber:
        publisher.publish(frame(7))
        received = subscriber.receive(START_S)
        assert not subscriber.direct
    assert (received.data == 7).all()
    assert received.data.flags.writeable


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_its_frame(endpoint, publisher):
    with ready_subscriber(endpoint) as subscriber:
        publisher.publish(frame(1))
        pixels = subscriber.receive(START_S).data
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            os.read(reader, 1)
            os._exit(int(pixels.max()))
        del pixels
        for number in range(2, 30):
            publisher.publish(frame(number))
            subscriber.receive(START_S)
        os.write(writer, b"!")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_async_iteration_ends_with_the_run():
    async def watch(gateway):
        async with Subscriber(TOPIC, endpoint=gateway.endpoint, keep_all=True) as frames:
            with pytest.raises(TimeoutError):  # cancelling loses nothing
                await asyncio.wait_for(frames.receive_async(), 0.05)
            await asyncio.to_thread(eventually, lambda: frames.directory)
            threading.Thread(target=publish_and_finish, args=[gateway]).start()
            return [item.stamp_ns async for item in frames]

    def publish_and_finish(gateway):
        with Publisher({TOPIC: Image}, endpoint=gateway.endpoint) as publisher:
            eventually(lambda: publisher.subscriber_count(TOPIC))
            for number in range(5):
                publisher.publish(frame(number))
        gateway.close(finished=True)

    assert asyncio.run(watch(fusewire.Gateway("tcp://127.0.0.1:0"))) == [0, 1, 2, 3, 4]


def test_a_subscriber_may_start_first_and_outlives_the_node():
    endpoint, epochs = free_endpoint(), set()
    with Subscriber(TOPIC, endpoint=endpoint) as subscriber:
        with pytest.raises(TimeoutError, match="no node answers"):
            subscriber.receive(0.05)
        for number in range(2):
            with fusewire.Gateway(endpoint), Publisher({TOPIC: Image}, endpoint=endpoint) as source:
                eventually(lambda: source.subscriber_count(TOPIC))
                source.publish(frame(number))
                received = subscriber.receive(START_S)
            assert (received.stamp_ns, received.seq, received.missed) == (number, 0, 0)
            epochs.add(received.epoch)
    assert len(epochs) == 2


def test_a_mistyped_topic_lists_the_real_ones(endpoint, publisher):
    with Subscriber("test/imag", endpoint=endpoint) as subscriber:
        eventually(lambda: subscriber.directory)
        with pytest.raises(TimeoutError, match="publishes test/imag; the node has test/image"):
            subscriber.wait_ready(0)


def test_the_environment_names_the_default_endpoint(endpoint, monkeypatch):
    monkeypatch.setenv("FUSENODE_ENDPOINT", endpoint)
    with Publisher({TOPIC: Image}) as publisher, Subscriber(TOPIC) as subscriber:
        subscriber.wait_ready(START_S)
        publisher.publish(frame(7))
        assert subscriber.receive(START_S).stamp_ns == 7
        assert TOPIC in fusewire.read_directory(timeout_s=START_S).topics
        assert fusewire.fetch_finals(TOPIC) == []
    with Subscriber(TOPIC, endpoint=(other := free_endpoint())) as subscriber:
        assert subscriber.endpoint == other


def test_bare_data_is_not_taken_for_a_message(publisher):
    with pytest.raises(WireError, match="a dict is not a message"):
        publisher.publish({"topic": TOPIC})


@pytest.mark.parametrize("topic", [TOPIC, "test/im", "test/image2", "node/directory"])
def test_a_topic_may_not_clash_with_another(endpoint, publisher, topic):
    with pytest.raises(WireError, match=r"already has a publisher|begins with the other"):
        Publisher({topic: Image}, endpoint=endpoint)


def test_keep_all_queues_pictures_while_the_caller_is_busy(endpoint, publisher):
    with ready_subscriber(endpoint, keep_all=True) as subscriber:
        for number in range(60):
            publisher.publish(frame(number))
            eventually(lambda: subscriber._inbox.waiting(TOPIC) > number)  # noqa: B023
        assert [subscriber.receive(START_S).data.max() for _ in range(60)] == list(range(60))


def test_lockstep_waits_for_a_slow_subscriber(endpoint, monkeypatch):
    monkeypatch.setattr(sender, "LOCKSTEP_TIMEOUT_S", START_S)
    with (
        Publisher({TOPIC: Image}, endpoint=endpoint, lockstep=True) as publisher,
        ready_subscriber(endpoint) as slow,
    ):
        thread = threading.Thread(target=lambda: [publisher.publish(frame(n)) for n in range(40)])
        thread.start()
        for number in range(40):
            allowed = min(number + sender.LOCKSTEP_AHEAD, 40)
            eventually(lambda: publisher.published[TOPIC] >= allowed)  # noqa: B023
            assert publisher.published[TOPIC] == allowed
            assert slow.receive(START_S).data.max() == number
        thread.join()


def test_lockstep_does_not_wait_for_ever(endpoint, monkeypatch):
    monkeypatch.setattr(sender, "LOCKSTEP_TIMEOUT_S", 0.01)
    with (
        Publisher({TOPIC: Image}, endpoint=endpoint, lockstep=True) as publisher,
        ready_subscriber(endpoint),
    ):
        for number in range(40):
            publisher.publish(frame(number))
        assert publisher.published[TOPIC] == 40


def test_what_would_not_decode_is_refused_at_one_end_and_dropped_at_the_other(
    endpoint, monkeypatch
):
    with (
        Publisher({"a/event": fusewire.Event}, endpoint=endpoint) as publisher,
        Subscriber("a/event", endpoint=endpoint) as subscriber,
    ):
        subscriber.wait_ready()
        with pytest.raises(WireError, match="cannot be sent"):
            publisher.publish(fusewire.Event("a/event", {"map": {(1, 2): 3}}, 0))
        publisher.publish(fusewire.Event("a/event", {}, 0))
        subscriber.receive(START_S)
        with monkeypatch.context() as later_version:
            header_of = codec.header_of
            later_version.setattr(codec, "header_of", lambda m: header_of(m) | {"v": 2})
            publisher.publish(fusewire.Event("a/event", {}, 1))
        publisher.publish(fusewire.Event("a/event", {}, 2))
        received = subscriber.receive(START_S)
        assert (received.stamp_ns, received.missed, subscriber.dropped) == (2, 1, 1)
