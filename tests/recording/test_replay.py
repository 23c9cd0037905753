from itertools import islice, pairwise

import numpy as np
import pytest

from fusenode import Clock
from fusenode.recording.reader import own_recording
from fusenode.recording.replay import Replay, span_ns
from tests.recording.recordings import OUTPUTS, PERIOD_NS, START_NS, record, rig


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return record(tmp_path_factory.mktemp("recorded") / "rig.mcap", rig(60))


def replay_of(path, paused):
    span = span_ns(own_recording(path), 0, None)
    replay = Replay(str(path), {}, list(OUTPUTS), 0, span, paused)
    return replay, replay.read(Clock(1))


def number(frame, replay):
    return (frame.stamp_ns - replay.status()["shift_ns"] - START_NS) // PERIOD_NS


def frames_until_still(replay, messages):
    """The numbers of the camera frames that come before the clock stands still."""
    numbers = []
    for before, message in pairwise(messages):
        if message.topic == "camera/image":
            numbers.append(number(message, replay))
        if before.topic == message.topic == "node/clock" and before.stamp_ns == message.stamp_ns:
            return numbers
    pytest.fail("the replay ended")


def test_stamps_keep_rising_through_any_seeks_and_the_sound_marks_each_gap(path):
    replay, messages = replay_of(path, paused=False)
    inputs = (message for message in messages if message.topic in OUTPUTS)
    played = []
    for target in np.random.default_rng(0).integers(0, 55, 20):
        replay.control(f"seek {target / 20}")
        taken = list(islice(inputs, 9))
        frames = [number(each, replay) for each in taken if each.topic == "camera/image"]
        gaps = [each.meta.get("gap", False) for each in taken if each.topic == "mic/audio"]
        assert frames[:3] == [target, target + 1, target + 2]
        assert gaps[:2] == [True, False]
        played += taken
    for topic in OUTPUTS:
        assert np.diff([each.stamp_ns for each in played if each.topic == topic]).min() > 0


def test_a_paused_seek_shows_its_frame_and_stays_paused(path):
    replay, messages = replay_of(path, paused=True)
    for command, last in ("seek 2", 40), ("step", 41), ("seek 1", 20), ("seek -5", 0):
        replay.control(command)
        assert frames_until_still(replay, messages)[-1] == last
        assert replay.status()["paused"]


def test_it_stays_at_the_end_only_when_asked_and_then_plays_again(path):
    assert sum(each.topic == "camera/image" for each in replay_of(path, paused=False)[1]) == 60
    replay, messages = replay_of(path, paused=False)
    replay.control("stay")
    for _ in range(2):
        frames = (each for each in messages if each.topic == "camera/image")
        assert [number(frame, replay) for frame in islice(frames, 60)] == list(range(60))
        assert next(each for each in messages if each.topic == "node/clock" and each.data["paused"])
        replay.control("play")
