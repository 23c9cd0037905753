"""The kernel's virtual cameras (vivid) and sound cards (snd-aloop)."""

import contextlib
import os
import subprocess
from pathlib import Path

from testbed.harness import eventually

# Nothing fuses a depth sensor, so the node starts without compiling, which takes long in a guest.
RIG = """
[sensors.range]
kind = "depth"
source = 0
format = "Y16"
size = "320x180"
rate_hz = 2
"""


def run(*command):
    assert os.environ.get("FUSENODE_IN_GUEST"), "run these tests through testbed/machines/linux"
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def load(module, *options):
    run("/sbin/modprobe", module, *options)
    run("udevadm", "settle")


def unload(module):
    """Waits until every program has closed the module's devices."""
    eventually(lambda: Path("/sys/module", module, "refcnt").read_text() == "0\n")
    run("/sbin/rmmod", module)


@contextlib.contextmanager
def camera(number=0, *, multi_planar=False):
    options = "n_devs=1", "node_types=1", "num_inputs=1", "input_types=0"  # one webcam
    load("vivid", *options, f"vid_cap_nr={number}", f"multiplanar={1 + multi_planar}")
    try:
        yield f"/dev/video{number}"
    finally:
        unload("vivid")


def set_control(device, **controls):
    for name, value in controls.items():
        run("v4l2-ctl", "--device", device, "--set-ctrl", f"{name}={value}")


@contextlib.contextmanager
def sound_card(number=0):
    load("snd_aloop", f"index={number}", "pcm_substreams=1")
    try:
        yield
    finally:
        # This removes the card as pulling a plug does, while programs still have it open.
        Path("/sys/bus/platform/drivers/snd_aloop/unbind").write_text("snd_aloop.0")
        unload("snd_aloop")
