import json

import pytest

from fusenode.capture.scene import Scene
from fusewire import Image, topics
from testbed.harness import fusenode
from tests.recording.recordings import START_NS, record, rig

pytestmark = pytest.mark.slow


def test_the_demos_first_deer_raises_an_alarm(tmp_path):
    """It is processed offline, since a busy machine would skip the frames with the deer."""
    camera, ir = Scene((640, 480)), Scene((320, 240))
    messages = [each for each in rig(1) if each.topic == topics.MIC]
    for seq in range(8):
        stamp_ns, time_s = START_NS + seq * 200_000_000, 1 + seq / 5
        messages.append(Image(topics.IR, ir.ir(time_s), stamp_ns, seq=seq))
        messages.append(Image(topics.CAMERA, camera.visible(time_s), stamp_ns, seq=seq))
    recording = record(tmp_path / "drive.mcap", messages)
    result = fusenode("process", recording, "--launch", "demo", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    lines = map(json.loads, (tmp_path / "drive/hypotheses.jsonl").read_text().splitlines())
    alarms = [line for line in lines if line["topic"] == topics.ALARM and line["final"]]
    assert [alarm["text"] for alarm in alarms] == ["deer in road"]
