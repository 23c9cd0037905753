"""How well stamps agree between two hosts. Needs root, for network namespaces."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import print_table

from testbed.cable import BEACON, Cable, wrong_clock

RIG = """
sources.beacon.use = "beacon:Beacon"
camera = {source = "sim", size = "320x240"}
ir = {source = "sim", size = "160x120", rate_hz = 9}
fusion.align = false
"""


def measure(duration_s, jitter_s, loss):
    """The mast's clock is 5 s and 100 ppm off. Its pictures share the cable, 20 ms each way."""
    with (
        tempfile.TemporaryDirectory() as name,
        Cable(folder := Path(name), 0.02, jitter_s, loss) as cable,
    ):
        (folder / "beacon.py").write_text(BEACON)
        (launch := folder / "site.toml").write_text(
            RIG + cable.hosts_table(["beacon", "camera", "ir"])
        )
        cable.desk.node("run", launch, STATE_DIRECTORY=name)
        cable.mast.node("run", launch, **wrong_clock(folder, 5, 100e-6))
        times_s, errors_ms = [], []
        with cable.desk.echo("beacon/hypothesis") as beacon:
            for message in beacon:
                times_s.append(time.monotonic())
                errors_ms.append(abs(message["stamp_ns"] - message["data"]["true_ns"]) / 1e6)
                if times_s[-1] - times_s[0] > duration_s:
                    break
        with cable.desk.echo("node/health") as health:
            parts = next(health)["data"]["parts"]
        is_early = np.array(times_s) < times_s[0] + 10
        early, later = np.array(errors_ms)[is_early], np.array(errors_ms)[~is_early]
        return (
            f"±{jitter_s * 1e3:g} ms, {loss:.0%}",
            *(np.median(later), later.max(), early.max()),
            parts["link-mast"]["status"]["drift_ppm"],
            parts["fusion"]["topics"]["fused/image"]["latency_ms"],
            cable.carried_bytes * 8e-6 / duration_s,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=120)
    duration_s = parser.parse_args().duration
    heads = "Jitter, loss", "Median error ms", "Worst ms", "Worst in the first 10 s"
    print_table(
        (*heads, "Drift found, ppm", "Capture to fused, ms", "Mbit/s"),
        [measure(duration_s, *link) for link in ((0.005, 0), (0.01, 0.01))],
    )
