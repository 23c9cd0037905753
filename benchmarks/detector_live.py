"""What a node with fusion and the pretrained detector costs, and how soon it reports a newcomer.

It plays a 640x480 clip at 30 Hz: the empty first frame of `m3svd-smoke` with fresh noise for
20 seconds, and then that clip, in which somebody walks in. Run it on an idle machine.
"""

import argparse
import tempfile
from itertools import chain, islice, pairwise
from pathlib import Path

import cv2
import numpy as np
from usage import cpu_s, footprint

from fusewire import topics
from testbed.fusion_data import PAIRS, read_frames
from testbed.harness import Node

RATE_HZ, STILL_FRAMES, CLIP_FRAMES = 30, 600, 240
MARKS = 240, STILL_FRAMES, STILL_FRAMES + 150  # the first searches are over by the first mark
ENTRY_FRAME = STILL_FRAMES + 26  # the first that shows a part of the walker
NOISE_LEVELS = 4


def write_clip(name, folder):
    frames, random = read_frames(PAIRS / "m3svd-smoke" / name), np.random.default_rng(0)
    first = next(frames)
    noises = random.integers(0, NOISE_LEVELS, (7, *first.shape[:2], 1), np.uint8)
    still = (np.minimum(first, 255 - NOISE_LEVELS) + noises[n % 7] for n in range(STILL_FRAMES))
    path = folder / f"{name}.mp4"
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), RATE_HZ, (640, 480))
    for frame in chain(still, islice(frames, CLIP_FRAMES)):
        video.write(frame)
    video.release()
    return path


def watch(node):
    """Returns the CPU times at the `MARKS`, the first frame with a person, and the memory."""
    marks, reported, memory_mb, frame = [], None, 0, 0
    with node.subscribe(topics.OBJECTS) as results:
        parts = node.parts_when(lambda parts: all(part["pid"] for part in parts.values()))
        while len(marks) < len(MARKS):
            result = results.receive(120)
            frame = result.meta["inputs"].get(topics.CAMERA, frame)
            if not reported and any(each["label"] == "person" for each in result.data["objects"]):
                reported = frame
            if frame >= MARKS[len(marks)]:
                marks.append((frame, {name: sum(cpu_s(parts[name]["pid"])) for name in parts}))
                memory_mb = max(memory_mb, footprint(node.pid, ["Pss"])["memory_mb"])
    return marks, reported, memory_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="from `fusenode train objects --pretrained`")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        visible, ir = (write_clip(name, Path(scratch)) for name in ("visible", "ir"))
        with Node("run", "--camera", visible, "--ir", ir, "--model", model) as node:
            marks, reported, memory_mb = watch(node)
            log = node.finish()
    for title, ((first, before), (last, after)) in zip(
        ("still", "busy"), pairwise(marks), strict=True
    ):
        shares = (f"{n} {(after[n] - before[n]) * RATE_HZ / (last - first):.0%}" for n in after)
        print(f"{title}, as shares of a core:", ", ".join(shares))
    print(f"memory: {memory_mb} MB")
    delay_s = reported and (reported - ENTRY_FRAME) / RATE_HZ
    print("newcomer:", f"after {delay_s:.2f} s" if reported else "missed")
    print(log.splitlines()[-1])


if __name__ == "__main__":
    main()
