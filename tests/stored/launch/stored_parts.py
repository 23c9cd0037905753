"""Plug-ins for the stored launch files."""

import itertools
import secrets

import fusenode
from fusewire import Event, Hypothesis, State


class Options(fusenode.Source):
    """Publishes the options that it was given."""

    def __init__(self, **options):
        self.outputs = {"options/state": State, "beat/event": Event}
        self.options = options

    def read(self, clock):
        for beat, stamp_ns in enumerate(itertools.count(clock.now_ns(), 200_000_000)):
            yield State("options/state", self.options, stamp_ns)
            yield Event("beat/event", {"beat": beat, "text": "größe"}, stamp_ns)


class Hottest(fusenode.Worker):
    def __init__(self, label):
        self.inputs, self.outputs = ["ir/image"], {"hottest/hypothesis": Hypothesis}
        self.label = label

    def update(self, message, now_ns):
        times = {"start_ns": message.stamp_ns, "end_ns": message.stamp_ns}
        envelope = {"id": message.seq, "revision": 0, "final": True, "confidence": 1.0, **times}
        found = {"label": self.label, "count": int(message.data.max())}
        yield Hypothesis("hottest/hypothesis", envelope | found, message.stamp_ns)


class Memory(fusenode.Worker):
    """Makes up a word once, and then remembers it."""

    def __init__(self):
        self.inputs, self.outputs = ["ir/image"], {"memory/state": State}
        self.state = {"word": secrets.token_hex(4)}

    def learned(self):
        return self.state

    def resume(self, learned):
        self.state = dict(learned)

    def update(self, message, now_ns):
        yield State("memory/state", self.state, message.stamp_ns)
