import subprocess

import pytest

from testbed.harness import python_command

pytestmark = pytest.mark.slow

HEAVY = {"av", "cv2", "fusenode", "msgpack", "numba", "numpy", "pydantic", "scipy", "zmq"}
HOST = "fusenode.runtime.part.main"


@pytest.mark.parametrize(
    ("modules", "allowed"),
    [
        ("fusewire", ""),
        ("fusewire; from fusewire import *", "msgpack numpy zmq"),
        ("fusenode.cli.main", "fusenode"),
        ("fusenode.runtime.supervising.supervisor", "fusenode msgpack numpy pydantic zmq"),
        (
            f"{HOST}, fusenode.capture.files.media, fusenode.capture.devices.command",
            "av fusenode msgpack numpy zmq",
        ),
        (
            f"{HOST}, fusenode.capture.devices.camera, fusenode.workers.alignment",
            "cv2 fusenode msgpack numpy zmq",
        ),
        ("fusenode.media.picture_output", "cv2 fusenode numpy"),
        (f"{HOST}, fusenode.capture.devices.microphone", "fusenode msgpack numpy zmq"),
    ],
)
def test_each_role_imports_only_what_it_needs(modules, allowed):
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output(python_command(script), text=True).split()
    assert HEAVY.intersection(loaded) == set(allowed.split())
