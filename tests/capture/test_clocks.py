import re
from pathlib import Path

import numpy as np
import pytest

import fusenode
from fusenode import Clock
from fusenode.runtime.loading import make_part
from fusenode.runtime.planning.launch_file import read_launch
from fusenode.runtime.planning.plan import plan
from testbed.harness import numbered_frames, write_images, write_video
from tests.recording.recordings import record, rig


class StillClock(Clock):
    def now_ns(self):
        return self.start_ns


@pytest.mark.parametrize(
    ("table", "origin"),
    [
        *(("camera", {"source": name}) for name in ("sim", "a.mkv", "images")),
        *(("mic", {"source": name}) for name in ("sim", "a.mkv", "a.mcap#mic/audio")),
        ("ir", {"source": "a.mcap#ir/image"}),
        ("ir", {"command": "head -c 96 /dev/zero", "size": "8x6", "format": "gray"}),
    ],
)
def test_a_latency_makes_the_stamps_earlier(tmp_path, monkeypatch, table, origin):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mkv", numbered_frames(3), sound=np.ones((800, 1), np.int16))
    write_images(tmp_path / "images", {"0.png": numbered_frames(1)[0]})
    record(tmp_path / "a.mcap", rig(2))

    def first_stamp_ns(**options):
        spec = plan(read_launch(None, {table: origin | options}), tmp_path).specs[-1]
        return next(iter(make_part(spec).read(StillClock(10**18)))).stamp_ns

    assert first_stamp_ns() - first_stamp_ns(latency_ms=12.5) == 12_500_000


def test_no_adapter_or_output_reads_the_wall_clock():
    package = Path(fusenode.__file__).parent
    files = [file for name in ("capture", "media") for file in (package / name).rglob("*.py")]
    wall_clock = re.compile(r"\btime\.time|\.(now|utcnow|today)\(|from time import|use_wallclock")
    assert files
    assert [file.name for file in files if wall_clock.search(file.read_text())] == []
