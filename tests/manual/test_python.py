"""The manual's Python runs."""

import contextlib
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fusenode
import fusewire
from fusewire import Publisher, Subscriber
from testbed.harness import Node, texture
from testbed.needs import REPOSITORY
from tests.manual.pages import blocks, each_page
from tests.manual.props import lay_out

pytestmark = pytest.mark.slow


class Recognisers(fusenode.Source):
    """A cup and a wave; then a command, and one that is withdrawn."""

    def __init__(self):
        names = "objects", "activity", "speech"
        self.outputs = {f"{name}/hypothesis": fusewire.Hypothesis for name in names}

    def read(self, clock):
        envelope = {"id": 0, "revision": 0, "start_ns": 0, "end_ns": 0, "confidence": 1}
        for name, after_s, data in [
            ("objects", 0, {"final": True, "objects": [{"label": "cup"}]}),
            ("activity", 0, {"final": False, "label": "waving"}),
            ("speech", 0.2, {"final": False, "text": "lights"}),
            ("speech", 0.2, {"final": True, "text": "lights on", "revision": 1}),
            ("speech", 0.2, {"final": True, "text": "", "id": 1}),
        ]:
            stamp_ns = clock.start_ns + round(after_s * 1e9)
            yield fusewire.Hypothesis(f"{name}/hypothesis", envelope | data, stamp_ns)


def node_for(code):
    if "/hypothesis" not in code:
        return Node("run", "--camera", "sim", "--duration", 0.2, "--wait-for", "fused/image")
    Path("rig.toml").write_text(
        '[sources.recognisers]\nuse = "tests.manual.test_python:Recognisers"'
    )
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    return Node("run", "rig.toml", "--wait-for", "speech/hypothesis", env=environment)


@each_page("python")
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picture, samples = texture(0), np.zeros(1600, np.int16)
    names = {"fusenode": fusenode, "fusewire": fusewire, "time": time, "stamp_ns": 0}
    names |= {"picture": picture, "pixels": picture, "samples": samples, "rate_hz": 16_000}
    names |= lay_out(page)
    for code in blocks(page, "python"):
        with contextlib.ExitStack() as stack:
            if "Subscriber(" in code:
                endpoint = stack.enter_context(node_for(code)).endpoint
            else:
                endpoint = stack.enter_context(fusewire.Gateway("tcp://127.0.0.1:0")).endpoint
            for peer in (Subscriber, Publisher):
                monkeypatch.setattr(fusewire, peer.__name__, partial(peer, endpoint=endpoint))
            exec(code, names)
    if page.stem == "subscribing":
        assert capsys.readouterr().out.endswith("]\nlights on ['cup'] waving\n")
