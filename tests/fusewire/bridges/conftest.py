"""A test that asks for `ros_python` runs again inside a network of its own, with only `lo`."""

import os
import subprocess
import sys

import pytest

from testbed.needs import REPOSITORY, missing, program

INSIDE = "FUSENODE_TEST_IS_ISOLATED"
# Fast DDS also finds its peers through /dev/shm.
SET_UP = 'ip link set lo up && mount -t tmpfs none /dev/shm && exec "$@"'
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", SET_UP, "sh"]


@pytest.fixture(scope="session")
def ros_python(tmp_path_factory):
    """An interpreter with rclpy: $ROS_PYTHON, or one like Humble's, made from $PYTHON_3_10."""
    if python := os.environ.get("ROS_PYTHON"):
        return python
    base = os.environ.get("PYTHON_3_10") or missing(
        "needs ROS_PYTHON or PYTHON_3_10; see docs/guides/ros.md"
    )
    uv, python = program("uv"), tmp_path_factory.mktemp("ros") / "bin" / "python"
    subprocess.run([uv, "venv", "-q", "--python", base, python.parents[1]], check=True)
    packages = ["--group", "ros", "numpy==1.21.5", "./transports"]
    subprocess.run(
        [uv, "pip", "install", "-q", "--python", python, *packages], cwd=REPOSITORY, check=True
    )
    return str(python)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if "ros_python" not in pyfuncitem.funcargs or INSIDE in os.environ:
        return None
    for name in ("unshare", "ip"):
        program(name)
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        missing("needs permission to make a network namespace")
    environment = os.environ | {
        INSIDE: "1",
        "ROS_PYTHON": pyfuncitem.funcargs["ros_python"],
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_HOME": str(pyfuncitem.funcargs["tmp_path"]),
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--full",
        "-pno:cacheprovider",
        pyfuncitem.nodeid,
    ]
    result = subprocess.run(
        [*ISOLATED, *command], cwd=REPOSITORY, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "1 passed" in result.stdout
    return True
