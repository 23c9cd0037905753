"""Many recordings: on every core, and on a cluster."""

import contextlib
import json
import signal
import sys
from pathlib import Path

import pytest

from fusenode.recording.writer import RecordingWriter
from fusewire import Hypothesis
from testbed.harness import Process, error_of, free_port, fusenode
from tests.recording.recordings import NODE, START_NS, read, record, rig

pytestmark = pytest.mark.slow

# A recording's length tells this worker which one it has. Files beside it order its misdeeds.
MEDDLER = """
import os, pathlib, time, fusenode, fusewire
here = pathlib.Path(__file__).parent
class Meddler(fusenode.Worker):
    inputs, count = ["camera/image"], 0
    def update(self, message, now_ns):
        self.count += 1
    def finish(self):
        with (here / "runs").open("a") as runs:
            print(self.count, file=runs)
        if (order := here / f"crash-{self.count}").exists():
            order.unlink()
            os.kill(os.getpid(), 9)
"""
TELLER = """
import fusenode, fusewire
class Teller(fusenode.Worker):
    inputs, is_done = ["camera/image", "mic/audio"], False
    outputs = {"told/hypothesis": fusewire.Hypothesis, "told/event": fusewire.Event}
    def update(self, message, now_ns):
        if not self.is_done:
            self.is_done = True
            told = {"id": 1, "revision": 0, "final": True, "start_ns": 0, "end_ns": 1}
            yield fusewire.Hypothesis("told/hypothesis", told | {"confidence": 1}, message.stamp_ns)
            yield fusewire.Event("told/event", {}, message.stamp_ns)
"""
LENGTHS = (5, 6, 7)


@pytest.fixture
def batch(tmp_path):
    (tmp_path / "meddler.py").write_text(MEDDLER)
    (tmp_path / "rig.toml").write_text("workers.meddler.use = 'meddler:Meddler'")
    (tmp_path / "bad.mcap").write_text("not a recording")
    recordings = [record(tmp_path / f"{length}.mcap", rig(length)) for length in LENGTHS]
    return ["process", *recordings, tmp_path / "bad.mcap", "--launch", tmp_path / "rig.toml"]


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.glob("*/*")}


def test_a_crash_costs_one_recording_and_a_second_run_does_only_that(batch, tmp_path):
    (tmp_path / "crash-6").touch()
    first = fusenode(*batch, "-o", tmp_path / "out")
    assert sorted(Path(line).name for line in first.stdout.splitlines()) == ["5", "7"]
    assert "6.mcap: its process crashed" in first.stderr
    assert "bad.mcap: it is not an MCAP file" in first.stderr
    assert first.returncode == 1

    (tmp_path / "runs").unlink()
    second = fusenode(*batch, "-o", tmp_path / "out")
    assert (tmp_path / "runs").read_text() == "6\n"
    assert len(second.stdout.splitlines()) == 3
    assert len(contents(tmp_path / "out")) == 3 * 4  # no partial file is left
    assert json.loads((tmp_path / "out/6/job.json").read_text())["done"]

    (tmp_path / "5.mcap").unlink()
    record(tmp_path / "5.mcap", rig(9))
    assert "give --overwrite" in error_of(*batch, "-o", tmp_path / "out")


def test_results_of_a_plug_in_that_has_changed_since_are_not_taken_as_done(batch, tmp_path):
    command = "process", tmp_path / "5.mcap", *batch[-2:], "-o", tmp_path / "out"
    assert fusenode(*command).returncode == 0
    assert "1 of 1 are already done" in fusenode(*command).stderr
    (tmp_path / "meddler.py").write_text(MEDDLER + "# edited")
    assert "give --overwrite" in error_of(*command)


def test_a_folder_and_a_file_in_each_others_place_get_one_line(batch, tmp_path):
    (tmp_path / "day").mkdir()
    recording = (tmp_path / "5.mcap").rename(tmp_path / "day/5.mcap")
    error = error_of("process", recording.parent, "-o", tmp_path / "out")
    assert f"a folder of recordings; name the files, such as {recording}" in error
    assert "-o takes a folder" in error_of("process", recording, "-o", tmp_path / "out.mp4")
    assert "a recording to `fusenode replay`" in error_of("run", recording)


def test_a_worker_that_returns_a_bare_message_is_told_so(batch, tmp_path):
    (tmp_path / "meddler.py").write_text(MEDDLER.replace("self.count += 1", "return message"))
    error = error_of("process", tmp_path / "5.mcap", *batch[-2:], "-o", tmp_path / "out")
    assert "Meddler.update gave a bare Image; yield messages" in error


def test_a_recording_of_which_a_worker_can_use_nothing_has_failed(batch, tmp_path):
    refusal = "raise fusenode.InputError('too small')"
    (tmp_path / "meddler.py").write_text(MEDDLER.replace("self.count += 1", refusal))
    result = fusenode("process", tmp_path / "5.mcap", *batch[-2:], "-o", tmp_path / "out")
    assert result.returncode == 1
    assert "too small" in result.stderr
    assert "meddler rejected all of its input" in result.stderr
    assert not json.loads((tmp_path / "out/5/job.json").read_text())["done"]


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(batch, tmp_path):
    dask, port = str(Path(sys.executable).with_name("dask")), free_port()
    local_only = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [dask, "worker", address := f"tcp://127.0.0.1:{port}", "--no-nanny", "--nthreads", "1"]
    with contextlib.ExitStack() as stack:
        stack.enter_context(Process([dask, "scheduler", "--port", str(port), *local_only]))
        workers = [stack.enter_context(Process([*worker, *local_only], cwd=tmp_path)) for _ in "ab"]
        fusenode(*batch, "-o", tmp_path / "local")
        (tmp_path / "crash-6").touch()
        result = fusenode(*batch, "-o", tmp_path / "cluster", "--scheduler", address)
        assert [process.poll() for process in workers].count(-signal.SIGKILL) == 1
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 3)
    assert "bad.mcap: it is not an MCAP file" in result.stderr
    assert contents(tmp_path / "cluster") == contents(tmp_path / "local")


@pytest.mark.parametrize("sensors", ["--camera sim --camera-size 64x48", "--mic sim"])
def test_a_plug_ins_recorded_results_reach_the_private_results(tmp_path, sensors):
    """With a microphone alone, there is no worker to run."""
    (tmp_path / "mine.py").write_text(TELLER)
    (tmp_path / "rig.toml").write_text("workers.teller.use = 'mine:Teller'")
    options = [*sensors.split(), "--duration", 1, "--record", recording := tmp_path / "a.mcap"]
    assert fusenode("run", tmp_path / "rig.toml", *options).returncode == 0
    live = [{"topic": "told/hypothesis", **m.data} for m in read(recording, "told/hypothesis")]
    for number, more in enumerate([[], ["--as-recorded"], ["--launch", tmp_path / "rig.toml"]]):
        folder = tmp_path / f"out-{number}"
        assert fusenode("process", recording, "-o", folder, *more, umask=0).returncode == 0
        lines = (folder / "a/hypotheses.jsonl").read_text().splitlines()
        assert [*map(json.loads, lines)] == live != []
        assert len(read(folder / "a/outputs.mcap", "told/event")) == 1
        assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*")))


def test_the_results_of_a_model_that_is_not_here_stand(tmp_path):
    node = NODE | {"launch": {"models": [str(tmp_path / "gone")]}}
    said = {"id": 1, "revision": 0, "final": True, "start_ns": 0, "end_ns": 1, "confidence": 1}
    with contextlib.closing(RecordingWriter(tmp_path / "a.mcap", node, {})) as recording:
        for message in (*rig(5), Hypothesis("speech/hypothesis", said, START_NS)):
            recording.write(message)
    assert "is not here" in fusenode("process", tmp_path / "a.mcap", "-o", tmp_path).stderr
    stored = json.loads((tmp_path / "a/hypotheses.jsonl").read_text())
    assert stored == {"topic": "speech/hypothesis", **said}
