"""The manual's commands run, with the simulator in place of devices."""

import contextlib
import re
import shlex
import subprocess

import pytest
from typer.main import get_command

from fusenode.cli.main import app
from testbed.harness import FUSENODE, Node, free_endpoint
from tests.manual.pages import blocks, each_page
from tests.manual.props import lay_out

pytestmark = pytest.mark.slow

# These serve until they are stopped, reach other machines, or take minutes. They have tests of
# their own, and are only parsed here.
NOT_RUN = re.compile(
    r"^fusenode (bridge|view|init)|_KEY|--listen|--scheduler|grid-s1|ros2.toml"
    r"|--pretrained -o watch-model$"
)
DEVICE = re.compile(r"(--camera|--ir|--mic) (\d|default|PureThermal)(?!\S)")


def commands(page):
    pattern = r"^(?:uv run )?((?:fusenode|printf) .*?)(?: +#.*)?$"
    return re.findall(pattern, "".join(blocks(page, "sh")), re.MULTILINE)


def parse(line):
    command, words = get_command(app), shlex.split(line)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    command.make_context("fusenode", words)


@each_page("sh")
def test_shell_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FUSENODE_ENDPOINT", endpoint := free_endpoint())
    lay_out(page)
    for line in commands(page):
        if NOT_RUN.search(line):
            parse(line)
            continue
        line = DEVICE.sub(r"\1 sim", line)
        if re.match("fusenode (run|demo)", line) and "--duration" not in line:
            line += " --duration 0.2"
        with contextlib.ExitStack() as stack:
            if re.match("fusenode (top|topics|echo)", line):
                stack.enter_context(Node("run", "--camera", "sim", endpoint=endpoint))
            line = re.sub("^fusenode", shlex.quote(FUSENODE), line)
            result = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True)
        assert result.returncode == 0, f"{line}: {result.stderr.decode()}"
