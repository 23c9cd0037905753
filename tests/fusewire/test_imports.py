import subprocess

import fusewire
from testbed.harness import python_command


def loaded_by(statement):
    command = python_command(f"import sys; {statement}; print(*sys.modules)")
    return set(subprocess.check_output(command, text=True).split())


def test_each_caller_loads_only_what_it_uses():
    assert "numpy" not in loaded_by("import fusewire.cli.keys")
    unused = {
        "asyncio",
        "hashlib",
        "fusewire.gateway.server",
        "fusewire.local.sender",
        "fusewire.ros",
    }
    assert not unused & (loaded_by("from fusewire import Subscriber") - loaded_by("import numpy"))


def test_every_public_name_loads():
    assert all(getattr(fusewire, name) for name in fusewire.__all__)
