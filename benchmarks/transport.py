"""One-way latency of 1080p colour frames at 30 Hz between two processes.

It runs from just before the sender's call, with the frame in an ordinary array, until the
receiver holds an array. The contenders take turns, for several rounds.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from measure import WARM_UP_FRAMES, free_endpoint, print_latencies, running, ticks

SHAPE, FRAMES, ROUNDS = (1080, 1920, 3), 120, 3
TOPIC = "camera/image"
DORA_TUNING = {"DORA_NODE_SHM_POOL_SIZE": "67108864", "DORA_ZENOH_MULTICAST": "off"}


def stamped_frames():
    pictures = np.random.default_rng(0).integers(0, 256, (4, *SHAPE), np.uint8)
    for number in ticks():
        yield time.time_ns(), pictures[number % len(pictures)]


def latencies_of(received):
    samples = []
    for stamp_ns, pixels in itertools.islice(received, WARM_UP_FRAMES + FRAMES):
        samples.append(time.time_ns() - stamp_ns)
        assert pixels.shape == SHAPE
    return samples[WARM_UP_FRAMES:]


def send_fusewire(endpoint):
    import fusewire

    with fusewire.Publisher({TOPIC: fusewire.Image}, endpoint=endpoint) as publisher:
        for stamp_ns, pixels in stamped_frames():
            publisher.publish(fusewire.Image(TOPIC, pixels, stamp_ns))


def time_fusewire(borrow=False, shared=False):
    import fusewire

    with (
        fusewire.Gateway(endpoint := free_endpoint()),
        fusewire.Subscriber(TOPIC, endpoint=endpoint, borrow=borrow) as frames,
        fusewire.Subscriber(TOPIC if shared else "unused", endpoint=endpoint),
        running(sys.executable, __file__, "send_fusewire", endpoint),
    ):
        return latencies_of((frame.stamp_ns, frame.data) for frame in frames)


def send_imagezmq(endpoint):
    import imagezmq

    sender = imagezmq.ImageSender(endpoint, REQ_REP=False)
    for stamp_ns, pixels in stamped_frames():
        sender.send_image(stamp_ns, pixels)


def time_imagezmq():
    import imagezmq

    with (
        imagezmq.ImageHub(endpoint := free_endpoint(), REQ_REP=False) as hub,
        running(sys.executable, __file__, "send_imagezmq", endpoint),
    ):
        return latencies_of(hub.recv_image() for _ in itertools.count())


def send_dora():
    import dora
    import pyarrow

    node = dora.Node()
    for stamp_ns, pixels in itertools.islice(stamped_frames(), 2 * WARM_UP_FRAMES + FRAMES):
        node.send_output("image", pyarrow.array(pixels.ravel()), {"stamp_ns": stamp_ns})


def receive_dora(result):
    import dora

    inputs = (event for event in dora.Node() if event["type"] == "INPUT")
    frames = ((e["metadata"]["stamp_ns"], e["value"].to_numpy().reshape(SHAPE)) for e in inputs)
    np.save(result, latencies_of(frames))


def time_dora():
    with tempfile.TemporaryDirectory() as folder:
        start = f"path: {sys.executable}, args: {Path(__file__).resolve()}"
        Path(folder, "flow.yml").write_text(
            f"nodes:\n- {{id: a, {start} send_dora, outputs: [image]}}\n"
            f"- {{id: b, {start} receive_dora {folder}/ns.npy, inputs: {{image: a/image}}}}"
        )
        command = [Path(sys.executable).with_name("dora"), "run", "flow.yml"]
        subprocess.run(
            command, cwd=folder, env=os.environ | DORA_TUNING, capture_output=True, check=True
        )
        return list(np.load(f"{folder}/ns.npy"))


def main():
    contenders = {
        "fusewire": time_fusewire,
        "fusewire, with a second subscriber": lambda: time_fusewire(shared=True),
        "fusewire, borrowing": lambda: time_fusewire(borrow=True),
        "imagezmq": time_imagezmq,
        "dora-rs, tuned": time_dora,
    }
    latencies_ns = defaultdict(list)
    for _ in range(ROUNDS):
        for name, measure in contenders.items():
            latencies_ns[name] += measure()
    print_latencies("1080p colour", latencies_ns)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main()
