"""The manual's links lead somewhere, and its examples work."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import time
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag1 import Reader, Writer
from rosbags.typesys import Stores, get_typestore
from typer.main import get_command

import fusenode
import fusewire
from fusenode.capture.scene import Scene
from fusenode.cli.main import app
from fusenode.datasets.speech.labels import read_labels
from fusenode.runtime.planning.launch import Launch
from fusenode.runtime.planning.launch_file import checked
from fusewire import Publisher, Subscriber
from tests.activity.scenes import ACTIVITIES, STRANGE, write_clip
from tests.harness import Node, texture, write_images
from tests.needs import REPOSITORY, shared_data
from tests.objects.things import placed, thing

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for kind, text in fenced if kind == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page
def test_commands_and_their_options_exist(page):
    shell = "".join(blocks(page, "sh") + blocks(page, ""))
    for line in re.findall(r"^(?:uv run )?fusenode (.*?)(?: +#.*)?$", shell, re.MULTILINE):
        command, words = get_command(app), shlex.split(line)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("fusenode", words)


@each_page
def test_launch_files_are_valid(page):
    for text in blocks(page, "toml"):
        text = re.sub(r"[A-Z]+_KEY", lambda name: name[0].encode().hex().zfill(64), text)
        checked(Launch, {"hosts": {}} | tomllib.loads(text))  # with hosts, files may be elsewhere


def sights():
    scene = Scene((320, 240))
    return {"visible": scene.visible(2), "ir": scene.ir(2), "raw": bytes(256 * 384 * 2)}


def things():
    pixels = placed(np.zeros((240, 320, 3), np.uint8), thing(0), 85, 85)
    Path("data").mkdir()
    write_images(Path("data/cup"), {"0.png": thing(0)})
    write_images(Path(), {"photo.jpg": pixels})
    return {"pixels": pixels, "scene": pixels, "frame": pixels}


def bag():
    with Writer("drive.bag") as writer:
        types = get_typestore(Stores.ROS1_NOETIC)
        with Reader(shared_data("recordings/ros1/tiny_svo.bag")) as reader:
            images = [each for each in reader.connections if each.msgtype.endswith("/Image")]
            topic = writer.add_connection("/camera/image_raw", images[0].msgtype, typestore=types)
            writer.write(topic, *next(reader.messages(images[:1]))[1:])
    return {}


def spoken_clips():
    digits = shared_data("av-speech/fsdd/clips")
    Path("clips").mkdir()
    rows = ["file\ttranscript"]
    for (digit, word), take in itertools.product(enumerate(["zero", "one"]), range(5, 15)):
        shutil.copy(digits / (name := f"{digit}_george_{take}.flac"), "clips")
        rows.append(f"{name}\t{word}")
    Path("clips/labels.tsv").write_text("\n".join(rows))
    Path("commands.jsgf").write_text("#JSGF V1.0; grammar digits; public <digit> = zero | one;")
    return {}


def spoken_commands():
    said = read_labels(shared_data("av-speech/grid-s1"), "train")[:4]
    Path("clips").mkdir()
    for _, path, _ in said:
        shutil.copy(path, "clips")
    Path("commands.txt").write_text("\n".join(text for *_, text in said))
    return {}


def activity_clips():
    for label, seed in itertools.product(list(ACTIVITIES)[:2], range(3)):
        write_clip(Path("test" if seed == 2 else "clips", label, f"{seed}.mkv"), label, seed, 1)
    shutil.copy(write_clip(Path("others/strange/0.mkv"), STRANGE, 0, 1), "clip.mp4")
    return {}


# What each page's Python takes for granted.
PROPS = {"activity": activity_clips, "bags": bag, "objects": things}
PROPS |= {"speech": spoken_commands, "speech-training": spoken_clips}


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
    Path("rig.toml").write_text('[sources.recognisers]\nuse = "tests.test_manual:Recognisers"')
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    return Node("run", "rig.toml", "--wait-for", "speech/hypothesis", env=environment)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picture, samples = texture(0), np.zeros(1600, np.int16)
    names = {"fusenode": fusenode, "fusewire": fusewire, "time": time, "stamp_ns": 0}
    names |= {"picture": picture, "pixels": picture, "samples": samples, "rate_hz": 16_000}
    names |= PROPS.get(page.stem, sights)()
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
