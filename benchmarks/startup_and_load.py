"""`fusenode run` as users start it: time to the first frame, skips, latency, CPU and memory."""

import argparse
import os
import subprocess
import tempfile
import threading
import time

import numpy as np
import psutil
from measure import FUSENODE, free_endpoint, print_row, print_table, running
from rigs import SMALL_RIG, large_rig
from usage import cpu_s, footprint

import fusewire


def sample_load(node, samples):
    while node.poll() is None:
        try:
            memory_mb = footprint(node.pid, ["Pss"])["memory_mb"]
            samples.append((time.monotonic(), sum(cpu_s(node.pid)), memory_mb))
        except (psutil.Error, OSError):  # it has ended
            return
        time.sleep(2)


def watch(name, options, duration_s, **environment):
    endpoint, latencies_ms, skipped, load = free_endpoint(), [], 0, []
    command = [FUSENODE, "run", *options, "--loop", "--duration", duration_s]
    quiet = {"stderr": subprocess.DEVNULL, "env": os.environ | environment}
    with fusewire.Subscriber("fused/image", endpoint=endpoint) as frames:
        started_s = time.monotonic()
        with running(*command, "--endpoint", endpoint, **quiet) as node:
            for frame in frames:
                if not latencies_ms:
                    first_s = time.monotonic() - started_s
                    threading.Timer(3, sample_load, [node, load]).start()
                latencies_ms.append((time.time_ns() - frame.stamp_ns) / 1e6)
                skipped += frame.missed + frame.meta["skipped"]
    row = [name, first_s, len(latencies_ms), skipped]
    if len(load) > 2:
        (from_s, cpu_from_s, first_mb), (to_s, cpu_to_s, last_mb) = load[0], load[-2]
        cores, most_mb = (cpu_to_s - cpu_from_s) / (to_s - from_s), max(s[2] for s in load)
        row += [np.median(latencies_ms), f"{cores:.2f}", f"{first_mb}, {most_mb}, {last_mb}"]
    print_row(*row)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    heads = "Run", "First frame s", "Frames", "Skipped", "Latency ms", "Cores"
    print_table((*heads, "MB: first, most, last"), [])
    with tempfile.TemporaryDirectory() as folder:
        large = large_rig(folder)
        watch("640x480, compiling", SMALL_RIG, 1, NUMBA_CACHE_DIR=folder)
        watch("640x480", SMALL_RIG, arguments.seconds / 3, NUMBA_CACHE_DIR=folder)
        watch("1080p and 640x512", large, arguments.seconds, NUMBA_CACHE_DIR=folder)


if __name__ == "__main__":
    main()
