"""Only the node's own user, root and those who are named get in through loopback."""

import contextlib
import os
import pwd
import socket

import pytest

import fusewire
from fusewire import Event, Publisher, codec
from fusewire.gateway.local_users import LocalUsers, group_name_of
from fusewire.local.socket_owners import owner_of_peer
from testbed.harness import eventually
from testbed.needs import ipv6_loopback
from tests.users import STRANGER, run_as_stranger, sockets_of_stranger

IMPORTS = (
    "import encodings.idna, fusewire.subscriber, fusewire.control, fusewire.gateway.local_users"
)
LISTENER = """
    try:
        print(fusewire.read_directory(sys.argv[1], float(sys.argv[2])).finished)
        fusewire.control.request(sys.argv[3], "advertise", kinds={"b/event": "event"})
    except TimeoutError as error:
        print(error)
"""


def zmtp_session(socket_type, *frames):
    """All that a client says, in one piece, without waiting for the handshake (ZMTP 3.0)."""
    greeting = (b"\xff" + bytes(8) + b"\x7f\3\0NULL").ljust(64, b"\0")
    ready = b"\5READY\x0bSocket-Type" + len(socket_type).to_bytes(4) + socket_type
    flagged = [(4, ready), *((1, frame) for frame in frames[:-1]), (0, frames[-1])]
    return greeting + b"".join(bytes([flag, len(frame)]) + frame for flag, frame in flagged)


def test_a_stranger_is_refused_and_both_sides_are_told_why(gateway, caplog):
    said = run_as_stranger(IMPORTS, LISTENER, gateway.endpoint, 1, gateway.directory.control)
    assert "belongs to root, and its log says how to admit this user" in said
    assert f"the user {STRANGER} is not admitted; give --allow-user {STRANGER}" in caplog.text


def test_a_stranger_cannot_slip_a_request_in_beside_the_owners(gateway):
    port = int(gateway.directory.control.rpartition(":")[2])
    request = codec.pack({"op": "advertise", "kinds": {"b/event": "event"}})
    with Publisher({"a/event": Event}, endpoint=gateway.endpoint) as owner:
        for number in range(100):
            with sockets_of_stranger():
                end = socket.socket()
            with end, contextlib.suppress(ConnectionError):
                end.connect(("127.0.0.1", port))
                end.sendall(zmtp_session(b"DEALER", b"", request))
                if number % 2:  # A socket that has been closed is listed as root's.
                    end.close()
                owner.wait_ready()
        assert list(gateway.directory.topics) == ["a/event"]
    with socket.create_connection(("127.0.0.1", port)) as own:  # the same bytes do work
        session = zmtp_session(b"DEALER", b"", request)
        own.sendall(session[: -len(request) - 4])
        eventually(lambda: b"READY" in own.recv(4096, socket.MSG_PEEK))
        own.sendall(session[-len(request) - 4 :])
        eventually(lambda: "b/event" in gateway.directory.topics)


@pytest.mark.slow
@pytest.mark.parametrize("named", ["name", "number", "group"])
def test_a_named_user_or_group_is_admitted(named):
    user = pwd.getpwnam(STRANGER)
    users = {"name": [STRANGER], "number": [str(user.pw_uid)]}.get(named, [])
    admitted = LocalUsers(users, group_name_of(user.pw_gid) if named == "group" else None)
    with fusewire.Gateway("tcp://127.0.0.1:0", users=admitted) as gateway:
        said = run_as_stranger(IMPORTS, LISTENER, gateway.endpoint, 30, gateway.directory.control)
        assert (said, list(gateway.directory.topics)) == ("False", ["b/event"])


@pytest.mark.parametrize(
    ("server", "client"), [("127.0.0.2",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")]
)
def test_the_kernel_names_the_owner_of_an_open_connection(server, client):
    if ":" in client:
        ipv6_loopback()
    family = socket.AF_INET6 if ":" in server else socket.AF_INET
    with socket.create_server((server, 0), family=family) as listener:
        end = socket.create_connection((client, listener.getsockname()[1]))
        with listener.accept()[0] as accepted:
            with end:
                assert owner_of_peer(accepted) == os.geteuid()
            assert owner_of_peer(accepted) is None
