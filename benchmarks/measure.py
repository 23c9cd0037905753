"""What the benchmarks of live processes share."""

import contextlib
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

sys.path.append(str(Path(__file__).parents[1]))  # for the tests' cameras and networks

FUSENODE = str(Path(sys.executable).with_name("fusenode"))
RATE_HZ = 30
WARM_UP_FRAMES = 30


def free_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def ticks():
    """Frame numbers, each at its time."""
    start_s, number = time.monotonic(), 0
    while True:
        time.sleep(max(start_s + number / RATE_HZ - time.monotonic(), 0))
        yield number
        number += 1


def print_latencies(title, latencies_ns):
    """`latencies_ns` maps each contender's name to its samples."""
    print(f"\n| {title} | Median ms | 99th percentile ms |\n| --- | --- | --- |")
    for name, samples in latencies_ns.items():
        median, tail = np.percentile(samples, [50, 99]) / 1e6
        print(f"| {name} | {median:.2f} | {tail:.2f} |")


def print_table(heads, rows, digits=2):
    print()
    for row in (heads, ["---"] * len(heads), *rows):
        cells = (f"{v:.{digits}f}" if isinstance(v, float) else str(v) for v in row)
        print("|", " | ".join(cells), "|")


def footprint(pid, memory=("Pss_Anon", "Pss_Shmem")):
    """Of a process and its descendants. By default it leaves out mapped files, such as libraries,
    whose share changes with whatever else is running."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    maps = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in family)
    sizes_kib = [int(size) for name in memory for size in re.findall(rf"\n{name}: +(\d+)", maps)]
    return {
        "processes": len(family),
        "threads": sum(process.num_threads() for process in family),
        "descriptors": sum(process.num_fds() for process in family),
        "memory_mb": round(sum(sizes_kib) * 1024 / 1e6),
    }
