"""Acting as another user of this machine."""

import contextlib
import os
import pwd
import subprocess
import textwrap

from testbed.harness import python_command
from testbed.needs import missing

STRANGER = "nobody"


def need_root():
    if os.geteuid():
        missing("needs root, to become another user")


@contextlib.contextmanager
def sockets_of_stranger():
    """A socket belongs to the user who made it, whoever uses it later."""
    need_root()
    os.seteuid(pwd.getpwnam(STRANGER).pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)


def run_as_stranger(imports, script, *arguments):
    """What the script prints. It imports first, as the stranger may not read the environment."""
    need_root()
    become = f"import os, pwd, sys; os.setuid(pwd.getpwnam({STRANGER!r}).pw_uid)"
    command = python_command(f"{imports}\n{become}\n{textwrap.dedent(script)}", *arguments)
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
