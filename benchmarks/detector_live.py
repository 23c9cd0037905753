"""What a node with fusion and the pretrained detector costs, and how soon it reports a newcomer.

It plays a 640x480 clip at 30 Hz: the empty first frame of `m3svd-smoke` with fresh noise for
20 seconds, and then that clip, in which somebody walks in. Run it on an idle machine.
"""

import argparse
import tempfile
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np
import psutil
from usage import cpu_s, footprint

from fusewire import topics
from testbed.fusion_data import PAIRS, read_frames
from testbed.harness import Node

RATE_HZ, STILL_FRAMES, CLIP_FRAMES = 30, 600, 240
SETTLED_FRAME = 240  # the first searches are over by then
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="from `fusenode train objects --pretrained`")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        visible, ir = (write_clip(name, Path(scratch)) for name in ("visible", "ir"))
        with Node("run", "--camera", visible, "--ir", ir, "--model", model) as node:
            marks, reported, memory_mb = {}, None, 0
            with node.subscribe(topics.OBJECTS) as results:
                frame = 0
                while frame < STILL_FRAMES + CLIP_FRAMES - RATE_HZ:
                    result = results.receive(120)
                    frame = result.meta["inputs"].get(topics.CAMERA, frame)
                    labels = [each["label"] for each in result.data["objects"]]
                    if "person" in labels and reported is None:
                        reported = frame
                    for mark in SETTLED_FRAME, STILL_FRAMES:
                        if frame >= mark and mark not in marks:
                            marks[mark] = frame, cpu_s(node.pid)
                    memory_mb = max(
                        memory_mb, frame % 60 == 0 and footprint(node.pid, ["Pss"])["memory_mb"]
                    )
                pid = node.parts_when(lambda parts: True)["objects"]["pid"]
                family = [
                    node.pid,
                    *(child.pid for child in psutil.Process(node.pid).children(True)),
                ]
                marks[None] = frame, cpu_s(node.pid)
            log = node.finish()
    for title, start, end in ("still", SETTLED_FRAME, STILL_FRAMES), ("busy", STILL_FRAMES, None):
        (first, before), (last, after) = marks[start], marks[end]
        shares = np.subtract(after, before) * RATE_HZ / (last - first)
        own = shares[family.index(pid)]
        print(f"{title}: objects {own:.0%} of a core, all parts {shares.sum():.0%}")
    print(f"memory: {memory_mb} MB")
    print(
        "newcomer:", f"after {(reported - ENTRY_FRAME) / RATE_HZ:.2f} s" if reported else "missed"
    )
    print(log.splitlines()[-1])


if __name__ == "__main__":
    main()
