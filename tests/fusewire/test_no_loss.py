"""Finals and sound reach a subscriber that stalls or is cut off, whatever its route."""

import json
import signal
import subprocess

import numpy as np
import pytest

import fusewire
from fusewire import Audio, Hypothesis, Image, Publisher, Subscriber
from fusewire.endpoint import Endpoint
from fusewire.subscribing import fetcher
from testbed.harness import (
    START_S,
    Process,
    eventually,
    free_endpoint,
    free_port_pair,
    python_command,
    take,
)
from testbed.network_cameras import DelayingProxy

KINDS = {"a/image": Image, "a/audio": Audio, "a/hypothesis": Hypothesis}
READER = """
    import json, sys, fusewire
    with fusewire.Subscriber("a/image", "a/audio", "a/hypothesis", endpoint=sys.argv[1]) as all:
        all.wait_ready(60)
        for m in all:
            final = m.topic != "a/hypothesis" or m.data["final"]
            print(json.dumps([m.topic, m.stamp_ns, m.missed, final]), flush=True)
"""


def hypothesis(number, final=True):
    data = {"id": number, "revision": 0, "final": final, "start_ns": 0, "end_ns": 0}
    return Hypothesis("a/hypothesis", data | {"confidence": 1}, number)


def sound(number):
    return Audio("a/audio", np.zeros((960, 2), np.int16), number, 48_000)


@pytest.fixture
def remote():
    """A gateway, and its endpoint for other machines."""
    network = fusewire.Network(f"tcp://127.0.0.1:{free_port_pair()}", insecure=True)
    with fusewire.Gateway("tcp://127.0.0.1:0", network) as gateway:
        yield gateway, network.address


@pytest.mark.slow
@pytest.mark.parametrize("is_direct", [False, True])
def test_a_frozen_reader_of_pictures_loses_no_final_and_no_sound(remote, is_direct):
    gateway, far_endpoint = remote
    picture, blocks = np.zeros((480, 640), np.uint8), 1500  # 30 s of sound
    command = python_command(READER, gateway.endpoint if is_direct else far_endpoint)
    with (
        Publisher(KINDS, endpoint=gateway.endpoint) as publisher,
        Process(command, stdout=subprocess.PIPE) as reader,
    ):
        eventually(lambda: all(t.subscribers for t in gateway.directory.topics.values()), 60)
        eventually(lambda: all(map(publisher.subscriber_count, KINDS)))
        eventually(lambda: publisher.subscriber_count("a/hypothesis") == 1 + is_direct)
        lines = map(json.loads, reader.stdout)
        publisher.publish(sound(0))
        assert next(lines)[0] == "a/audio"
        reader.send_signal(signal.SIGSTOP)
        for number in range(1, blocks):
            publisher.publish(Image("a/image", picture, number))
            publisher.publish(sound(number))
            for _ in range(8):  # more revisions than any queue holds
                publisher.publish(hypothesis(number, final=False))
            if number % 100 == 99:
                publisher.publish(hypothesis(number))
                eventually(lambda: kept_finals(gateway)[-1:] == [number])  # noqa: B023
        reader.send_signal(signal.SIGCONT)
        got = {topic: [] for topic in KINDS}
        while not got["a/audio"][-1:] == got["a/hypothesis"][-1:] == [blocks - 1]:
            topic, number, missed, is_final = next(lines)
            got[topic] += [number] * is_final
            assert not (missed and topic == "a/audio")
    assert got["a/hypothesis"] == list(range(99, blocks, 100))
    assert got["a/audio"] == list(range(1, blocks))


def kept_finals(gateway):
    return [m.stamp_ns for m in fusewire.fetch_finals("a/hypothesis", endpoint=gateway.endpoint)]


def test_what_was_sent_in_a_partition_comes_afterwards_but_nothing_from_before_joining(remote):
    gateway, far_endpoint = remote
    with (
        Publisher(KINDS, endpoint=gateway.endpoint) as publisher,
        DelayingProxy(int(far_endpoint.rpartition(":")[2])) as cable,
    ):
        publisher.publish(hypothesis(-1))
        eventually(lambda: kept_finals(gateway))
        endpoint = f"tcp://127.0.0.1:{cable.port}"
        with (
            Subscriber("a/hypothesis", endpoint=endpoint) as finals,
            Subscriber("a/audio", endpoint=endpoint) as audio,
        ):
            finals.wait_ready(), audio.wait_ready()
            publisher.publish(sound(0))
            assert audio.receive(START_S).stamp_ns == 0
            eventually(lambda: gateway._registry._keep_history_until_s.get("a/audio"))
            cable.is_up = False
            cable.cut()
            eventually(lambda: not gateway.directory.forwarded)
            for number in range(1, 300):
                publisher.publish(hypothesis(number))
                publisher.publish(sound(number))
            cable.is_up = True
            for subscriber in (finals, audio):  # though nothing more is published
                messages = take(subscriber, 299)
                assert [(m.stamp_ns, m.missed) for m in messages] == [(n, 0) for n in range(1, 300)]


def test_a_control_socket_out_of_reach_leaves_a_marked_gap(remote, monkeypatch, caplog):
    gateway, far_endpoint = remote
    monkeypatch.setattr(fetcher, "RETRY_S", 0.01)
    monkeypatch.setattr(fetcher.Fetcher, "_control", Endpoint.parse(free_endpoint()))
    with (
        Publisher(KINDS, endpoint=gateway.endpoint, relayed=True) as publisher,
        Subscriber("a/hypothesis", endpoint=far_endpoint) as subscriber,
    ):
        subscriber.wait_ready()
        for seq in (0, 5):
            message = hypothesis(seq)
            message.seq = seq
            publisher.publish(message)
        assert [message.missed for message in take(subscriber, 2)] == [0, 4]
    assert "cannot fetch what was missed of a/hypothesis" in caplog.text


def test_a_loop_over_several_topics_gets_the_first_and_the_last_of_each():
    network = fusewire.Network(f"tcp://127.0.0.1:{free_port_pair()}", insecure=True)
    gateway = fusewire.Gateway("tcp://127.0.0.1:0", network)
    with Subscriber(*KINDS, endpoint=network.address) as subscriber:
        eventually(lambda: subscriber.directory)
        with Publisher(KINDS, endpoint=gateway.endpoint) as publisher:
            publisher.publish(Image("a/image", np.zeros((1080, 1920), np.uint8), 0))
            publisher.publish(sound(0))
            publisher.publish(hypothesis(0))
        gateway.close(finished=True)
        assert sorted(message.topic for message in subscriber) == sorted(KINDS)
