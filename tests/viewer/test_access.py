import http.client
import stat

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fusewire import keys
from testbed.harness import Node, free_port, fusenode
from testbed.needs import ipv6_loopback

pytestmark = pytest.mark.slow

ODD_PART = """
import fusenode, fusewire, pathlib, time, numpy as np
class Odd(fusenode.Source):
    outputs = {"odd/image": fusewire.Image}
    def read(self, clock):
        if not (mark := pathlib.Path(__file__ + ".failed")).exists():
            mark.touch()
            raise OSError("[bold]\\x1b[2J gone")
        while not time.sleep(0.02):
            yield fusewire.Image("odd/image", np.zeros((2, 2), np.uint8), clock.now_ns() - 10**8)
"""


def get(port, path, address="127.0.0.1", **headers):
    connection = http.client.HTTPConnection(address, port)
    connection.request("GET", path, headers=headers)
    return connection.getresponse()


def test_a_viewer_that_others_can_reach_asks_for_its_token(tmp_path):
    port = free_port()
    (tmp_path / "rig.toml").write_text(  # as behind a proxy of that name
        f"mic.source = 'sim'\nviewer = {{port = {port}, names = 'Mast.example'}}"
    )
    with Node("run", tmp_path / "rig.toml") as node:
        node.running_parts()
        token = (file := keys.folder() / "viewer-token").read_text().strip()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        for path in (
            "/",
            "/updates",
            "/pictures/camera/image",
            "/metrics",
            "/?token=wrong",
            "/?token=%C3%A9",
        ):
            assert get(port, path).status == 401
        cookie = get(port, f"/?token={token}").getheader("Set-Cookie").partition(";")[0]
        assert get(port, "/", Cookie=f"other=1; {cookie}", Host="mast.example").status == 200
        assert get(port, "/metrics", Authorization=f"Bearer {token}").status == 200
        assert get(port, "/", Cookie=cookie, Host="rebound.example").status == 403
        assert get(port, "/updates", Cookie=cookie, Origin="http://other.example").status == 403
        assert token not in str(node.running_parts())
        node.terminate()
        assert token not in node.finish()


def test_ipv6_loopback_needs_no_token():
    with Node("view", "--listen", ipv6_loopback(), "--port", port := free_port()) as viewer:
        assert f"http://[::1]:{port}/\n" in viewer.stderr.readline()
        assert get(port, "/", "::1").status == 200
        assert get(port, "/", "::1", Host="rebound.example").status == 403


def test_top_and_the_metrics_show_the_same_health(tmp_path):
    (tmp_path / "odd.py").write_text(ODD_PART)
    (tmp_path / "rig.toml").write_text("rigs.a.sources.odd.use = 'odd:Odd'")
    with Node("run", tmp_path / "rig.toml", "--port", port := free_port()) as node:
        node.parts_when(lambda parts: parts["a/odd"]["restarts"] and parts["a/odd"]["freq_ok"])
        families = text_string_to_metric_families(get(port, "/metrics").read().decode())
        whole = fusenode("top", "--endpoint", node.endpoint).stdout
        rig = fusenode("top", "--endpoint", f"{node.endpoint}/a").stdout
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert values["fusenode_part_restarts_total", "a/odd"] == 1
    assert 1e7 < values["fusenode_part_memory_bytes", "viewer"] < 1e9
    assert 0.1 <= values["fusenode_topic_latency_p50_seconds", "a/odd/image"] < 10
    assert "\na/odd/image " in whole
    assert "[bold] [2J gone" in whole
    assert "\nodd/image " in rig
    assert "viewer" not in rig
