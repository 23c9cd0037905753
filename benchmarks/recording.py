"""Recording a large rig live, and processing a small recording offline, through the command."""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from measure import FUSENODE, free_endpoint
from rigs import SMALL_RIG, large_rig


def record(options, path, seconds):
    command = [FUSENODE, "run", *options, "--mic", "sim", "--loop", "--duration", str(seconds)]
    command += ["--record", path, "--endpoint", free_endpoint()]
    log = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=True).stderr
    lost, skipped = (re.search(rf"{word} (\d+)", log)[1] for word in ("; lost", "skipped"))
    return (
        f"{path.stat().st_size / 1e6 / seconds:.0f} MB/s, {lost} lost, {skipped} skipped by workers"
    )


def process(path, seconds):
    started_s, most_mb = time.monotonic(), 0
    with psutil.Popen(
        [FUSENODE, "process", path, "-o", path.parent], stdout=subprocess.PIPE
    ) as run:
        while run.poll() is None:
            most_mb = max(most_mb, run.memory_info().rss / 1e6)
            time.sleep(0.05)
    assert run.returncode == 0
    speed = seconds / (time.monotonic() - started_s)
    return f"{speed:.1f} times real time, {most_mb:.0f} MB of memory"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        large = large_rig(folder)
        print("record 1080p:", record(large, Path(folder, "large.mcap"), seconds), flush=True)
    for length_s in (seconds / 10, seconds):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "small.mcap")
            print(f"record {length_s:g} s of 640x480:", record(SMALL_RIG, path, length_s))
            print("process it:", process(path, length_s), flush=True)


if __name__ == "__main__":
    main()
