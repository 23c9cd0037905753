"""What a test needs from outside: it skips without it, but fails under CI=true."""

import os
import shutil
import socket
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = REPOSITORY.parent / "shared" / "data"


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def shared_data(relative_path):
    """A file or folder of the public data sets, which are kept beside the checkout."""
    path = DATA / relative_path
    if not path.exists():
        missing(f"needs the data set {path}")
    return path


def program(name):
    return shutil.which(name) or missing(f"needs the program {name}")


def ipv6_loopback():
    """Many containers have no IPv6, so this skips even in CI."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    return "::1"


def mosquitto():
    """Debian puts it in /usr/sbin, which is not on an ordinary user's path."""
    return shutil.which("mosquitto", path="/usr/sbin") or program("mosquitto")
