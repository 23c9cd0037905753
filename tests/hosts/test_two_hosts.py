import itertools
import json
import statistics
import time

import pytest

from testbed.cable import BEACON, Cable, wrong_clock
from testbed.harness import fusenode

pytestmark = pytest.mark.slow

RIGS = """
sources.beacon.use = "beacon:Beacon"
[rigs.front]
camera = {source = "sim", size = "160x120", rate_hz = 10}
ir = {source = "sim", size = "80x60", rate_hz = 10}
fusion.align = false
record.path = "front.mcap"
[rigs.rear]
ir = {source = "sim", size = "40x30", rate_hz = 10}
"""


@pytest.fixture
def cable(tmp_path):
    with Cable(tmp_path, loss=0.005) as laid:
        yield laid


def first(messages, condition):
    return next(filter(condition, messages))


def test_one_file_spans_two_hosts_through_loss_a_partition_and_a_restart(cable, tmp_path):
    (tmp_path / "beacon.py").write_text(BEACON)
    launch = tmp_path / "site.toml"
    launch.write_text(RIGS + cable.hosts_table(["beacon", "front.camera", "front.ir", "rear"]))
    mast, desk = cable.mast, cable.desk
    desk.node("run", launch)
    capture = mast.node("run", launch, **wrong_clock(tmp_path, 5, 100e-6))

    def is_fresh_and_whole(frame):
        return abs(time.time_ns() - frame["stamp_ns"]) < 10**9 and not frame["stalled"]

    def clock_error_ms():
        with desk.echo("beacon/hypothesis") as beacon:
            messages = list(itertools.islice(beacon, 20))
        for message in messages:
            assert message["stamp_ns"] == message["data"]["words"][0]["end_ns"]
        return statistics.median(abs(m["stamp_ns"] - m["data"]["true_ns"]) for m in messages) / 1e6

    with desk.echo("front/fused/image") as fused:
        assert first(fused, is_fresh_and_whole)["shape"] == [120, 160, 3]
        with desk.echo("fused/image", "--endpoint", "tcp://127.0.0.1:7600/rear") as rear:
            assert (frame := next(rear))["shape"] == [30, 40]
            assert frame["topic"] == "fused/image"
        assert clock_error_ms() < 500  # not 5000; the benchmark gives the accuracy

        with desk.echo("node/health") as health:
            reports = (report["data"]["parts"]["link-mast"]["topics"] for report in health)
            flows = first(reports, lambda flows: flows.get("front/camera/image", {}).get("count"))
            assert flows["rear/ir/image"]["count"] == flows["rear/fused/variance"]["count"] == 0
            with desk.echo("front/ir/image") as ir:
                before = next(ir)
                cable.loss = 1
                first(health, lambda r: r["data"]["parts"]["link-mast"]["state"] == "link down")
                time.sleep(1)  # a longer partition only loses more
                cable.loss, mended_ns = 0.005, time.time_ns()
                frames = [before]
                while frames[-1]["stamp_ns"] < mended_ns + 10**9:
                    frames.append(next(ir))
        assert before["dtype"] == "uint16"
        assert max(frame["missed"] for frame in frames) > 0
        assert all(b["seq"] - a["seq"] - 1 == b["missed"] for a, b in itertools.pairwise(frames))

        capture.kill()
        killed_ns = time.time_ns()
        mast.node("run", launch, **wrong_clock(tmp_path, -60))
        first(fused, lambda frame: frame["stamp_ns"] > killed_ns and is_fresh_and_whole(frame))
        assert clock_error_ms() < 500

    # The desk's recording, of sensors that it does not have.
    result = fusenode("replay", tmp_path / "front.mcap", "--rate", "max")
    assert result.returncode == 0
    for topic in ("camera", "ir", "fused"):
        assert f" {topic}/image" in result.stderr


def test_a_client_on_another_host_needs_an_allowed_key(cable):
    mast, desk = cable.mast, cable.desk
    options = ["--mic", "sim", "--listen", "0.0.0.0"]
    assert "fusenode keys allow" in mast.command("run", *options).stderr
    assert mast.command("keys", "allow", "somebody", "ab" * 32).returncode == 0
    node = mast.node("run", *options)
    assert "listening at tcp://0.0.0.0:7610" in first(node.stderr, lambda line: "listening" in line)

    endpoint = f"tcp://{mast.key}@{mast.address}:7610"
    assert "that it allows ours" in desk.command("topics", "--endpoint", endpoint).stderr
    assert f"keys allow NAME {desk.key}" in node.stderr.readline()
    mast.command("keys", "allow", "desk", desk.key)
    assert f"{desk.key} desk" in mast.command("keys", "list").stdout
    heard = desk.command("echo", "mic/audio", "-n", 1, "--endpoint", endpoint).stdout
    assert json.loads(heard)["kind"] == "audio"
