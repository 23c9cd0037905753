"""A recogniser in another package gets every command, as the manual says."""

import json
import os
import re
import shlex
import shutil
import textwrap
import tomllib
import wave
from pathlib import Path

import numpy as np
import pytest

from testbed.harness import Node, error_of, fusenode, take, write_images
from testbed.needs import REPOSITORY

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "examples" / "sound-recognizer"
GUIDE = (REPOSITORY / "docs/guides/recognition/own-recognizer.md").read_text()
TONES_HZ = {"alarm": [3100], "doorbell": [660, 830], "_background": []}
BROKEN = {
    "fails": "raise RuntimeError('no\\nlicence')",
    "exits": "raise SystemExit(3)",
    "unrelated": "class Kind: pass",
    "mistyped": """
import fusenode
class Kind(fusenode.RecognizerKind):
    def train(self, data, output, overwrite, size: "Unknown" = 1): pass
""",
}


def install(site, package, entry_points):
    """Writes the metadata that pip would, since building a wheel needs the network."""
    (info := site / f"{package}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    lines = [f"{name} = {target}" for name, target in entry_points.items()]
    (info / "entry_points.txt").write_text("\n".join(["[fusenode.recognizers]", *lines]))


def write_clip(path, tones_hz, rate_hz):
    times_s = np.arange(rate_hz) / rate_hz
    sound = np.random.default_rng(rate_hz).normal(0, 300, rate_hz)
    sound += sum(5000 * np.sin(2 * np.pi * hz * times_s) for hz in tones_hz)
    path.parent.mkdir(parents=True)
    with wave.open(str(path), "w") as file:
        file.setparams((1, 2, rate_hz, 0, "NONE", ""))
        file.writeframes(sound.astype("<i2").tobytes())


@pytest.fixture(scope="module", autouse=True)
def _trained_beside_broken_packages(tmp_path_factory):
    site, folder = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("work")
    shutil.copy(EXAMPLE / "sound_recognizer.py", site)
    project = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]
    install(site, "sound_recognizer", project["entry-points"]["fusenode.recognizers"])
    for name, code in BROKEN.items():
        (site / f"{name}.py").write_text(code)
        install(site, name, {name: f"{name}:Kind"})
    for split, rate_hz in ("train", 16_000), ("test", 44_100):
        for label, tones_hz in TONES_HZ.items():
            write_clip(folder / "sounds" / split / label / "1.wav", tones_hz, rate_hz)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        patch.chdir(folder)
        assert output_of("train") == "models/sounds\n"
        yield


def words_in_guide(command):
    return shlex.split(re.search(rf"^\$ fusenode ({command} .*)", GUIDE, re.MULTILINE)[1])


def output_of(command, *more):
    result = fusenode(*words_in_guide(command), *more)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_it_recognises_files_with_its_own_option():
    lines = [json.loads(line) for line in output_of("recognize").splitlines()]
    assert [line["label"] for line in lines] == ["alarm"] * 4
    assert [round(line["end_ns"] / 1e6) for line in lines] == [250, 500, 750, 1000]
    assert not output_of("recognize", "--min-similarity", 1.1)


def test_it_is_evaluated():
    assert output_of("evaluate").startswith("3 of 3 ")
    assert output_of("evaluate", "--min-similarity", 1.1).startswith("1 of 3 ")


def labels_on(topic, *arguments):
    with Node(*arguments, "--wait-for", topic) as node, node.subscribe(topic) as hypotheses:
        labels = [each.data["label"] for each in take(hypotheses, 4)]
        node.finish()
    return labels


def test_it_runs_in_a_node():
    assert labels_on("sounds/hypothesis", *words_in_guide("run")) == ["alarm"] * 4


def test_it_runs_under_a_name_on_a_chosen_sensor():
    launch = re.search(r"^    \[sensors.door\].*?^(?=#)", GUIDE, re.MULTILINE | re.DOTALL)[0]
    other = '[mic]\nsource = "sounds/test/alarm/1.wav"\n'
    Path("rig.toml").write_text(other + textwrap.dedent(launch))
    assert labels_on("hall/hypothesis", "run", "rig.toml") == ["doorbell"] * 4


def test_health_says_that_the_rig_lacks_its_sensor():
    write_images(Path("depths"), {"1.png": np.full((8, 8), 900, np.uint16)})
    depth = '[sensors.tof]\nkind = "depth"\nsource = "depths"\n'
    Path("deaf.toml").write_text(f'loop = true\nmodels = ["models/sounds"]\n{depth}')
    with Node("run", "deaf.toml") as node:
        parts = node.parts_when(lambda parts: parts["sounds"]["state"] == "no input")
    assert not parts["sounds"]["valid"]


def test_help_lists_it_and_its_options():
    listing = fusenode("train", "--help").stdout
    assert re.search(r"sounds +Learn steady sounds", listing)
    assert re.search(r"objects +Learn objects", listing)
    assert listing.count("Unavailable") == len(BROKEN)
    options = fusenode("recognize", "models/sounds", "--help").stdout
    assert "--min-similarity" in options
    assert "--annotate" not in options


def test_mistakes_get_one_line():
    assert "--snr is not for sounds" in error_of(*words_in_guide("evaluate"), "--snr=3")
    assert "gone does not exist" in error_of("recognize", "gone", "x", "--min-similarity", 1)
    assert "not a model" in error_of("train", "sounds", "sounds", "-o", "sounds")


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_package_gets_one_line(name):
    assert f"recogniser {name!r}" in error_of("train", name, "sounds", "-o", "model")


def test_a_model_whose_package_is_missing_gets_one_line(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.environ["PYTHONPATH"].partition(os.pathsep)[2])
    assert "install the package that made it" in error_of(*words_in_guide("recognize"))


def test_the_guide_quotes_the_example():
    source = (EXAMPLE / "sound_recognizer.py").read_text()
    quoted = re.findall(r"^    class .*\n(?:\n*     .*\n)+", GUIDE, re.MULTILINE)
    assert len(quoted) == 3
    assert all(textwrap.dedent(code) in source for code in quoted)
