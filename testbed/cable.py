"""Two hosts, each a network namespace of our own, and a cable that delays, loses and breaks."""

import contextlib
import ctypes
import fcntl
import heapq
import json
import os
import random
import select
import struct
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from testbed.harness import FUSENODE, Node, Process
from testbed.needs import missing, program

_CLONE_NEWNET, _TUNSETIFF, _IFF_TUN_NO_PI = 0x40000000, 0x400454CA, 0x1001
# Python's clocks, wrong by an offset and a rate. A file, if named, holds a step of the wall clock.
WRONG_CLOCK = """
import os, pathlib, time
offset_ns, drift, since_ns = map(float, os.environ["WRONG_CLOCK"].split())
steps = pathlib.Path(os.environ.get("CLOCK_STEP", "/nonexistent"))
real_monotonic_ns, real_time_ns = time.monotonic_ns, time.time_ns
error_ns = lambda: round(offset_ns + drift * (real_monotonic_ns() - since_ns))
step_ns = lambda: int(steps.read_text() or 0) * 10**9 if steps.exists() else 0
time.monotonic_ns = lambda: real_monotonic_ns() + error_ns()
time.time_ns = lambda: real_time_ns() + error_ns() + step_ns()
time.time = lambda: time.time_ns() / 1e9
"""
# Each message carries the true time of its stamp.
BEACON = """
import time, fusenode, fusewire
class Beacon(fusenode.Source):
    outputs = {"beacon/hypothesis": fusewire.Hypothesis}
    def read(self, clock):
        while not time.sleep(0.05):
            true_ns = time.clock_gettime_ns(time.CLOCK_REALTIME)
            now_ns = clock.now_ns()
            if time.clock_gettime_ns(time.CLOCK_REALTIME) - true_ns < 100_000:
                data = {"id": 0, "revision": 0, "final": True, "confidence": 1, "true_ns": true_ns}
                data |= {"start_ns": now_ns, "end_ns": now_ns, "words": [{"end_ns": now_ns}]}
                yield fusewire.Hypothesis("beacon/hypothesis", data, now_ns)
"""


def wrong_clock(folder, offset_s=0, drift=0):
    """The environment of a node whose clocks are wrong."""
    (folder / "clock").mkdir(exist_ok=True)
    (folder / "clock/sitecustomize.py").write_text(WRONG_CLOCK)
    settings = f"{offset_s * 1e9} {drift} {time.monotonic_ns()}"
    path = os.pathsep.join(filter(None, [str(folder / "clock"), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "WRONG_CLOCK": settings}


class Host(contextlib.ExitStack):
    """What its one thread starts is in its namespace."""

    def __init__(self, address, keys_folder):
        super().__init__()
        self.address, self._thread = address, self.enter_context(ThreadPoolExecutor(1))
        self.environment = {**os.environ, "FUSENODE_KEYS": str(keys_folder)}
        self.tunnel = self._thread.submit(self._isolate, program("ip")).result()
        self.callback(os.close, self.tunnel)
        self.key = self.command("keys").stdout.strip()

    def node(self, *arguments, **environment):
        settings = {"endpoint": "tcp://127.0.0.1:7600", "env": self.environment | environment}
        return self.enter_context(self._thread.submit(Node, *arguments, **settings).result())

    def command(self, *arguments):
        options = {"capture_output": True, "text": True, "timeout": 90, "env": self.environment}
        command = [FUSENODE, *map(str, arguments)]
        return self._thread.submit(subprocess.run, command, **options).result()

    @contextlib.contextmanager
    def echo(self, topic, *arguments):
        """A subscriber's messages, as maps."""
        command = [FUSENODE, "echo", topic, "--wait", *arguments]
        options = {"stdout": subprocess.PIPE, "env": self.environment}
        with self._thread.submit(Process, command, **options).result() as process:
            yield map(json.loads, process.stdout)

    def _isolate(self, ip):
        if ctypes.CDLL(None).unshare(_CLONE_NEWNET) or not os.access("/dev/net/tun", os.W_OK):
            missing("needs root, for network namespaces with a tunnel")
        tunnel = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(tunnel, _TUNSETIFF, struct.pack("16sH", b"cable", _IFF_TUN_NO_PI))
        steps = f"link set lo up\naddress add {self.address}/24 dev cable\nlink set cable up\n"
        subprocess.run([ip, "-batch", "-"], input=steps, text=True, check=True)
        return tunnel


class Cable(contextlib.ExitStack):
    """Each way, a packet takes `delay_s`, give or take up to `jitter_s`, and keeps its place."""

    def __init__(self, folder, delay_s=0.02, jitter_s=0.005, loss=0.0):
        super().__init__()
        self.delay_s, self.jitter_s, self.loss, self.carried_bytes = delay_s, jitter_s, loss, 0
        self.mast = self.enter_context(Host("10.77.0.1", folder / "mast-keys"))
        self.desk = self.enter_context(Host("10.77.0.2", folder / "desk-keys"))
        self._is_laid = True
        carrier = threading.Thread(target=self._carry, daemon=True)
        carrier.start()
        self.callback(carrier.join)
        self.callback(setattr, self, "_is_laid", False)

    def hosts_table(self, mast_runs, more=""):
        return (
            f"[hosts.desk]\naddress = '{self.desk.address}'\nkey = '{self.desk.key}'\n"
            f"[hosts.mast]\naddress = '{self.mast.address}'\nkey = '{self.mast.key}'\n"
            f"runs = {mast_runs!r}\n{more}"
        )

    def _carry(self):
        far_end = {self.mast.tunnel: self.desk.tunnel, self.desk.tunnel: self.mast.tunnel}
        chance, on_the_way, last_due_s = random.Random(0), [], dict.fromkeys(far_end, 0.0)
        while self._is_laid:
            wait_s = on_the_way[0][0] - time.monotonic() if on_the_way else 0.05
            for end in select.select(list(far_end), [], [], max(wait_s, 0))[0]:
                packet = os.read(end, 2048)
                if chance.random() >= self.loss:
                    delay_s = self.delay_s + chance.uniform(-self.jitter_s, self.jitter_s)
                    last_due_s[end] = max(time.monotonic() + delay_s, last_due_s[end] + 1e-7)
                    heapq.heappush(on_the_way, (last_due_s[end], far_end[end], packet))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                self.carried_bytes += os.write(*heapq.heappop(on_the_way)[1:])
