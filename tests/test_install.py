"""The project as users get it: installed somewhere else, with no checkout in sight."""

import os
import subprocess

import pytest

from testbed.harness import Node, free_endpoint, python_command
from testbed.needs import REPOSITORY, missing, program

pytestmark = pytest.mark.timeout(600)


def uv(*arguments):
    subprocess.run([program("uv"), "--quiet", *map(str, arguments)], check=True)


def find_python(version):
    python = os.environ.get(variable := f"PYTHON_{version.replace('.', '_')}", version)
    if subprocess.run([program("uv"), "python", "find", "--no-project", python]).returncode:
        missing(f"needs Python {version}; set {variable} to its path")
    return python


def install(folder, python, *requirements):
    uv("venv", "--python", python, folder)
    uv("pip", "install", "--python", folder, *requirements)
    return folder / "bin"


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_fusenode_runs_the_demo(tmp_path, origin):
    python = find_python("3.13") if origin == "wheel" else ">=3.11"
    if origin == "wheel":
        uv("build", "--out-dir", tmp_path, REPOSITORY)
        requirements = [*tmp_path.glob("*.whl"), "opencv-python-headless<5"]
    elif (REPOSITORY / ".git").exists():
        requirements = [f"git+file://{REPOSITORY}"]
    else:
        missing("needs a git checkout")
    command = install(tmp_path / "venv", python, *requirements) / "fusenode"
    # The demo compiles three sets of kernels, which is worth the wait only once.
    arguments = ["demo"] if origin == "wheel" else ["run", "--camera", "sim"]
    with (
        Node(*arguments, "--port", 0, program=command, cwd=tmp_path) as node,
        node.subscribe("fused/image") as frames,
    ):
        assert frames.receive(400).data.shape == (480, 640, 3)
        node.press_ctrl_c()
        log = node.finish()
    assert "fusion: compiling" in log
    assert "nothing publishes" not in log
    for shipped in ("viewer/page/index.html", "launch/demo/speech.ogg"):
        assert next(tmp_path.glob(f"venv/lib/*/site-packages/fusenode/{shipped}"))


@pytest.mark.slow
def test_the_oldest_libraries_that_it_allows_work(tmp_path):
    oldest = "--resolution", "lowest-direct", "--only-binary", ":all:"
    folder = tmp_path / "venv"
    tools = install(folder, find_python("3.11"), *oldest, "-r", REPOSITORY / "pyproject.toml")
    uv("pip", "install", "--python", folder, "--no-deps", REPOSITORY)
    sensors = "--camera", "sim", "--ir", "sim", "--mic", "sim"
    for arguments in (
        ["run", "--help"],
        ["run", *sensors, "--duration", "0.5", "--record", "a.mcap", "--endpoint", free_endpoint()],
        ["process", "a.mcap", "-o", "out"],
        ["calibrate", "out/a/fused.mp4", "out/a/fused.mp4", "-o", "rig.json"],
    ):
        subprocess.run([tools / "fusenode", *arguments], cwd=tmp_path, check=True)
    script = "import fusenode; [getattr(fusenode, name) for name in fusenode.__all__]"
    subprocess.run([tools / "python", "-c", script], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_fusewire_alone_subscribes_on_its_oldest_python_and_numpy(tmp_path):
    tools = install(
        tmp_path / "venv", find_python("3.10"), REPOSITORY / "transports", "numpy==1.21.*"
    )
    script = """
        import asyncio, sys, fusewire
        assert sys.version_info[:2] == (3, 10)
        async def main():
            async with fusewire.Subscriber("ir/image", endpoint=sys.argv[1]) as frames:
                print({frame.celsius().shape async for frame in frames})
        asyncio.run(main())
    """
    with Node("run", "--ir", "sim", "--duration", 0.5, "--wait-for", "ir/image") as node:
        command = [tools / "python", *python_command(script, node.endpoint)[1:]]
        assert subprocess.check_output(command, cwd=tmp_path, timeout=120) == b"{(480, 640)}\n"
