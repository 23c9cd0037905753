"""What all benchmarks share. It needs only numpy, as ros2.py also runs under ROS's Python."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = REPOSITORY.parent / "shared" / "data"  # the public data sets, as for the tests
GRAMMAR = REPOSITORY / "examples" / "grid.jsgf"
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


def ffmpeg(source, options, target):
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options.split(), target], check=True)


def timed(function, *arguments):
    """Its result, and the seconds of CPU that it took."""
    start_s = time.process_time()
    return function(*arguments), time.process_time() - start_s


def print_row(*cells, digits=1):
    texts = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_table(heads, rows, digits=2):
    print()
    for row in (heads, ["---"] * len(heads), *rows):
        print_row(*row, digits=digits)


def print_latencies(title, latencies_ns):
    """`latencies_ns` maps each contender's name to its samples."""
    rows = [(name, *np.percentile(each, [50, 99]) / 1e6) for name, each in latencies_ns.items()]
    print_table((title, "Median ms", "99th percentile ms"), rows)
