"""Alarms: their latency and cost, their survival of kills, and their count for real walkers.

    python benchmarks/alarms.py node               # one minute, on an idle machine
    python benchmarks/alarms.py kills --count 100
    python benchmarks/alarms.py archive
    python benchmarks/alarms.py walkers MODEL      # from `fusenode train objects --pretrained`

They need Mosquitto, and all but `kills` and `archive` need the M3SVD clips.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import alarms_walkers
import av
import numpy as np
import psutil
from measure import DATA, FUSENODE, RATE_HZ, free_endpoint, running, ticks

import fusewire
from fusenode.events.archive import Archive
from fusenode.events.rules.alarm import raised
from fusewire import Hypothesis, topics
from testbed.harness import START_S, eventually, until
from testbed.receivers import Listener, Mosquitto, sighting

INSIDE = (0.3, 0.8)
WATCH = """
state = "state"
zones.gate.points = [[0.1, 0.5], [0.6, 0.5], [0.6, 1.0], [0.1, 1.0]]
rules.intruder = {{object = "person", zone = "gate", cooldown_s = 0}}
mqtt = {{host = "127.0.0.1", port = {port}}}
"""
RIG = """
camera.external = true
ir.external = true
mic.source = "sim"
fusion.align = false
rules.fire = {above_celsius = 150, zone = "gate"}
clips = {folder = "events", post_roll_s = 0}
"""


def node_command(folder, endpoint):
    return FUSENODE, "run", folder / "watch.toml", "--endpoint", endpoint


def smoke_frames():
    """The thermal video's grey levels stand for 0 to 25.5 °C."""
    clip = DATA / "visible-ir" / "m3svd-smoke"
    with av.open(clip / "visible.mp4") as visible, av.open(clip / "ir.mp4") as ir:
        for colour, heat in zip(visible.decode(video=0), ir.decode(video=0), strict=True):
            counts = heat.to_ndarray(format="gray").astype(np.uint16) * 10 + 27315
            yield colour.to_ndarray(format="bgr24"), counts


def measure_node(folder):
    """A 640x480 rig at 30 Hz, with a hypothesis for each frame, sound, snapshots and clips."""
    frames, endpoint = itertools.cycle(list(smoke_frames())), free_endpoint()
    kinds = {topics.CAMERA: fusewire.Image, topics.IR: fusewire.Image, topics.OBJECTS: Hypothesis}
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(folder))
        heard = stack.enter_context(Listener(broker.port, "fusenode/+/rules/+/alarm"))
        (folder / "watch.toml").write_text(WATCH.format(port=broker.port) + RIG)
        stack.enter_context(running(*node_command(folder, endpoint), stderr=subprocess.DEVNULL))
        reports = stack.enter_context(fusewire.Subscriber(topics.HEALTH, endpoint=endpoint))
        until(reports, lambda report: report.data["parts"]["clips"]["phase"] == "running")
        rig = stack.enter_context(fusewire.Publisher(kinds, endpoint=endpoint))
        sent_s = {}

        def play(seconds, *feet):
            for _ in itertools.islice(ticks(), round(seconds * RATE_HZ)):
                (colour, counts), stamp_ns = next(frames), time.time_ns()
                meta = {"kelvin_per_count": 0.01}
                rig.publish(fusewire.Image(topics.IR, counts, stamp_ns, meta=meta))
                rig.publish(fusewire.Image(topics.CAMERA, colour, stamp_ns))
                sent_s[stamp_ns] = time.monotonic()
                rig.publish(sighting(stamp_ns, *feet))

        def usage():
            parts = reports.receive_all(START_S)[-1].data["parts"]
            cpu_s = [
                sum(psutil.Process(parts[n]["pid"]).cpu_times()[:2]) for n in ("rules", "clips")
            ]
            fused = parts["fusion"]["topics"][topics.FUSED]["count"]
            return np.array([*cpu_s, fused, time.monotonic()])

        play(3)
        before = usage()
        play(15)
        rules_s, clips_s, fused, elapsed_s = usage() - before
        print(
            f"idle: rules {rules_s / elapsed_s:.1%} and clips {clips_s / elapsed_s:.1%} of a core, "
            f"with {fused / elapsed_s:.0f} fused pictures a second"
        )
        play(5, INSIDE)
        play(1)
        archive = Archive(folder / "events")
        (entry,) = archive.entries()
        length_s = eventually(lambda: (archive.read(entry.id)["clip"] or {}).get("duration_s"))
        size_mb = archive.path(entry.id, ".mp4").stat().st_size / 1e6
        print(f"clip: {size_mb:.2f} MB for {length_s:.1f} s")
        for _ in range(20):
            play(0.1, INSIDE)
            play(1.4)
        arrivals = [(json.loads(each.payload), each.timestamp) for each in heard.messages]
        delays_ms = [
            (at_s - sent_s[a["raised_ns"]]) * 1e3 for a, at_s in arrivals if not a["final"]
        ]
        print(
            f"from a hypothesis to the broker's subscriber, in {len(delays_ms)} alarms:"
            f" median {np.median(delays_ms):.0f} ms, longest {max(delays_ms):.0f} ms"
        )


def measure_kills(folder, count):
    """Kills the node, its part `rules` or the broker, while five alarms a second are raised."""
    chance, endpoint = random.Random(0), free_endpoint()
    published, is_raising, is_done = set(), threading.Event(), threading.Event()
    persistence = "persistence true", f"persistence_location {folder}/", "autosave_interval 1"
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(Mosquitto(folder, "allow_anonymous true", *persistence))
        heard = stack.enter_context(Listener(broker.port, "fusenode/+/rules/+/alarm", "listener"))
        (folder / "watch.toml").write_text(WATCH.format(port=broker.port))
        alarms = fusewire.Subscriber(topics.ALARM, endpoint=endpoint, across_runs=True, quiet=True)

        def start_node():
            return stack.enter_context(
                running(*node_command(folder, endpoint), stderr=subprocess.DEVNULL)
            )

        def note_published():
            for alarm in alarms:
                published.add((alarm.data["id"], alarm.data["revision"]))

        def raise_alarms(recogniser):
            for number in itertools.takewhile(lambda _: not is_done.is_set(), ticks()):
                feet = [INSIDE] * (number % 6 < 3 and is_raising.is_set())
                recogniser.publish(sighting(time.time_ns(), *feet))

        def wait_for_alarms():
            so_far = len(published)
            eventually(lambda: len(published) > so_far + 1, START_S)

        node, kinds = start_node(), {topics.OBJECTS: Hypothesis}
        recogniser = fusewire.Publisher(kinds, endpoint=endpoint, timeout_s=START_S)
        is_raising.set()
        threading.Thread(target=note_published, daemon=True).start()
        threading.Thread(target=raise_alarms, args=[recogniser], daemon=True).start()
        stack.callback(is_done.set)
        victims = [chance.choice(["node", "rules", "broker", "both"]) for _ in range(count)]
        for victim in victims:
            wait_for_alarms()
            time.sleep(chance.uniform(0, 0.5))
            if victim in ("broker", "both"):
                broker.kill()
                time.sleep(chance.uniform(0, 0.5))
            if victim == "rules":
                for part in psutil.Process(node.pid).children():
                    os.kill(part.pid, signal.SIGKILL)
            elif victim != "broker":
                node.kill()
                node.wait()
                node = start_node()
            if victim in ("broker", "both"):
                broker.start()
        wait_for_alarms()
        is_raising.clear()

        def received():
            return {(alarm["id"], alarm["revision"]) for alarm in heard.alarms()}

        def unended():
            return {alarm_id for alarm_id, _ in published if (alarm_id, 1) not in received_now}

        for _ in range(60):
            time.sleep(1)
            received_now = received()
            if published <= received_now and not unended():
                break
        print({victim: victims.count(victim) for victim in sorted(set(victims))})
        print(
            f"{len(published)} messages were published; {len(published - received_now)} were lost, "
            f"and {len(unended())} alarms never ended; {len(heard.messages)} arrived, with repeats"
        )


def measure_archive(folder):
    evidence = [{"condition": "object", "label": "person"}]
    for number in range(10_000):
        alarm = raised(f"rule {number % 5}", None, 10**18 + number * 10**11, 0, evidence)
        for suffix in (".json", ".jpg", ".mp4"):
            (folder / f"{alarm['id']}{suffix}").write_text(json.dumps(alarm | {"clip": None}))
    start_s = time.process_time()
    count = len(Archive(folder).entries())
    print(f"listing {count} alarms takes {time.process_time() - start_s:.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["node", "kills", "archive", "walkers"])
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("--count", type=int, default=100, help="of kills")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the walkers' hypotheses")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        match asked.what:
            case "node":
                measure_node(folder)
            case "kills":
                measure_kills(folder, asked.count)
            case "archive":
                measure_archive(folder)
            case "walkers":
                alarms_walkers.measure(asked.model.absolute(), asked.cache or folder)


if __name__ == "__main__":
    main()
