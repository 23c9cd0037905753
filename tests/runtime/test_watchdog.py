import subprocess

import pytest

from fusenode.runtime.part import watchdog
from testbed.harness import python_command

# It shares one core with a rival, at the lowest priority.
STARVED = """
import os, subprocess, sys, time
from fusenode.runtime.part.watchdog import Watchdog
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
watchdog = Watchdog(0.2)
spin = "import time\\nprint(flush=True)\\nwhile time.process_time() < 9: pass"
with subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) as rival:
    rival.stdout.readline()
    os.nice(10)
    watchdog.stuck_s(1)
    for _ in range(5):
        end_s = time.monotonic() + 0.2
        while time.monotonic() < end_s:
            pass
        stuck_s = watchdog.stuck_s(1)
    rival.kill()
print(stuck_s)
"""


def test_a_part_is_stuck_for_as_long_as_it_makes_no_step(monkeypatch):
    monkeypatch.setattr(watchdog, "_queued_s", lambda: 7.0)
    stuck_s = map(watchdog.Watchdog(0.5).stuck_s, [3, 3, 3, 4, 4, None, None])
    assert list(stuck_s) == [0, 0.5, 1, 0, 0.5, 0, 0]


@pytest.mark.slow
def test_waiting_for_a_core_is_not_hanging():
    assert float(subprocess.check_output(python_command(STARVED))) < 0.5
