"""One part's process, and the commands that it starts. None of them can outlive the supervisor."""

import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import sys
import time

from fusenode.runtime.channel import Channel
from fusenode.runtime.supervising.health import Usage

# Parts already run side by side; thread pools inside them would only compete for the cores.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_TERMINATE_S = 1.0


class PartProcess:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        self._lifeline, their_lifeline = socket.socketpair()
        with theirs, their_lifeline:
            # In a group of its own, a part does not see Ctrl-C, and its commands end with it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fusenode.runtime.part.main", str(theirs.fileno())],
                env={**_ONE_THREAD, "PYTHONUNBUFFERED": "1", **os.environ},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), their_lifeline.fileno()],
                process_group=0,
            )
            # When our end closes, the kernel itself kills the group, even if that is frozen.
            fcntl.fcntl(their_lifeline, fcntl.F_SETOWN, -self._process.pid)
            fcntl.fcntl(their_lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(their_lifeline, fcntl.F_SETFL, os.O_ASYNC)
        self.pid = self._process.pid
        self.channel = Channel(ours)
        self.usage = Usage(self.pid)

    def kill(self) -> None:
        """Kills the process group without waiting. The channel closes soon after."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)

    def reap(self) -> str | None:
        """Call once the channel has ended. Returns what was wrong with the exit, if anything."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_TERMINATE_S)
        self.stop()
        if status := self._process.returncode:
            return signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return None

    def stop(self) -> None:
        """Ends the whole group, with SIGTERM before SIGKILL, so that a command frees its camera."""
        deadline_s = time.monotonic() + _TERMINATE_S
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGTERM)
            while time.monotonic() < deadline_s:
                self._process.poll()
                os.killpg(self.pid, 0)
                time.sleep(0.002)
            self.kill()
        self._process.wait()
        self.channel.close()
        self._lifeline.close()
