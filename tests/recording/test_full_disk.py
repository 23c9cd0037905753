"""A small file system of its own, which another program fills."""

import contextlib
import json
import logging
import os
import re
import shutil
import subprocess

import pytest
from rosbags.highlevel import AnyReader

from fusenode.media.packets import PacketDecoder
from fusenode.recording.recorder import Recorder
from fusenode.recording.space import PATIENCE_NS, NoRoom
from testbed.needs import missing
from tests.recording.recordings import NODE, content, h264_packets, read, rig

SERVICE = {"path": "{time}.mcap", "max_total_mb": 1000, "drop_oldest": True}


@pytest.fixture
def disk(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    mount = ["mount", "-t", "tmpfs", "-o", "size=40000000", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        missing("needs the right to mount a file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk, leaving_mb):
    size_bytes = shutil.disk_usage(disk).free - round(leaving_mb * 1e6)
    with (disk / "other").open("ab", buffering=0) as other, contextlib.suppress(OSError):
        other.write(bytes(max(size_bytes, 0)))


def earlier_runs(disk, count=10):
    files = [disk / f"20260101-000000.part{number:04d}.mcap" for number in range(1, count + 1)]
    for number, file in enumerate(files):
        file.write_bytes(bytes(2_000_000))
        os.utime(file, (number, number))
    return files


class Run:
    """Records 2 MB for each second of its own clock."""

    def __init__(self, disk, path="a.mcap", keep_free_mb=10, messages=None, **options):
        self.recorder = Recorder(NODE, path=str(disk / path), keep_free_mb=keep_free_mb, **options)
        self.path = disk / self.recorder.status()["path"]
        self.messages, self.now_ns = iter(messages or rig(10_000, (160, 120))), 0

    def go_on(self, seconds, per_second=60):
        for _ in range(round(seconds * per_second)):
            self.now_ns += 10**9 // per_second
            self.recorder.update(next(self.messages), self.now_ns)
            self.recorder.poll(self.now_ns)
        return self.recorder.fault


def headers(disk):
    """What another reader finds, which only opens files that were closed whole."""
    for file in sorted(set(disk.glob("*.mcap")) - set(disk.glob("20260101-*"))):
        with AnyReader([file]) as bag:
            for connection, _, data in bag.messages():
                if connection.topic == "/fusenode/header":
                    yield json.loads(bag.deserialize(data, connection.msgtype).data)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"split_s": 1}, SERVICE])
@pytest.mark.parametrize("how", ["below the margin", "in mid-write"])
def test_it_pauses_with_whole_files_and_resumes_after_a_marked_gap(
    disk, caplog, monkeypatch, options, how
):
    earlier = earlier_runs(disk, 4)
    run = Run(disk, **options)
    assert run.go_on(1.5) is None
    with monkeypatch.context() as patch:
        if how == "in mid-write":  # as if the other program always came just after the check
            usage = shutil.disk_usage(disk)
            fill(disk, 0.1)
            patch.setattr(shutil, "disk_usage", lambda _: usage)
        else:
            fill(disk, 0)
        steps = next(step for step in range(1, 60) if run.go_on(1 / 60))
    assert run.go_on(3 - steps / 60) == "disk full"
    assert len(list(headers(disk))) > 70
    (disk / "other").unlink()
    assert run.go_on(2.5) is None
    run.recorder.finish()
    assert all(file.exists() for file in earlier)
    assert (caplog.text.count("recording pauses"), caplog.text.count("recording resumes")) == (1, 1)
    assert ("No space left" in caplog.text) == (how == "in mid-write")
    stored = list(headers(disk))
    assert sum(header["missed"] for header in stored) == 420 - len(stored)
    assert 150 < run.recorder.status()["lost"] == 420 - len(stored) < 260
    frames = read(run.path, "ir/image")
    originals = content(each for each in rig(140, (160, 120)) if each.topic == "ir/image")
    assert content(frames) == [originals[frame.seq] for frame in frames]


def test_video_resumes_between_key_frames(disk):
    packets, decoder = list(h264_packets(100, key_every=30)), PacketDecoder()
    live = [decoder.picture(packet) for packet in packets]
    run = Run(disk, messages=packets)
    run.go_on(1, 20)
    fill(disk, 5)
    assert run.go_on(2.5, 20) == "disk full"
    (disk / "other").unlink()
    run.go_on(1.5, 20)
    run.recorder.finish()
    assert content(read(run.path)) == content(live[:20] + live[60:])
    assert [(h["seq"], h["missed"]) for h in headers(disk) if h["missed"]] == [(60, 40)]


@pytest.mark.slow
def test_new_recordings_replace_the_oldest_without_a_pause(disk, caplog):
    earlier = earlier_runs(disk)
    run = Run(disk, **SERVICE)
    assert run.go_on(30) is None
    run.recorder.finish()
    assert run.recorder.status()["lost"] == 0
    assert 10e6 <= shutil.disk_usage(disk).free < 15e6
    assert re.findall(r"deleted (\S+)", caplog.text)[:10] == [*map(str, earlier)]


def test_a_brief_shortage_deletes_nothing_even_if_that_would_end_it(disk):
    earlier = earlier_runs(disk)
    run = Run(disk, **SERVICE, keep_free_mb=18)
    for leaving_mb in (12, 0):
        fill(disk, leaving_mb)
        assert run.go_on(3) == "disk full"
    assert all(file.exists() for file in earlier)


def test_a_lasting_shortage_deletes_as_much_as_ends_it(disk):
    earlier = earlier_runs(disk)
    run = Run(disk, **SERVICE)
    fill(disk, 5)
    assert run.go_on(1) == "disk full"
    run.now_ns += PATIENCE_NS
    assert run.go_on(0.2) is None
    assert [file.exists() for file in earlier] == [False] * 4 + [True] * 6


@pytest.mark.parametrize(("pause_ns", "kept_mb"), [(0, 15), (PATIENCE_NS, 9)])
def test_a_program_that_fills_the_disk_bit_by_bit_does_not_get_it_all(disk, pause_ns, kept_mb):
    earlier_runs(disk)
    run = Run(disk, **SERVICE)
    while free_bytes := shutil.disk_usage(disk).free:
        fill(disk, max(free_bytes / 1e6 - 0.5, 0))
        run.now_ns += pause_ns
        run.go_on(1 / 60)
    assert run.recorder.fault == "disk full"
    assert sum(file.stat().st_size for file in disk.glob("*.mcap")) > kept_mb * 1e6


def test_it_leaves_the_margin_and_a_run_that_ends_in_the_pause_has_failed(disk):
    run = Run(disk, keep_free_mb=35)
    assert run.go_on(6) == "disk full"
    with pytest.raises(NoRoom, match="leave 35 MB free"):
        run.recorder.finish()
    assert shutil.disk_usage(disk).free >= 35e6
    assert [file.name for file in disk.iterdir()] == ["a.mcap"]
    assert len(list(headers(disk))) > 120


def test_between_clips_health_follows_the_disk(disk):
    run = Run(disk, around=["door/event"])
    fill(disk, 0)
    assert run.go_on(1) == "disk full"
    (disk / "other").unlink()
    assert run.go_on(1.5) is None


def test_it_goes_on_in_a_new_file_if_the_open_one_is_deleted(tmp_path):
    run = Run(tmp_path)
    run.go_on(1)
    run.path.unlink()
    run.go_on(2)
    run.recorder.finish()
    assert [frame.seq for frame in read(run.path, "ir/image")][-30:] == list(range(30, 60))
