"""The door to the network. It is bound to loopback here, where it guards all the same."""

import os
import stat
import subprocess
import sys

import pytest
import zmq

import fusewire
from fusewire import Event, Network, Publisher, Subscriber, WireError, codec, control, keys
from testbed.harness import START_S, eventually, free_port_pair, python_command, until
from testbed.needs import missing


@pytest.fixture
def guarded():
    """A gateway, and its endpoint for our own key, which it allows."""
    keys.allow("me", own := keys.create_own())
    port = free_port_pair()
    with fusewire.Gateway("tcp://127.0.0.1:0", Network(f"tcp://127.0.0.1:{port}")) as gateway:
        yield gateway, f"tcp://{own}@127.0.0.1:{port}"


def test_an_allowed_client_subscribes_and_publishes_but_gets_no_way_past_the_door(guarded):
    _, endpoint = guarded
    with Subscriber("a/event", endpoint=endpoint) as subscriber:
        address = fusewire.read_directory(endpoint).control
        control.request(address, "advertise", kinds={"a/event": "event"})
        subscriber.wait_ready()
        control.request(address, "publish", codec.to_frames(Event("a/event", {"n": 1}, 5)))
        assert subscriber.receive(START_S).data == {"n": 1}
        assert not subscriber.direct
        assert subscriber.directory.topics["a/event"].link == ""


@pytest.mark.parametrize("has_key", [False, True])
def test_a_stranger_can_neither_subscribe_nor_control(guarded, context, has_key):
    gateway, endpoint = guarded
    port = int(endpoint.rpartition(":")[2])
    listener, asker = context.socket(zmq.SUB), context.socket(zmq.DEALER)
    for offset, socket in enumerate((listener, asker)):
        if has_key:
            socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
            socket.curve_serverkey = keys.own_pair()[0]
        socket.connect(f"tcp://127.0.0.1:{port + offset}")
    listener.subscribe("")
    asker.send_multipart([b"", codec.pack({"op": "advertise", "kinds": {"a/event": "event"}})])
    assert fusewire.read_directory(endpoint, 5)  # the door is open meanwhile
    assert not listener.poll(1200)
    assert not asker.poll(0)
    assert not gateway.directory.topics


def test_a_revoked_client_is_cut_off_until_it_is_allowed_again(guarded):
    gateway, endpoint = guarded
    with (
        Publisher({"a/event": Event}, endpoint=gateway.endpoint) as publisher,
        Subscriber("a/event", endpoint=endpoint) as subscriber,
    ):
        subscriber.wait_ready()
        keys.revoke("me")
        eventually(lambda: not gateway.directory.forwarded)
        publisher.publish(Event("a/event", {"n": 1}, 0))
        assert subscriber.receive_all(1) == []
        keys.allow("me", keys.create_own())
        eventually(lambda: gateway.directory.forwarded)
        publisher.publish(Event("a/event", {"n": 2}, 0))
        until(subscriber, lambda event: event.data == {"n": 2})


def test_no_keys_are_needed_only_if_the_user_says_so():
    address = f"tcp://127.0.0.1:{free_port_pair()}"
    with pytest.raises(WireError, match="make one with `fusenode keys`"):
        fusewire.Gateway("tcp://127.0.0.1:0", Network(address))
    keys.create_own()
    with pytest.raises(WireError, match="no client is allowed"):
        fusewire.Gateway("tcp://127.0.0.1:0", Network(address))
    with fusewire.Gateway("tcp://127.0.0.1:0", Network(address, insecure=True)):
        assert not fusewire.read_directory(address).finished


def test_keys_are_private_and_never_replaced():
    command = [sys.executable, "-m", "fusewire", "keys"]
    printed = subprocess.run(command, capture_output=True, text=True, umask=0).stdout
    assert printed == keys.create_own() + "\n"
    secret = keys.folder() / "own.key_secret"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (keys.folder(), secret)] == [0o700, 0o600]
    secret.chmod(0o644)
    with pytest.raises(WireError, match="chmod 600"):
        keys.own_pair()


@pytest.mark.parametrize(("name", "key"), [("../own", "ab" * 32), ("me", "ab" * 31), ("", "")])
def test_a_wrong_name_or_key_is_refused(name, key):
    with pytest.raises(WireError, match="is no"):
        keys.allow(name, key)


OTHER_USER = """
import os, socket, sys
os.setuid(65534)
end = socket.socket(socket.AF_UNIX)
end.connect(sys.argv[1].replace("@", "\\0"))
end.settimeout(5)
print(end.recv(1), os.access(sys.argv[2], os.R_OK))
"""


def test_another_user_gets_neither_the_sockets_nor_the_shared_memory(gateway):
    if os.geteuid():
        missing("needs root, to become another user")
    with Publisher({"a/event": Event}, endpoint=gateway.endpoint):
        ways_in = gateway.directory.topics["a/event"].link, gateway.directory.key.path
        result = subprocess.run(
            python_command(OTHER_USER, *ways_in), capture_output=True, text=True
        )
    assert result.stdout == "b'' False\n"
