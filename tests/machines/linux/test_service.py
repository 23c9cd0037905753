"""Runs launch/fusenode.service under systemd, as the guide installs it."""

import os
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest
from mcap.reader import make_reader

from testbed.harness import FUSENODE, START_S, eventually
from testbed.needs import REPOSITORY
from tests.machines.linux import guest
from tests.machines.linux.guest import run

RIG = guest.RIG + '[record]\npath = "/var/lib/fusenode/{time}.mcap"'


@pytest.fixture
def service():
    run("sh", "-c", "id fusenode || /sbin/useradd --system --home-dir /var/lib/fusenode fusenode")
    for folder in (*Path(sys.executable).resolve().parents, *REPOSITORY.parents):
        folder.chmod(folder.stat().st_mode | 0o001)  # Python may be in someone's home.
    shutil.rmtree("/var/lib/fusenode", ignore_errors=True)
    script = f'#!/bin/sh\nPYTHONPATH={os.environ.get("PYTHONPATH", "")} exec {FUSENODE} "$@"\n'
    for path, text in {"/opt/fusenode/bin/fusenode": script, "/etc/fusenode/rig.toml": RIG}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
        Path(path).chmod(0o755)
    shutil.copy(REPOSITORY / "launch/fusenode.service", "/etc/systemd/system")
    run("systemctl", "daemon-reload")
    with guest.camera():
        try:
            run("systemctl", "start", "fusenode")  # This returns when the node says it is ready.
            yield
        finally:
            run("systemctl", "stop", "fusenode")
            print(run("journalctl", "--unit", "fusenode", "--output", "cat"))


def state(name):
    return run("systemctl", "show", "--value", "--property", name, "fusenode")


def recordings():
    return sorted(Path("/var/lib/fusenode").glob("*.mcap"))


def processes():
    return [p for p in psutil.process_iter(["username"]) if p.info["username"] == "fusenode"]


def test_the_watchdog_replaces_a_frozen_node_and_a_stop_closes_the_recording(service):
    eventually(recordings, START_S)
    frozen = processes()
    os.kill(int(state("MainPID")), signal.SIGSTOP)
    eventually(lambda: len(recordings()) == 2 and recordings()[1].stat().st_size > 3e4, START_S)
    assert (state("NRestarts"), state("SubState")) == ("1", "running")
    assert "Watchdog timeout" in run("journalctl", "--unit", "fusenode")
    assert not set(frozen) & set(processes())

    run("systemctl", "stop", "fusenode")
    assert (state("Result"), processes()) == ("success", [])
    with recordings()[1].open("rb") as file:
        assert make_reader(file).get_summary().statistics.message_count > 0
