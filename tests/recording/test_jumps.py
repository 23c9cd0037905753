import av
import numpy as np
import pytest

from fusenode.recording.reader import own_recording
from fusenode.recording.replay import excerpt, span_ns
from fusewire import Health
from testbed.harness import fusenode
from tests.recording.recordings import PERIOD_NS, START_NS, record, rig

HOUR_NS = 3600 * 10**9
SENSORS = ["camera/image", "ir/image", "mic/audio"]
ERRORS = {
    "one frame ahead": lambda n: HOUR_NS * (n == 35),
    "the first frame ahead": lambda n: HOUR_NS * (n == 0),
    "the last frame ahead": lambda n: HOUR_NS * (n == 99),
    "one frame behind": lambda n: -HOUR_NS * (n == 35),
    "set forward": lambda n: HOUR_NS * (n >= 35),
    "set back": lambda n: -HOUR_NS * (n >= 35),
    "stuck": lambda n: -PERIOD_NS * max(n - 35, 0),
}


def with_errors(error_ns, wrong, health_error_ns=lambda n: 0):
    for message in rig(100):
        number = message.seq
        if message.topic == "ir/image" and number % 10 == 0:
            stamp_ns = message.stamp_ns + health_error_ns(number)
            yield Health("node/health", {"parts": {}}, stamp_ns, seq=number // 10)
        message.stamp_ns += error_ns(number) if message.topic in wrong else 0
        yield message


def played(path, topic, start_s=0):
    recording = own_recording(path)
    messages = excerpt(recording, SENSORS, span_ns(recording, start_s, None))
    return np.array([m.stamp_ns - START_NS for m in messages if m.topic == topic]), recording


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [["camera/image"], ["ir/image"], SENSORS])
@pytest.mark.parametrize("name", ERRORS)
def test_every_frame_is_played_near_its_true_time(tmp_path, name, wrong, caplog):
    if name == "the last frame ahead" and wrong == SENSORS:
        wrong = SENSORS[:2]  # with nothing after it, a leap of all topics is a silence
    path = record(tmp_path / "a.mcap", with_errors(ERRORS[name], wrong))
    for topic in SENSORS:
        stamps, recording = played(path, topic)
        assert np.abs(stamps - np.arange(100) * PERIOD_NS).max() < PERIOD_NS
    assert recording.end_ns - recording.start_ns == pytest.approx(99 * PERIOD_NS, abs=PERIOD_NS)
    assert recording.clock_jumps == len(wrong)
    assert "clock jump" in caplog.text
    assert len(played(path, "camera/image", start_s=3.97)[0]) == 20


@pytest.mark.parametrize("error_ns", [HOUR_NS, -START_NS])
def test_a_sensor_on_another_clock_is_put_on_that_of_the_rest(tmp_path, error_ns):
    path = record(tmp_path / "a.mcap", with_errors(lambda n: error_ns, ["ir/image"]))
    assert list(played(path, "ir/image")[0]) == [n * PERIOD_NS for n in range(100)]


def test_a_true_silence_stays(tmp_path):
    silence = ERRORS["set forward"]
    path = record(tmp_path / "a.mcap", with_errors(silence, SENSORS, silence))
    stamps, recording = played(path, "camera/image")
    assert list(stamps) == [n * PERIOD_NS + silence(n) for n in range(100)]
    assert recording.clock_jumps == 0


@pytest.mark.slow
def test_process_writes_a_video_of_the_true_length(tmp_path):
    path = record(tmp_path / "a.mcap", with_errors(ERRORS["one frame ahead"], ["camera/image"]))
    result = fusenode("process", path, "-o", tmp_path / "out")
    assert "camera/image: its clock jumped by +3600.0 s" in result.stderr
    with av.open(next((tmp_path / "out").rglob("*.mp4"))) as video:
        assert (video.streams.video[0].frames, round(video.duration / 1e6)) == (100, 5)
