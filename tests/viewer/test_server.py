import contextlib
import http.client
import socket

import pytest

from fusenode.viewer.server import MAX_CONNECTIONS
from testbed.harness import START_S, Node, eventually
from tests.viewer.test_access import get

pytestmark = pytest.mark.slow


@pytest.fixture
def viewer():
    with Node("view", "--port", 0) as process:
        process.port = int(process.stderr.readline().rstrip("/\n").rpartition(":")[2])
        yield process


def is_served(port):
    with contextlib.suppress(ConnectionError):
        return get(port, "/").status == 200


def test_files_come_whole_or_by_range_with_the_security_headers(viewer):
    whole = get(viewer.port, "/viewer.js").read()
    part = get(viewer.port, "/viewer.js", Range="bytes=10-19")
    assert (part.status, part.read()) == (206, whole[10:20])
    for response in (part, get(viewer.port, "/absent"), get(viewer.port, "/", Host="a.example")):
        assert "default-src 'self'" in response.getheader("Content-Security-Policy")


def test_connections_are_limited_in_number(viewer):
    with contextlib.ExitStack() as held:
        for _ in range(MAX_CONNECTIONS):
            connection = http.client.HTTPConnection("127.0.0.1", viewer.port)
            held.callback(connection.close)
            connection.request("GET", "/page.js")
            assert connection.getresponse().read()
        assert not is_served(viewer.port)
    eventually(lambda: is_served(viewer.port), START_S)


def test_bad_requests_get_a_reason_and_leave_the_log_empty(viewer):
    with socket.create_connection(("127.0.0.1", viewer.port)) as client:
        client.sendall(b"not http\r\n\r\n")
        assert b" 400 " in client.recv(100)
    for query, reason in (("width=wide", b"whole number"), ("kind=sonar", b"give kind as")):
        response = get(viewer.port, f"/pictures/nir/image?{query}")
        assert (response.status, reason in response.read()) == (400, True)
    assert get(viewer.port, "/pictures/no%20topic").status == 400
    updates = get(viewer.port, "/updates")
    assert updates.readline().startswith(b"data: ")
    viewer.press_ctrl_c()  # while a page is open
    assert viewer.finish() == ""
