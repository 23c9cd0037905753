"""A whole node's CPU time while it hears commands through a virtual microphone, and learns.

Needs PulseAudio. The commands come back to back, which is the most costly case.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import print_row
from speech_data import GRID, RATE_HZ, clips
from usage import cpu_s

from fusenode.recognizers.speech.evaluation import WordErrorCounts
from testbed.harness import Node, Process, eventually


def sound_server(home):
    os.environ.update(
        PULSE_STATE_PATH=str(home),
        PULSE_COOKIE=f"{home}/cookie",
        XDG_RUNTIME_DIR=str(home),
        XDG_STATE_HOME=str(home),
        PULSE_SERVER=f"unix:{home}/socket",
        PULSE_SOURCE="mic.monitor",
    )
    command = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"]
    command += ["-L", f"module-native-protocol-unix socket={home}/socket auth-anonymous=1"]
    command += ["-L", "module-null-sink sink_name=mic rate=16000 channels=1 norewinds=1"]
    return Process(command, env={**os.environ, "HOME": str(home)}, stderr=subprocess.DEVNULL)


def play(node, samples, home):
    """The share of a core, in %, that each of the node's processes took meanwhile."""
    (np.clip(samples, -1, 1) * 32767).astype("<i2").tofile(home / "sound")
    before, start_s = cpu_s(node.pid), time.monotonic()
    command = ["pacat", "-d", "mic", "--rate=16000", "--channels=1", home / "sound"]
    subprocess.run(command, check=True)
    spent_s = np.subtract(cpu_s(node.pid), before)
    return 100 * spent_s / (time.monotonic() - start_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="built with examples/grid.jsgf; a copy of it is run")
    parser.add_argument("--clips", type=int, default=20)
    options = parser.parse_args()
    said = clips(GRID, "test")[: options.clips]
    quiet = np.random.default_rng(0).normal(0, 1e-3, 15 * RATE_HZ)
    with tempfile.TemporaryDirectory() as folder, sound_server(home := Path(folder)):
        eventually(lambda: "mic" in subprocess.getoutput("pactl list short sinks"))
        model = shutil.copytree(options.model, home / "model")
        with (
            Node("run", "--mic", "pulse", "--model", model) as node,
            node.subscribe("speech/hypothesis") as hypotheses,
        ):
            node.running_parts()
            play(node, quiet[: 4 * RATE_HZ], home)  # until the room's level is known
            print_row("sound", "whole node, % of a core", "its busiest process")
            talk = np.concatenate([*(sound.samples for _, sound in said), quiet[:RATE_HZ]])
            for name, samples in (("a quiet room", quiet), ("commands", talk)):
                shares = play(node, samples, home)
                print_row(name, shares.sum(), shares.max())
            finals = [each.data["text"] for each in hypotheses.receive_all(1) if each.data["final"]]
            node.press_ctrl_c()
            node.finish()
    tally = WordErrorCounts()
    tally.add(" ".join(label.transcript for label, _ in said), " ".join(finals).split())
    print(f"{sum(map(bool, finals))} commands of {len(said)}, WER {tally.wer_percent:.1f}%")


if __name__ == "__main__":
    main()
