"""Whether memory, descriptors and latency stay flat: `live` with reconnects, or a day `offline`."""

import argparse
import heapq
import itertools
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from measure import print_table
from usage import footprint

from fusenode.capture.simulator import SimulatedCamera
from fusenode.core.parts import Clock
from fusenode.runtime.loading import make_part
from fusenode.runtime.offline.runners import InOrder
from fusenode.runtime.planning.launch import Launch
from fusenode.runtime.planning.plan import plan_workers
from fusenode.runtime.planning.routing import route_live
from fusewire import Image, topics
from testbed.harness import Node, until
from testbed.network_cameras import DelayingProxy, MockRtspCamera, mediamtx, url_of

ROWS = 6
HEADS = "Processes", "Threads", "Descriptors", "Memory MB"


def live(minutes, reconnects):
    """A two-stream camera with sound, through MediaMTX. The cuts take turns between its streams."""
    rows, period_s = [], minutes * 60 / reconnects
    with (
        tempfile.TemporaryDirectory() as folder,
        MockRtspCamera() as camera,
        mediamtx(Path(folder), relaying=camera) as port,
        DelayingProxy(port) as visible,
        DelayingProxy(port, delay_s=0.02) as thermal,
    ):
        url = url_of(visible.port, "visible")
        sources = "--camera", url, "--mic", url, "--ir", url_of(thermal.port, "thermal")
        environment = os.environ | {"STATE_DIRECTORY": folder}
        with Node("run", *sources, env=environment) as node, node.subscribe(topics.FUSED) as frames:
            threading.Thread(target=node.stderr.read, daemon=True).start()
            until(frames, lambda frame: not frame.meta["stalled"])
            start_s, latencies_ms = time.monotonic(), []
            for number in range(1, reconnects + 1):
                (visible, thermal)[number % 2].cut()
                while time.monotonic() < start_s + number * period_s:
                    if not (frame := frames.receive(30)).meta["stalled"]:
                        latencies_ms.append((time.time_ns() - frame.stamp_ns) / 1e6)
                if number * ROWS % reconnects < ROWS:
                    latency = np.percentile(latencies_ms, [50, 99])
                    rows.append(
                        (number, *footprint(node.pid).values(), len(latencies_ms), *latency)
                    )
                    latencies_ms = []
    print_table(("Reconnects", *HEADS, "Whole frames", "Median ms", "p99 ms"), rows)


def looped(topic, size, rate_hz):
    """A minute of the simulator, over and over."""
    source = SimulatedCamera(topic, size=size, rate_hz=rate_hz).read(Clock())
    minute = [image.data.copy() for image in itertools.islice(source, 60 * rate_hz)]
    for seq, pixels in enumerate(itertools.cycle(minute)):
        yield Image(topic, pixels, 1_800_000_000 * 10**9 + seq * 10**9 // rate_hz, seq=seq)


def offline(hours, models, align):
    """The workers of a live node, on a 10 Hz camera and a 9 Hz thermal one."""
    launch = Launch(models=models, fusion={"align": align})
    specs = plan_workers(launch, route_live(launch), Path())
    streams = looped(topics.CAMERA, (96, 72), 10), looped(topics.IR, (48, 36), 9)
    inputs = heapq.merge(*streams, key=lambda image: image.stamp_ns)
    outputs = InOrder({spec.name: make_part(spec) for spec in specs}).run(inputs)
    fused = (message for message in outputs if message.topic == topics.FUSED)
    rows, count = [], round(hours * 36_000 / ROWS)
    for row in range(1, ROWS + 1):
        began_s = time.process_time()
        assert sum(1 for _ in itertools.islice(fused, count)) == count
        frame_ms = (time.process_time() - began_s) / count * 1e3
        rows.append((hours * row / ROWS, *footprint(os.getpid()).values(), frame_ms))
    print_table(("Hours", *HEADS, "CPU ms a frame"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["live", "offline"])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--reconnects", type=int, default=200)
    parser.add_argument("--hours", type=float, default=24)
    parser.add_argument("--model", action="append", default=[], help="for offline; repeatable")
    parser.add_argument("--align", action="store_true", help="for offline; 30 times slower")
    options = parser.parse_args()
    if options.kind == "live":
        live(options.minutes, options.reconnects)
    else:
        offline(options.hours, options.model, options.align)
