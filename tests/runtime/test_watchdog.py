import subprocess

from testbed.harness import python_command

# It shares one core with a rival, at the lowest priority.
STARVED = """
import os, subprocess, sys, time
from fusenode.runtime.part.watchdog import Watchdog
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
watchdog = Watchdog(0.2)
spin = "import time\\nprint(flush=True)\\nwhile time.process_time() < 9: pass"
watchdog.stuck_s(0)
print([watchdog.stuck_s(time.sleep(0.2) or 0) for _ in range(5)][-1])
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


def test_sleeping_counts_as_hanging_but_waiting_for_a_core_does_not():
    asleep_s, starved_s = map(float, subprocess.check_output(python_command(STARVED)).split())
    assert starved_s < 0.5 < asleep_s
