import contextlib
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from testbed.harness import (
    START_S,
    Node,
    error_of,
    eventually,
    is_gone,
    python_command,
    take,
    until,
)
from testbed.needs import REPOSITORY

pytestmark = pytest.mark.slow

SIMULATED = ["--camera", "sim", "--camera-size", "160x120", "--ir", "sim", "--ir-size", "80x60"]
SLIPS = """
import fusenode, fusewire

class Idle(fusenode.Source):
    outputs = {"idle/state": fusewire.State}
    def read(self, clock): return ()

class Mistyped(fusenode.Worker):
    inputs = ["idle/state", "idle/stat", "node/health"]
    def update(self, message, now_ns): pass

class Misspelt(fusenode.Worker):
    inputs = ["idle/state"]
    def upate(self, message, now_ns): pass

class Short(fusenode.Worker):
    def update(self, message): pass
"""
ENDLESS_FRAMES = """
import signal, sys, time
signal.signal(signal.SIGPIPE, signal.SIG_IGN)
while True:
    time.sleep(0.03)
    try:
        sys.stdout.buffer.write(bytes(64 * 48)), sys.stdout.flush()
    except OSError:
        pass
"""


@pytest.mark.parametrize("ending", ["ctrl-c", "terminate", "kill"])
def test_nothing_is_left_behind(tmp_path, ending):
    launch = tmp_path / "rig.toml"
    launch.write_text(
        f"[camera]\ncommand = {python_command(ENDLESS_FRAMES)!r}\n".replace("'", '"')
        + "size = '64x48'\nformat = 'gray'\n[ir]\nsource = 'sim'\nsize = '64x48'"
    )
    with Node("run", launch) as node, node.subscribe("fused/image") as frames:
        take(frames, 3)
        descendants = node.descendants()
        assert len(descendants) == 5
        for process in descendants:  # a file there would outlive a kill
            assert "/dev/shm" not in Path(f"/proc/{process.pid}/maps").read_text()
        {"ctrl-c": node.press_ctrl_c, "terminate": node.terminate, "kill": node.kill}[ending]()
        assert "Traceback" not in node.finish(-signal.SIGKILL if ending == "kill" else 0)
        eventually(lambda: all(map(is_gone, descendants)), START_S)
        assert not frames.ended  # it waits for the node to come back


def test_ctrl_c_while_starting_is_clean(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\npathlib.Path(__file__ + '.loading').touch()\ntime.sleep(1000)"
    )
    (tmp_path / "rig.toml").write_text("mic.source = 'sim'\nworkers.slow.use = 'slow:Slow'")
    with Node("run", tmp_path / "rig.toml") as node:
        eventually((tmp_path / "slow.py.loading").exists, START_S)
        descendants = node.descendants()
        node.press_ctrl_c()
        assert node.finish() == ""
        assert all(map(is_gone, descendants))


@pytest.mark.parametrize(("name", "topic"), [("camera", "camera/image"), ("ir", "ir/image")])
def test_output_carries_on_through_a_stall_and_says_so(name, topic):
    with Node("run", *SIMULATED) as node, node.subscribe("fused/image") as frames:
        source = psutil.Process(node.running_parts()[name]["pid"])
        until(frames, lambda frame: not frame.meta["stalled"])  # it has seen both sensors
        source.suspend()
        alone = until(frames, lambda frame: frame.meta["stalled"] == [topic])
        assert alone.data.shape == (120, 160, 3)
        assert topic not in alone.meta["inputs"]
        node.parts_when(lambda parts: not parts[name]["alive"] or parts[name]["restarts"])
        with contextlib.suppress(psutil.NoSuchProcess):  # the supervisor may have replaced it
            source.resume()
        until(frames, lambda frame: frame.stamp_ns > alone.stamp_ns and not frame.meta["stalled"])


@pytest.mark.parametrize(("name", "topic"), [("ir", "ir/image"), ("fusion", "fused/image")])
def test_a_crashed_part_is_restarted_while_the_rest_carry_on(name, topic):
    with Node("run", *SIMULATED) as node, node.subscribe(topic) as frames:
        before = node.running_parts()
        first = frames.receive(START_S)
        os.kill(before[name]["pid"], signal.SIGKILL)
        until(frames, lambda frame: frame.epoch != first.epoch)
        after = node.running_parts()
        assert (after[name]["restarts"], after["camera"]["pid"]) == (1, before["camera"]["pid"])


def test_each_process_loads_only_what_its_role_needs():
    with Node("run", *SIMULATED, "--mic", "sim", "--port", 0) as node:
        pids = {name: part["pid"] for name, part in node.running_parts().items()}
        loaded = {
            name: Path(f"/proc/{pid}/maps").read_text()
            for name, pid in {**pids, "supervisor": node.pid}.items()
        }
    assert [name for name in loaded if "llvmlite" in loaded[name]] == ["fusion"]
    assert [name for name in loaded if "pydantic" in loaded[name]] == ["supervisor"]
    assert "cv2" not in loaded["supervisor"]


def test_the_example_source_and_worker_plug_in():
    with (
        Node("run", REPOSITORY / "examples/own_parts.toml") as node,
        node.subscribe("hot/hypothesis") as hot,
        node.subscribe("heartbeat/state") as beats,
    ):
        first, second = take(beats, 2)
        assert second.stamp_ns - first.stamp_ns == 500_000_000 * (second.seq - first.seq)
        assert time.time_ns() >= second.stamp_ns - 10**6
        assert hot.receive(START_S).data["celsius"] > 20


CHAIN = """
import fusenode
from fusewire import Audio, State
import numpy as np

class Count(fusenode.Source):
    outputs = {"n/0": Audio}
    def read(self, clock):
        return [Audio("n/0", np.int16([[n]]), clock.now_ns(), 8000) for n in range(500)]

class Add(fusenode.Worker):
    def __init__(self, stage):
        self.inputs, self.outputs = [f"n/{stage}"], {f"n/{stage + 1}": Audio}
        self.topic = f"n/{stage + 1}"
    def update(self, message, now_ns):
        if message.data[0, 0] == 7:
            raise fusenode.InputError("no sevens")
        yield Audio(self.topic, message.data + 1000, message.stamp_ns, 8000)
    def finish(self):
        yield Audio(self.topic, np.int16([[-1]]), 0, 8000)
"""


def test_a_chain_of_workers_drains_in_order_and_survives_bad_input(tmp_path):
    (tmp_path / "chain.py").write_text(CHAIN)
    (tmp_path / "chain-1.dist-info").mkdir()
    (tmp_path / "chain-1.dist-info/METADATA").write_text("Name: chain\nVersion: 1")
    (tmp_path / "chain-1.dist-info/entry_points.txt").write_text(
        "[fusenode.workers]\nadd=chain:Add"
    )
    (tmp_path / "rig.toml").write_text(
        "sources.count.use = 'chain:Count'\n"
        "workers.last = {use = 'add', stage = 1}\nworkers.first = {use = 'chain:Add', stage = 0}"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    with (
        Node("run", tmp_path / "rig.toml", "--wait-for", "n/2", env=environment) as node,
        node.subscribe("n/2") as sums,
    ):
        received = [block.data[0, 0] for block in sums]
        assert "first: rejected input number 1: no sevens" in node.finish()
    assert received == [n + 2000 for n in range(500) if n != 7] + [999, -1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("use = 'nowhere:Thing'", "mine: cannot load nowhere:Thing"),
        ("use = 'nothing'", "no installed package offers the worker 'nothing'"),
        ("use = 'chain:Count'", "derive it from fusenode.Worker"),
        ("use = 'chain:Add'", "missing a required argument: 'stage'"),
        ("use = 'chain:Add'\nstage = 1\nspeed = 2", "has no option 'speed'"),
        ("use = 'broken:Thing'", "(broken.py, line 1); correct that line"),
        ("use = 'slips:Misspelt'", "has inputs but no `update` method"),
        ("use = 'slips:Short'", "Short.update must be a method that takes (self, message, now_ns)"),
    ],
)
def test_a_wrong_plug_in_gets_one_line(tmp_path, table, message):
    (tmp_path / "chain.py").write_text(CHAIN)
    (tmp_path / "broken.py").write_text("class Thing")
    (tmp_path / "slips.py").write_text(SLIPS)
    (tmp_path / "rig.toml").write_text(f"[workers.mine]\n{table}")
    assert message in error_of("run", tmp_path / "rig.toml")


def test_a_plug_in_is_told_of_an_input_that_nothing_publishes(tmp_path):
    (tmp_path / "slips.py").write_text(SLIPS)
    (tmp_path / "rig.toml").write_text(
        "[sources.idle]\nuse = 'slips:Idle'\n[workers.mine]\nuse = 'slips:Mistyped'"
    )
    with Node("run", tmp_path / "rig.toml") as node:
        warnings = [line for line in node.finish().splitlines() if "nothing publishes" in line]
    assert warnings == ["fusenode: mine: nothing publishes its input idle/stat yet"]
