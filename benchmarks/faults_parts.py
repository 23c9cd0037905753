"""The sources and the outside subscriber of faults.py.

Their messages show whether they arrived whole and in order. A source misbehaves for as long as a
file named after the fault lies in the folder that FAULTS names.
"""

import itertools
import os
import sys
import time
import zlib
from pathlib import Path

import numpy as np

import fusenode
from fusewire import Audio, Hypothesis, Image, Subscriber, topics

HOUR_NS = 3600 * 10**9
COMMANDS = "commands/hypothesis"


def has_fault(topic, fault):
    return Path(os.environ["FAULTS"], f"{topic.partition('/')[0]}-{fault}").exists()


def stamp_ns(topic, clock):
    return clock.now_ns() + HOUR_NS * (has_fault(topic, "ahead") - has_fault(topic, "behind"))


class Pictures(fusenode.Source):
    def __init__(self, topic, width, height):
        self.outputs, self._topic = {topic: Image}, topic
        blocks = np.random.default_rng(0).integers(30, 226, (12, 16), np.uint8)
        self._scene = blocks.repeat(height // 12, 0).repeat(width // 16, 1)

    def read(self, clock):
        for number in itertools.count():
            time.sleep(1 / 30 - time.monotonic() % (1 / 30))
            pixels = self._scene + np.uint8(0 if has_fault(self._topic, "stuck") else number % 16)
            meta = {"crc": zlib.crc32(pixels), "number": number}
            yield Image(self._topic, pixels, stamp_ns(self._topic, clock), meta=meta)


class Sound(fusenode.Source):
    outputs = {topics.MIC: Audio}  # noqa: RUF012

    def read(self, clock):
        noise = np.random.default_rng(0).normal(0, 0.01, (320, 1)).astype(np.float32)
        for number in itertools.count():
            time.sleep(0.02)
            samples = noise * (not has_fault(topics.MIC, "stuck"))
            meta = {"number": number}
            yield Audio(topics.MIC, samples, stamp_ns(topics.MIC, clock), 16_000, meta=meta)


class Commands(fusenode.Source):
    outputs = {COMMANDS: Hypothesis}  # noqa: RUF012

    def read(self, clock):
        for number in itertools.count():
            time.sleep(0.25)
            now_ns = clock.now_ns()
            final = fusenode.Envelope(number, 0, True, now_ns, now_ns, 1.0).to_dict()
            yield Hypothesis(COMMANDS, final, now_ns, meta={"number": number})


def gap_between(before, message):
    """How many messages the source made between these two."""
    if "number" in message.meta:
        return message.meta["number"] - before.meta["number"] - 1
    return message.seq - before.seq - 1


def subscribe(endpoint):
    """Reads pictures, sound and finals, and prints a line for each thing that it counts."""
    latest = {}
    for message in Subscriber(
        topics.CAMERA, topics.MIC, COMMANDS, endpoint=endpoint, across_runs=True
    ):
        before, latest[message.topic] = latest.get(message.topic), message
        if before and before.epoch == message.epoch:
            if gap_between(before, message) != message.missed:
                print("unmarked losses", flush=True)
            if message.topic != topics.CAMERA:
                print(f"{message.kind} messages through the endpoint", flush=True)
                print(f"lost {message.kind} messages\n" * gap_between(before, message), end="")


if __name__ == "__main__":
    subscribe(sys.argv[1])
