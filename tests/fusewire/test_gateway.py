"""The endpoint, as a client with nothing but ZeroMQ and msgpack sees it."""

import uuid

import msgpack
import numpy as np
import psutil
import pytest
import zmq

import fusewire
from fusewire import Hypothesis, Image, Publisher, Subscriber, WireError, codec
from testbed.harness import START_S, eventually, free_port_pair
from testbed.needs import ipv6_loopback

HEADER = {"v": 1, "kind": "image", "stamp_ns": 5, "epoch": 1, "seq": 0}
HEADER |= {"shape": [2, 3], "dtype": "uint8", "encoding": "mono8"}
BAD_MESSAGES = [
    [b"a/image"],
    [b"a/image", b"\xc1", b""],
    [b"a/image", msgpack.packb(HEADER), b"short"],
    [b"a/image", msgpack.packb(HEADER | {"v": 99}), bytes(6)],
    [b"a/image", msgpack.packb(HEADER | {"kind": "state"}), msgpack.packb({"a": bytes(2 << 20)})],
]


def plain_subscriber(context, gateway, topic):
    client = context.socket(zmq.SUB)
    client.connect(gateway.endpoint)
    client.subscribe(topic)
    eventually(lambda: topic in gateway.directory.forwarded)
    return client


def wait_until_registered(client, gateway):
    """The node reads one client's subscriptions in order, so it then has all the earlier ones."""
    topic = f"probe/{uuid.uuid4().hex}"
    with Publisher({topic: Image}, endpoint=gateway.endpoint):
        client.subscribe(topic)
        eventually(lambda: topic in gateway.directory.forwarded)
        client.unsubscribe(topic)
        eventually(lambda: topic not in gateway.directory.forwarded)


def ask(context, gateway, request, *frames):
    with context.socket(zmq.REQ) as control:
        control.connect(gateway.directory.control)
        control.send_multipart([msgpack.packb(request), *frames])
        return msgpack.unpackb(control.recv_multipart()[0])


def hypothesis(number, final):
    times = {"start_ns": 0, "end_ns": 1, "confidence": 0.5}
    return Hypothesis("a/hypothesis", {"id": number, "revision": 0, "final": final, **times}, 0)


def test_a_plain_client_gets_topic_header_and_payload_of_its_topic_only(context, gateway):
    pixels = np.arange(6, dtype=np.uint16).reshape(2, 3) * 1000
    with Publisher({"a/image": Image, "b/image": Image}, endpoint=gateway.endpoint) as publisher:
        client = plain_subscriber(context, gateway, "a/image")
        assert publisher.subscriber_count("b/image") == 0
        publisher.publish(Image("b/image", pixels, 4))
        publisher.publish(Image("a/image", pixels, 5))
        topic, header, payload = client.recv_multipart()
    assert (topic, payload) == (b"a/image", pixels.astype("<u2").tobytes())
    differences = {"epoch": publisher.epoch, "dtype": "uint16", "encoding": "mono16"}
    assert msgpack.unpackb(header) == HEADER | differences


def test_a_frozen_client_delays_nobody_and_holds_little_memory(context, gateway):
    with Publisher({"a/image": Image}, endpoint=gateway.endpoint) as publisher:
        frozen = context.socket(zmq.SUB)
        frozen.rcvhwm = 1
        frozen.connect(gateway.endpoint)
        frozen.subscribe("a/")
        wait_until_registered(frozen, gateway)
        client = plain_subscriber(context, gateway, "a/image")
        wait_until_registered(client, gateway)
        before_bytes = psutil.Process().memory_info().rss
        for number in range(300):
            publisher.publish(Image("a/image", np.full((1000, 1000), number % 256, np.uint8), 0))
            assert client.recv_multipart()[2][-1] == number % 256
        assert psutil.Process().memory_info().rss - before_bytes < 80e6


def test_forwarding_ends_with_the_last_client_however_often_it_subscribed(context, gateway):
    with Publisher({"a/image": Image, "b/image": Image}, endpoint=gateway.endpoint):
        clients = [plain_subscriber(context, gateway, "a/image") for _ in range(2)]
        for client in clients:
            client.subscribe("a/image")
            wait_until_registered(client, gateway)
        clients[0].subscribe("b/image")
        eventually(lambda: "b/image" in gateway.directory.forwarded)
        clients[0].close()
        eventually(lambda: "b/image" not in gateway.directory.forwarded)
        assert gateway.directory.forwarded
        clients[1].close()
        eventually(lambda: not gateway.directory.forwarded)


def test_a_client_leaving_one_listener_does_not_cut_off_one_at_the_other(context):
    network = fusewire.Network(f"tcp://127.0.0.1:{free_port_pair()}", insecure=True)
    with (
        fusewire.Gateway("tcp://127.0.0.1:0", network) as gateway,
        Publisher({"a/image": Image, "b/image": Image}, endpoint=gateway.endpoint),
        Subscriber("a/image", endpoint=network.address) as remote,
    ):
        remote.wait_ready()
        local = plain_subscriber(context, gateway, "b/image")
        local.subscribe("a/image")
        local.unsubscribe("a/image")
        local.unsubscribe("b/image")
        eventually(lambda: "b/image" not in gateway.directory.forwarded)
        assert gateway.directory.forwarded == {"a/image"}


def test_a_publisher_by_request_gives_way_to_a_part(context, gateway):
    ask(context, gateway, {"op": "advertise", "kinds": {"a/image": "image"}})
    with Publisher({"a/image": Image}, endpoint=gateway.endpoint):
        assert "error" in ask(context, gateway, {"op": "advertise", "kinds": {"a/image": "image"}})


def test_a_subscriber_counts_and_drops_bad_messages(context):
    server = context.socket(zmq.XPUB)
    port = server.bind_to_random_port("tcp://127.0.0.1")
    with Subscriber("a/image", endpoint=f"tcp://127.0.0.1:{port}") as subscriber:
        while server.recv() != b"\1a/imag":
            pass
        for frames in [*BAD_MESSAGES, [b"a/image", msgpack.packb(HEADER), bytes(range(6))]]:
            server.send_multipart(frames)
        assert subscriber.receive(START_S).data.tolist() == [[0, 1, 2], [3, 4, 5]]
        assert subscriber.dropped == len(BAD_MESSAGES)


def test_any_client_publishes_through_the_control_socket(context, gateway):
    with Subscriber("a/image", endpoint=gateway.endpoint) as subscriber:
        ask(context, gateway, {"op": "advertise", "kinds": {"a/image": "image"}})
        subscriber.wait_ready()
        for frames in BAD_MESSAGES:
            assert "error" in ask(context, gateway, {"op": "publish"}, *frames)
        assert "error" in ask(context, gateway, ["no", "map"])
        good = b"a/image", msgpack.packb(HEADER), bytes(range(6))
        assert ask(context, gateway, {"op": "publish"}, *good) == {"subscribers": 1}
        assert subscriber.receive(START_S).data.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert gateway.dropped == len(BAD_MESSAGES) + 1


def test_a_client_cannot_take_over_a_topic(context, gateway):
    with Publisher({"a/image": Image}, endpoint=gateway.endpoint):
        frames = codec.to_frames(Image("a/image", np.zeros((2, 2), np.uint8), 0))
        reply = ask(context, gateway, {"op": "publish"}, *frames)
    assert "already has a publisher" in reply["error"]


def test_missed_finals_can_be_fetched(endpoint):
    with Publisher({"a/hypothesis": Hypothesis}, endpoint=endpoint) as publisher:
        for number in range(20):
            publisher.publish(hypothesis(number, final=False))
            publisher.publish(hypothesis(number, final=True))
    finals = fusewire.fetch_finals("a/hypothesis", endpoint=endpoint)
    assert [final.data["id"] for final in finals] == list(range(20))


def test_it_listens_on_loopback_only(gateway):
    listening = [c for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("host", ["127.0.0.2", "[::1]"])
def test_any_loopback_address_serves(host):
    if host == "[::1]":
        ipv6_loopback()
    with (
        fusewire.Gateway(f"tcp://{host}:0") as gateway,
        Publisher({"a/hypothesis": Hypothesis}, endpoint=gateway.endpoint),
    ):
        assert "a/hypothesis" in fusewire.read_directory(gateway.endpoint).topics


@pytest.mark.parametrize("host", ["0.0.0.0", "*", "eth0", "[::]"])
def test_other_addresses_are_refused(host):
    with pytest.raises(WireError, match="open the sensors to the network"):
        fusewire.Gateway(f"tcp://{host}:0")


@pytest.mark.parametrize("topics", ["a/image", ["a/image"], {"a/image": "image"}])
def test_a_publisher_says_how_to_declare_topics(topics, endpoint):
    with pytest.raises(WireError, match=r"fusewire\.Image"):
        Publisher(topics, endpoint=endpoint)


def test_a_taken_port_is_named(endpoint):
    with pytest.raises(WireError, match="stop the other node"):
        fusewire.Gateway(endpoint)
