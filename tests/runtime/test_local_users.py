"""A running node's endpoint and viewer admit the same local users."""

import http.client
import os
import pwd
import socket

import pytest

from fusewire.gateway.local_users import group_name_of
from testbed.harness import START_S, Node
from tests.users import STRANGER, need_root, run_as_stranger, sockets_of_stranger

pytestmark = pytest.mark.slow

IMPORTS = "import encodings.idna, fusewire.subscriber, fusewire.gateway.local_users"
READ_TOPICS = """
    try:
        print(*fusewire.read_directory(sys.argv[1], float(sys.argv[2])).topics)
    except TimeoutError as error:
        print(error)
"""
STRANGERS_GID = pwd.getpwnam(STRANGER).pw_gid


def start(folder, settings="", *, is_service=False, gid=None):
    need_root()
    (folder / "rig.toml").write_text(f"{settings}\nmic.source = 'sim'\nviewer.port = 0")
    service = {"NOTIFY_SOCKET": str(folder / "notify")} if is_service else {}
    return Node("run", folder / "rig.toml", env=os.environ | service, group=gid)


def page_for_stranger(node):
    parts = node.parts_when(lambda parts: parts["viewer"]["status"] and parts["mic"]["valid"])
    connection = http.client.HTTPConnection(parts["viewer"]["status"]["url"].split("/")[2])
    with sockets_of_stranger():
        connection.sock = socket.socket()
    connection.sock.connect((connection.host, connection.port))
    connection.request("GET", "/")
    return connection.getresponse()


@pytest.mark.parametrize(
    "how",
    [
        {"settings": f"users = ['{STRANGER}']"},
        {"settings": f"group = '{group_name_of(STRANGERS_GID)}'"},
        {"is_service": True, "gid": STRANGERS_GID},
    ],
    ids=["users", "group", "service"],
)
def test_an_admitted_user_reaches_the_endpoint_and_the_viewer(tmp_path, how):
    with start(tmp_path, **how) as node:
        assert page_for_stranger(node).status == 200
        assert "mic/audio" in run_as_stranger(IMPORTS, READ_TOPICS, node.endpoint, START_S)


@pytest.mark.parametrize(
    ("how", "remedy"),
    [
        ({"gid": STRANGERS_GID}, f"give --allow-user {STRANGER}"),  # only a service shares this
        ({"is_service": True}, f"run `usermod -aG root {STRANGER}` as root"),
    ],
    ids=["command", "service"],
)
def test_a_stranger_is_refused_by_both_and_the_log_gives_the_remedy(tmp_path, how, remedy):
    with start(tmp_path, **how) as node:
        refusal = page_for_stranger(node)
        assert (refusal.status, remedy in refusal.read().decode()) == (403, True)
        assert "belongs to root" in run_as_stranger(IMPORTS, READ_TOPICS, node.endpoint, 3)
        node.terminate()
        log = node.finish()
    assert {"viewer" in line for line in log.splitlines() if remedy in line} == {True, False}, log
