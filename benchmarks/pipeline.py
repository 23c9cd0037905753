"""Capture stamp to subscriber at 640x480 and 30 Hz: a fusenode against imagezmq with selection.

Both have one process for capture, one for fusion and one for the subscriber, and replay the same
decoded footage. The node keeps its defaults, so its supervisor and its aligner run as well.
"""

import itertools
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from fusion_baseline import Selection
from measure import FUSENODE, WARM_UP_FRAMES, free_endpoint, print_latencies, running, ticks

import fusenode
import fusewire
from testbed.fusion_data import read_pairs

FRAMES, ROUNDS = 150, 3


def footage(path):
    with np.load(path) as stored:
        return itertools.cycle(list(zip(stored["visible"], stored["ir"], strict=True)))


def latencies_of(stamps_ns):
    wanted = itertools.islice(stamps_ns, WARM_UP_FRAMES, WARM_UP_FRAMES + FRAMES)
    return [time.time_ns() - stamp_ns for stamp_ns in wanted]


class Rig(fusenode.Source):
    def __init__(self, path):
        self.outputs = {"camera/image": fusewire.Image, "ir/image": fusewire.Image}
        self.pairs = footage(path)

    def read(self, clock):
        for (visible, ir), _ in zip(self.pairs, ticks(), strict=False):
            stamp_ns = clock.now_ns()
            yield fusewire.Image("ir/image", ir, stamp_ns)
            yield fusewire.Image("camera/image", visible, stamp_ns)


def time_fusenode(path):
    launch = path.with_suffix(".toml")
    launch.write_text(f"[fusion]\n[sources.rig]\nuse = 'pipeline:Rig'\npath = '{path}'")
    options = {"env": {"PYTHONPATH": Path(__file__).resolve().parent}, "stderr": subprocess.DEVNULL}
    with (
        fusewire.Subscriber("fused/image", endpoint=(endpoint := free_endpoint())) as frames,
        running(FUSENODE, "run", launch, "--endpoint", endpoint, **options),
    ):
        return latencies_of(frame.stamp_ns for frame in frames)


def peer_capture(path, output):
    import imagezmq

    sender = imagezmq.ImageSender(output, REQ_REP=False)
    for (visible, ir), _ in zip(footage(path), ticks(), strict=False):
        stamp_ns = time.time_ns()
        sender.send_image(["ir", stamp_ns], ir)
        sender.send_image(["camera", stamp_ns], visible)


def peer_fusion(source, output):
    import imagezmq

    cv2.setNumThreads(1)
    hub, sender = imagezmq.ImageHub(source, False), imagezmq.ImageSender(output, False)
    selection, ir = Selection(), None
    while True:
        (sensor, stamp_ns), pixels = hub.recv_image()
        if sensor == "ir":
            ir = pixels
        elif ir is not None and pixels.ndim == 2:
            sender.send_image(stamp_ns, selection.update(pixels, ir).copy())  # it sends later
        elif ir is not None:
            colour = cv2.cvtColor(pixels, cv2.COLOR_BGR2YCrCb)
            cv2.insertChannel(selection.update(cv2.extractChannel(colour, 0), ir), colour, 0)
            sender.send_image(stamp_ns, cv2.cvtColor(colour, cv2.COLOR_YCrCb2BGR))


def time_peer(path):
    import imagezmq

    inputs, fused = free_endpoint(), free_endpoint()
    with (
        running(sys.executable, __file__, "peer_capture", path, inputs),
        running(sys.executable, __file__, "peer_fusion", inputs, fused),
        imagezmq.ImageHub(fused, REQ_REP=False) as hub,
    ):
        return latencies_of(hub.recv_image()[0] for _ in itertools.count())


def main():
    pairs = read_pairs("m3svd-stairs")
    colour, ir = zip(*pairs, strict=True)
    grey, ir = ([cv2.cvtColor(f, cv2.COLOR_BGR2GRAY) for f in frames] for frames in (colour, ir))
    with tempfile.TemporaryDirectory() as folder:
        for title, visible in ("640x480 grey", grey), ("640x480 colour", colour):
            np.savez(path := Path(folder, "footage.npz"), visible=visible, ir=ir)
            latencies_ns = defaultdict(list)
            for _ in range(ROUNDS):
                latencies_ns["fusenode"] += time_fusenode(path)
                latencies_ns["imagezmq and selection"] += time_peer(path)
            print_latencies(title, latencies_ns)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main()
