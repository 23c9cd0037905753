import subprocess

import pytest

from testbed.harness import python_command
from testbed.needs import REPOSITORY, shared_data

pytestmark = pytest.mark.slow

NEEDS_PYTORCH = "activity_torch"


def test_every_benchmark_still_imports():
    shared_data("av-speech")
    folder = REPOSITORY / "benchmarks"
    names = sorted({path.stem for path in folder.glob("*.py")} - {NEEDS_PYTORCH})
    subprocess.run(python_command(f"import {', '.join(names)}"), cwd=folder, check=True)
