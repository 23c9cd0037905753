"""Fusion at 640x480 and 30 Hz with all three recognisers and the recorder, on real footage."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import DATA, FUSENODE, GRAMMAR, free_endpoint, print_table, running
from rigs import CLIP
from usage import cpu_s, footprint

import fusewire


def models(folder):
    """Nine objects, the GRID grammar and ten activities. Those already in `folder` are kept."""
    for kind, source in (
        ("objects", [DATA / "objects/coil-100/train"]),
        ("speech", ["--grammar", GRAMMAR]),
        ("activity", [DATA / "av-activity/ucf101-av/train"]),
    ):
        if not (folder / kind).exists():
            subprocess.run([FUSENODE, "train", kind, *source, "-o", folder / kind], check=True)
        yield from ("--model", folder / kind)


def with_a_speaker(video, path):
    """The footage, with a face in one corner that says one command after another."""
    said = sorted((DATA / "av-speech/grid-s1/clips").iterdir())[:5]
    inputs = [word for file in (*said, video) for word in ("-i", file)]
    graph = f"concat={len(said)}:v=1:a=1[face][a];[{len(said)}:v][face]overlay=shortest=1"
    output = ["-map", "[a]", "-t", "13.5", "-preset", "veryfast", "-c:a", "flac", path]
    subprocess.run(
        ["ffmpeg", "-v", "error", *inputs, "-filter_complex", graph, *output], check=True
    )
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--models", type=Path, help="a folder in which to keep them")
    options = parser.parse_args()
    endpoint = free_endpoint()
    with tempfile.TemporaryDirectory() as name:
        camera = with_a_speaker(CLIP / "visible.mp4", Path(name, "camera.mkv"))
        command = [FUSENODE, "run", "--camera", camera, "--mic", camera, "--ir", CLIP / "ir.mp4"]
        command += ["--loop", "--record", f"{name}/all.mcap"]
        command += [*models(options.models or Path(name)), "--endpoint", endpoint]
        with (
            fusewire.Subscriber("fused/image", endpoint=endpoint) as frames,
            running(*command, env=os.environ | {"STATE_DIRECTORY": name}) as node,
        ):
            first, latencies_ms, skipped = frames.receive(300), [], 0
            began = time.monotonic(), sum(cpu_s(node.pid))
            while (frame := frames.receive(10)).stamp_ns < first.stamp_ns + options.seconds * 1e9:
                latencies_ms.append((time.time_ns() - frame.stamp_ns) / 1e6)
                skipped += frame.missed + frame.meta["skipped"]
            cores = (sum(cpu_s(node.pid)) - began[1]) / (time.monotonic() - began[0])
            memory_mb = footprint(node.pid, ["Pss"])["memory_mb"]
            subprocess.run([FUSENODE, "top", "--once", "--endpoint", endpoint], check=True)
    print_table(
        ("Frames", "Skipped", "Median ms", "p99 ms", "Cores", "Memory MB"),
        [(len(latencies_ms), skipped, *np.percentile(latencies_ms, [50, 99]), cores, memory_mb)],
    )


if __name__ == "__main__":
    main()
