"""Random faults in a live node: how soon its output is back, and whether anything is harmed.

It mounts a small disk for the recorder, so run it as root.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import faults_parts
import numpy as np
import psutil
import zmq
from measure import free_endpoint, print_table
from usage import footprint

import fusewire
from fusenode.runtime.tracing import check_of
from fusewire import keys, topics
from fusewire.local.link import address_of
from testbed.harness import (
    Node,
    Process,
    eventually,
    free_port_pair,
    fusenode,
    is_gone,
    numbered_frames,
    write_video,
)
from testbed.network_cameras import DelayingProxy, MockRtspCamera, mediamtx, url_of

LAUNCH = """
listen = "127.0.0.1:{port}"
state = "state"
loop = true
[fusion]
[sources]
camera = {{use = "faults_parts:Pictures", topic = "camera/image", width = 640, height = 480}}
ir = {{use = "faults_parts:Pictures", topic = "ir/image", width = 160, height = 120}}
mic.use = "faults_parts:Sound"
commands.use = "faults_parts:Commands"
[rigs.net]
camera.source = "{url}"
[rigs.file]
camera.source = "clip.mkv"
record = {{path = "disk/{{time}}.mcap", split_s = 60, drop_oldest = true, keep_free_mb = 20}}
"""
NETWORK_CAMERA, TRACE = "net/fused/image", topics.trace_of("fusion")
OUTPUTS = (topics.CAMERA, topics.IR, topics.MIC, topics.FUSED, "file/camera/image", NETWORK_CAMERA)
PARTS = ("camera", "ir", "mic", "fusion", "alignment", "coder", "net/camera", "file/camera")
DISK_MB = 400


class Witness(threading.Thread):
    """One subscriber, through all the faults."""

    def __init__(self, endpoint):
        super().__init__(daemon=True)
        self.subscriber = fusewire.Subscriber(
            *OUTPUTS, TRACE, topics.HEALTH, endpoint=endpoint, across_runs=True
        )
        self.latest, self.counts = {}, Counter()
        self._checks_made, self._checks_seen = {}, {}
        self.start()

    def is_back(self, topic, since_ns):
        message = self.latest.get(topic)
        return message and message.stamp_ns > since_ns and not message.meta.get("stalled")

    def count_torn_fused_frames(self):
        """Fusion's trace has a checksum of each frame that it sent, up to some `seq`."""
        for epoch, seen in self._checks_seen.items():
            made = self._checks_made.get(epoch, [])
            last_traced = max(
                (n for n, check in enumerate(seen) if check in set(made[-50:])), default=0
            )
            self.counts["fused frames checked"] += last_traced
            self.counts["torn frames"] += len(set(seen[:last_traced]) - set(made))

    def run(self):
        for message in self.subscriber:
            before = self.latest.get(message.topic)
            if before and before.epoch == message.epoch:
                gap = faults_parts.gap_between(before, message)
                self.counts["unmarked losses"] += gap != message.missed
            if "crc" in message.meta:
                self.counts["captured frames checked"] += 1
                for frame in filter(None, (before, message)):  # the one that we held on to, too
                    self.counts["torn frames"] += zlib.crc32(frame.data) != frame.meta["crc"]
            if message.topic == TRACE:
                self._checks_made.setdefault(message.epoch, []).extend(message.data["checks"])
            elif message.topic == topics.FUSED and self._checks_made.get(message.epoch):
                self._checks_seen.setdefault(message.epoch, []).append(check_of(message))
            self.latest[message.topic] = message


class Trial(contextlib.ExitStack):
    def __init__(self, folder, chance):
        super().__init__()
        self.chance, self.endpoint, self.port = chance, free_endpoint(), free_port_pair()
        server = self.enter_context(mediamtx(folder, relaying=self.enter_context(MockRtspCamera())))
        self.network = self.enter_context(DelayingProxy(server))
        self.launch = folder / "rig.toml"
        self.launch.write_text(
            LAUNCH.format(port=self.port, url=url_of(self.network.port, "visible"))
        )
        shutil.copy(faults_parts.__file__, folder)
        os.environ.update(FUSENODE_KEYS=str(folder / "keys"), FAULTS=str(folder))
        keys.allow("me", key := keys.create_own())
        write_video(folder / "clip.mkv", numbered_frames(100), rate_hz=10)
        self.folder, self.disk = folder, folder / "disk"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", f"-osize={DISK_MB}m", "-", self.disk], check=True)
        self.callback(subprocess.run, ["umount", "--lazy", self.disk])
        self.orphans, self.naming_s = 0, []
        self.start_node()
        self.witness = Witness(self.endpoint)
        self.callback(self.witness.subscriber.close)
        command = [sys.executable, faults_parts.__file__, f"tcp://{key}@127.0.0.1:{self.port}"]
        log = self.enter_context((folder / "outside.log").open("w"))
        self.outside_subscriber = self.enter_context(Process(command, stdout=log))

    def start_node(self):
        self.node = self.enter_context(Node("run", self.launch, endpoint=self.endpoint))
        threading.Thread(target=self.node.stderr.read, daemon=True).start()

    def settle(self):
        since_ns = time.time_ns()
        eventually(lambda: self.witness.is_back(topics.HEALTH, since_ns), 120)
        eventually(lambda: all(part["valid"] for part in self.parts().values()), 120)

    def parts(self):
        return self.witness.latest[topics.HEALTH].data["parts"]

    def recovery_s(self):
        """For the local sensors, and for the network camera."""
        ended_ns, took_s = time.time_ns(), {}

        def all_are_back():
            for topic in OUTPUTS:
                if self.witness.is_back(topic, ended_ns):
                    took_s.setdefault(topic, (time.time_ns() - ended_ns) / 1e9)
            return len(took_s) == len(OUTPUTS)

        eventually(all_are_back, 60)
        network_s = took_s.pop(NETWORK_CAMERA)
        return max(took_s.values()), network_s

    def kill_part(self):
        os.kill(self.parts()[name := self.chance.choice(PARTS)]["pid"], signal.SIGKILL)
        return "Kill fusion" if name == "fusion" else "Kill another part"

    def kill_node(self):
        parts = self.node.descendants()
        self.node.kill()
        self.node.wait()
        time.sleep(0.2)
        self.orphans += sum(not is_gone(part) for part in parts)
        self.start_node()
        return "Kill the node, and start it again"

    def freeze(self):
        pid = self.chance.choice([self.node.pid, *(self.parts()[name]["pid"] for name in PARTS)])
        os.kill(pid, signal.SIGSTOP)
        time.sleep(self.chance.choice([0.1, 0.3, 0.5, 1, 2, 5.6]))
        with contextlib.suppress(ProcessLookupError):  # it has been replaced
            os.kill(pid, signal.SIGCONT)
        return "Freeze a part or the supervisor"

    def cut_stream(self):
        if is_silent := self.chance.random() < 0.5:
            self.network.passing.clear()
        else:
            self.network.is_up = False
            self.network.cut()
        time.sleep(self.chance.choice([0, 0.5, 2, 6 if is_silent else 3]))
        self.network.is_up = True
        self.network.passing.set()
        return "Cut or silence the stream"

    @contextlib.contextmanager
    def sensor_fault(self, fault):
        sensor = self.chance.choice(["camera", "ir", "mic"])
        (flag := self.folder / f"{sensor}-{fault}").touch()
        yield sensor
        flag.unlink()

    def stop_sensing(self):
        with self.sensor_fault("stuck") as sensor:
            began_s = time.monotonic()
            eventually(lambda: self.parts()[sensor]["fault"], 30)
            self.naming_s.append(time.monotonic() - began_s)
        return "A sensor freezes or goes silent"

    def jump_clock(self):
        with self.sensor_fault(self.chance.choice(["ahead", "behind"])):
            time.sleep(self.chance.choice([0.04, 1, 3]))
        return "A sensor's clock jumps by an hour"

    def stall_subscriber(self):
        self.outside_subscriber.send_signal(signal.SIGSTOP)
        time.sleep(self.chance.choice([1, 5, 5, 30]))
        self.outside_subscriber.send_signal(signal.SIGCONT)
        return "Stall a subscriber of the endpoint"

    def fill_disk(self):
        recordings = list(self.disk.iterdir())
        with contextlib.suppress(OSError), (filler := self.disk / "filler").open("wb", 0) as file:
            while True:
                file.write(bytes(1 << 20))
        time.sleep(3)
        filler.unlink()
        self.witness.counts["recordings deleted"] += sum(not each.exists() for each in recordings)
        return "Fill the disk for 3 s"

    def start_recording(self):
        options = "--duration", 1, "--overwrite", "--endpoint", self.endpoint
        fusenode("record", "-o", self.folder / "late.mcap", *options, check=True)
        return "Start and end another recording"

    def send_garbage(self):
        directory, chance = fusewire.read_directory(self.endpoint), self.chance
        ports = [int(address.rpartition(":")[2]) for address in (self.endpoint, directory.control)]
        targets = [(socket.AF_INET, ("127.0.0.1", p)) for p in (*ports, self.port, self.port + 1)]
        targets += [(socket.AF_UNIX, address_of(item.link)) for item in directory.topics.values()]
        for family, address in targets:
            with socket.socket(family) as end, contextlib.suppress(OSError):
                end.settimeout(0.2)
                end.connect(address)
                greeting = chance.choice([b"", b"\xff" + bytes(8) + b"\x7f\3\1"])
                end.sendall(greeting + chance.randbytes(chance.choice([1, 100, 100_000])))
        for kind, address in ((zmq.XSUB, self.endpoint), (zmq.DEALER, directory.control)):
            with zmq.Context.instance().socket(kind) as client:
                client.linger = 200
                client.connect(address)
                for _ in range(100):
                    client.send_multipart(
                        [
                            chance.randbytes(chance.randrange(40))
                            for _ in range(chance.randint(1, 5))
                        ]
                    )
        return "Garbage on every socket"


def main(count, seed):
    chance, took_s = random.Random(seed), defaultdict(list)
    shared_before = set(Path("/dev/shm").iterdir())
    with tempfile.TemporaryDirectory() as folder, Trial(Path(folder), chance) as trial:
        trial.settle()
        weights = {
            trial.kill_part: 5,
            trial.freeze: 4,
            trial.cut_stream: 2,
            trial.send_garbage: 2,
            trial.jump_clock: 2,
            trial.stop_sensing: 1,
            trial.stall_subscriber: 1,
            trial.fill_disk: 1,
            trial.start_recording: 1,
        }
        drawn = chance.choices(list(weights), list(weights.values()), k=count - count // 20)
        # The node is killed first, so that one supervisor has to bear all the other faults.
        for number, fault in enumerate([trial.kill_node] * (count // 20) + drawn):
            if number == count // 20:
                time.sleep(5)
                before = footprint(trial.node.pid), psutil.Process().num_fds()
            name = fault()
            took_s[name].append(trial.recovery_s())
            trial.settle()
        time.sleep(5)
        after = footprint(trial.node.pid), psutil.Process().num_fds()
        trial.witness.counts.update(Path(folder, "outside.log").read_text().splitlines())
    trial.witness.count_torn_fused_frames()
    print_table(
        ("Fault", "Times", "Median s", "Worst s", "Network camera, worst s"),
        [
            (name, len(times), np.median(times, 0)[0], *np.max(times, 0))
            for name, times in sorted(took_s.items())
        ],
    )
    print(f"\n{dict(trial.witness.counts)}; orphans: {trial.orphans}")
    print(f"A frozen or silent sensor was named within {max(trial.naming_s, default=0):.1f} s")
    print(f"The node, and the subscriber's descriptors: {before} before, {after} after")
    print(f"Left in /dev/shm: {len(set(Path('/dev/shm').iterdir()) - shared_before)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    main(options.faults, options.seed)
