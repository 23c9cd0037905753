import urllib.request
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.core.urls import Url, without_secrets
from testbed.harness import Node, error_of, free_port, take
from testbed.network_cameras import DelayingProxy, MockRtspCamera, url_of

PASSWORD = "hunter2 p@ss/w#r?d%&é:hunter3"
QUERY = "?token=hunter4@hunter5"


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:p@ss@127.0.0.1:554/a?pwd=secret",
        "rtsp://me:pa/s s@127.0.0.1:554",
        "rtsp://127.0.0.1:554/user=me&password=secret&channel=1",
    ],
)
def test_only_the_host_and_port_are_shown(url):
    shown = without_secrets(f"cannot read {url}: refused")
    assert shown == "cannot read rtsp://127.0.0.1:554: refused"


@given(st.text("ab1 @:/?#%&=", max_size=6), st.sampled_from(["", "/a", "/a?b=c&d=e"]))
def test_any_password_is_told_from_the_host_and_hidden(odd, rest):
    url = f"rtsp://me:x{odd.replace('=', '') if '@' in odd else odd}secret@camera:554{rest}"
    assert Url.parse(url)[2:] == ("camera", ":554", rest)
    assert without_secrets(url) in ("rtsp://camera:554", "rtsp://...")


def test_a_nodes_own_address_is_left_whole():
    assert without_secrets("no node at tcp://mast:7600/front") == "no node at tcp://mast:7600/front"


def test_an_at_sign_in_a_parameter_is_no_login():
    url = f"RTSP://me:pw@[::1]:554/a{QUERY}"
    assert Url.parse(url) == ("rtsp://", "me:pw", "[::1]", ":554", f"/a{QUERY}")
    assert "hunter" not in without_secrets(url)


@pytest.mark.slow
def test_a_password_works_as_typed_and_shows_nowhere(tmp_path):
    port = free_port()
    with MockRtspCamera(login=f"me:{PASSWORD}") as camera, DelayingProxy(camera.port) as network:
        url = url_of(network.port, "visible", f"me:{PASSWORD}") + "?token=hunter4"
        arguments = "--camera", url, "--mic", url, "--record", tmp_path / "a.mcap", "--port", port
        with (
            Node("run", *arguments) as node,
            node.subscribe("camera/image") as images,
            node.subscribe("node/launch") as launches,
        ):
            take(images, 5)
            network.is_up = False
            network.cut()
            parts = node.parts_when(lambda p: p["camera+mic"]["status"]["mic/audio"]["error"])
            seen = [repr(parts), repr(launches.receive(15).data)]
            for pid in (node.pid, *(process.pid for process in node.descendants())):
                seen += [Path(f"/proc/{pid}/cmdline").read_text()]
            for page in ("", "metrics"):
                with urllib.request.urlopen(f"http://127.0.0.1:{port}/{page}") as response:
                    seen.append(response.read().decode())
            node.press_ctrl_c()
            seen.append(node.finish())
    seen.append((tmp_path / "a.mcap").read_text("latin-1"))
    assert sum(f"rtsp://127.0.0.1:{network.port}" in text for text in seen) >= 5
    assert [text for text in seen if "hunter" in text] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("run --camera URL", "the login was refused"),
        ("run URL", "no launch file"),
        ("run --camera rtsp:/me:hunter2@127.0.0.1/a", "put :// after rtsp"),
    ],
)
def test_a_mistake_does_not_show_the_password(command, problem):
    with MockRtspCamera(login="me:other") as camera:
        url = url_of(camera.port, "visible", f"me:{PASSWORD}")
        message = error_of(*(url if word == "URL" else word for word in command.split()))
    assert problem in message
    assert "hunter" not in message
