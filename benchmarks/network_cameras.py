"""Cuts the streams of a two-stream network camera again and again, and watches a real node.

python benchmarks/network_cameras.py [--cuts 200] [--video h265] [--sound aac] [--mediamtx]
"""

import argparse
import contextlib
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from measure import FUSENODE, free_endpoint, running

import fusewire
from testbed.network_cameras import DelayingProxy, FusedPairs, MockRtspCamera, mediamtx, url_of

PART = "camera+ir+mic"
FRAMES_PER_CUT = 20
MAX_DELAY_S = 0.4
SILENCE_S = 4.0
SILENT_EVERY = 10


def source_process(endpoint):
    """Returns the camera's process, once every stream has had an RTCP sender report."""
    with fusewire.Subscriber("node/health", endpoint=endpoint) as reports:
        for report in reports:
            part = report.data["parts"][PART]
            timed_by = [stream["timed_by"] for stream in part["status"].values()]
            if part["valid"] and timed_by == ["camera"] * 3:
                return psutil.Process(part["pid"])
    raise SystemExit("the node ended")


def cut(networks, pairs, silent):
    """A silent cut closes no connection, as when a cable is pulled."""
    for network in networks:
        network.is_up = False
        network.passing.clear() if silent else network.cut()
    with contextlib.suppress(TimeoutError):
        end_s = time.monotonic() + (SILENCE_S if silent else 0.3)
        while time.monotonic() < end_s:
            pairs.next(end_s - time.monotonic())
    for network in networks:
        network.cut()
        network.is_up = True
        network.passing.set()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuts", type=int, default=200)
    parser.add_argument("--video", choices=["h264", "h265"], default="h264")
    parser.add_argument("--sound", choices=["g711", "aac"], default="g711")
    parser.add_argument("--mediamtx", action="store_true", help="relay it; the delays then stay")
    options = parser.parse_args()
    generator, endpoint = random.Random(0), free_endpoint()
    recoveries_s, skews, usage = [], [], []
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        camera = stack.enter_context(MockRtspCamera(options.video, options.sound, report_s=1.0))
        relay = mediamtx(folder, relaying=camera)
        port = stack.enter_context(relay) if options.mediamtx else camera.port
        visible, thermal = (stack.enter_context(DelayingProxy(port, s)) for s in (0.05, 0.35))
        command = [FUSENODE, "run", "--no-align", "--endpoint", endpoint]
        command += ["--camera", url_of(visible.port, "visible")]
        command += ["--mic", url_of(visible.port, "visible")]
        command += ["--ir", url_of(thermal.port, "thermal")]
        stack.enter_context(running(*command, stderr=(folder / "log").open("w")))
        source = source_process(endpoint)
        topics = "camera/image", "ir/image", "fused/image"
        images = fusewire.Subscriber(*topics, endpoint=endpoint, keep_all=True)
        pairs = FusedPairs(stack.enter_context(images))
        for number in range(1, options.cuts + 1):
            networks = generator.choice([[visible], [thermal], [visible, thermal]])
            cut(networks, pairs, silent=number % SILENT_EVERY == 0)
            ended_ns = time.time_ns()
            for network in [] if options.mediamtx else networks:
                network.delay_s = generator.uniform(0, MAX_DELAY_S)
            skews += pairs.after(ended_ns, 1)
            recoveries_s.append((time.time_ns() - ended_ns) / 1e9)
            skews += pairs.after(ended_ns, FRAMES_PER_CUT - 1)
            usage.append((source.num_fds(), source.num_threads(), source.memory_info().rss / 2**20))
    true, stated = np.transpose(skews)
    apart, tenth = np.abs(true), max(options.cuts // 10, 1)
    print(f"{options.cuts} cuts; {len(apart)} fused frames, the first {FRAMES_PER_CUT} after each")
    print(f"same frame {np.mean(apart == 0):.2%}, within one {np.mean(apart <= 1):.2%}, ", end="")
    print(f"at worst {apart.max():.0f} apart; stamps disagree by {np.abs(true - stated).max():.2f}")
    print(f"back after {np.median(recoveries_s):.2f} s, at worst {max(recoveries_s):.2f} s")
    for name, values in zip(("descriptors", "threads", "MiB"), np.transpose(usage), strict=True):
        early, late = np.median(values[tenth : 2 * tenth]), np.median(values[-tenth:])
        print(f"{name}: {early:.1f} in the second tenth, {late:.1f} in the last")


if __name__ == "__main__":
    main()
