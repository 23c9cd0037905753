"""How plug-ins start."""

import pytest

from testbed.harness import error_of, fusenode
from tests.recording.recordings import record, rig

pytestmark = pytest.mark.slow

PARTS = """
import pathlib, fusenode

class Copy(fusenode.Worker):
    inputs = ["mic/audio"]

    def __init__(self, path):
        self.text = pathlib.Path(path).read_text()

    def update(self, message, now_ns):
        pathlib.Path("copy.txt").write_text(self.text)

class Broken(fusenode.Worker):
    def __init__(self, path):
        raise RuntimeError(f"no access\\nto {path}")
"""


def launch(folder, name, path, module=PARTS):
    (site := folder / "site").mkdir()
    (site / "parts.py").write_text(module)
    (site / "words.txt").write_text("beside the launch file")
    (site / "rig.toml").write_text(
        "duration_s = 0.5\nmic.source = 'sim'\n"
        f"[workers.own]\nuse = 'parts:{name}'\npath = '{path}'"
    )
    return "site/rig.toml"


@pytest.mark.parametrize("command", ["run", "process a.mcap -o out --no-align --launch"])
def test_a_plug_ins_paths_start_at_the_launch_files_folder(tmp_path, command):
    record(tmp_path / "a.mcap", (message for message in rig(2) if message.topic == "mic/audio"))
    result = fusenode(*command.split(), launch(tmp_path, "Copy", "words.txt"), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "site" / "copy.txt").read_text() == "beside the launch file"


def test_check_warns_of_a_file_that_is_only_in_the_current_folder(tmp_path):
    (tmp_path / "here.txt").touch()
    result = fusenode("run", launch(tmp_path, "Copy", "here.txt"), "--check", cwd=tmp_path)
    assert "workers.own.path names a file in the current folder" in result.stderr


def test_a_constructor_that_fails_gets_one_line_without_its_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    line = error_of("run", launch(tmp_path, "Broken", "${env:TOKEN}"), cwd=tmp_path)
    assert "parts.py:15 (RuntimeError: no access to ***)" in line


@pytest.mark.parametrize("options", [(), ("--check",)])
def test_a_module_that_fails_gets_one_line(tmp_path, options):
    line = error_of("run", launch(tmp_path, "Copy", "", "1 / 0"), *options, cwd=tmp_path)
    assert "parts.py:1 (ZeroDivisionError" in line


def test_a_secret_may_stand_for_a_whole_source_on_the_command_line(tmp_path):
    (tmp_path / "url.txt").write_text("rtsp://camera.invalid/stream")
    result = fusenode("run", "--camera", "${file:./url.txt}", "--check", cwd=tmp_path)
    assert "camera: a network stream" in result.stdout, result.stderr
