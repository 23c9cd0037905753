"""Clips are cut by stamp, however their messages arrive."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode.media.packets import PacketDecoder
from fusenode.recording import pre_roll
from fusenode.recording.clips import ClipCutter
from fusewire import Audio, Event, Image
from tests.recording.recordings import PERIOD_NS, START_NS, content, h264_packets, read, record, rig

SECOND_NS = 10**9
LENGTH_S = 60


def pictures(shape=(1, 1), rate_hz=1, topic="camera/image"):
    pixels = np.broadcast_to(np.uint8(0), shape)  # takes no memory
    stamps_ns = range(0, LENGTH_S * SECOND_NS, SECOND_NS // rate_hz)
    return [Image(topic, pixels, stamp_ns) for stamp_ns in stamps_ns]


def sound():
    samples = np.zeros((1, 1), np.int16)
    return [Audio("mic/audio", samples, s * SECOND_NS, 8000) for s in range(LENGTH_S)]


def events(seconds):
    return [Event("door/event", {}, s * SECOND_NS) for s in seconds]


def clips(streams, delays_s, pre_roll_s=5, post_roll_s=3):
    arrivals = [
        (message.stamp_ns + round(delay_s * SECOND_NS), message)
        for stream, delay_s in zip(streams, delays_s, strict=True)
        for message in stream
    ]
    cutter, written = ClipCutter(["door/event"], pre_roll_s, post_roll_s), []
    for now_ns, message in sorted(arrivals, key=lambda arrival: arrival[0]):
        written += [*cutter.poll(now_ns), *cutter.add(message, now_ns)]
    found = [[]]
    for message in [*written, *cutter.finish()]:
        if message:
            found[-1].append(message)
        else:
            found.append([])
    assert not found.pop()
    return found


def around(event, messages):
    return {m for m in messages if -5 <= (m.stamp_ns - event.stamp_ns) / SECOND_NS <= 3}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, LENGTH_S), st.integers(0, 100)), min_size=1, max_size=4),
    st.tuples(*[st.sampled_from([0, 1, 4, 8, 30, 500])] * 2),
)
def test_exactly_what_lies_around_the_events_is_kept(times_and_delays_s, delays_s):
    times_s, event_delays_s = zip(*times_and_delays_s, strict=True)
    sensors, triggers = [pictures(), sound()], events(times_s)
    found = clips([*sensors, *([event] for event in triggers)], [*delays_s, *event_delays_s])
    wanted = [around(event, [event, *sensors[0], *sensors[1]]) for event in triggers]
    assert {message for clip in found for message in clip} == set().union(*wanted)
    for clip in found:
        for topic in ("camera/image", "mic/audio"):
            assert np.all(np.diff([m.stamp_ns for m in clip if m.topic == topic]) > 0)
    if min(times_s) > 10 and max(delays_s) <= 8:
        assert all(any(each <= set(clip) for clip in found) for each in wanted)


def test_the_default_pre_roll_holds_1080p30_with_a_thermal_camera():
    streams = [pictures((1080, 1920, 3), 30), pictures((512, 1280), 30, "ir/image"), sound()]
    (event,) = events([20])
    (clip,) = clips([*streams, [event]], [0, 0, 0, 0.1])
    assert set(clip) == around(event, [event, *streams[0], *streams[1], *streams[2]])


def test_what_memory_cannot_hold_is_a_marked_gap(monkeypatch, caplog):
    monkeypatch.setattr(pre_roll, "MAX_BYTES", 3_500_000)
    (clip,) = clips([pictures((1000, 1000)), sound(), events([20])], [0, 0, 0])
    assert "a clip lacks its first camera/image" in caplog.text
    assert [(m.topic, m.stamp_ns // SECOND_NS) for m in clip if m.missed] == [("camera/image", 18)]
    assert sum(message.topic == "mic/audio" for message in clip) == 9


def test_each_clip_of_a_late_video_starts_at_a_key_frame(tmp_path):
    packets, decoder = list(h264_packets(100, key_every=25)), PacketDecoder()
    live = [decoder.picture(packet) for packet in packets]
    first, second = (Event("door/event", {}, START_NS + n * PERIOD_NS, seq=n) for n in (40, 90))
    options = {"around": ["door/event"], "pre_roll_s": 0.25, "post_roll_s": 0.25}
    record(tmp_path / "a.mcap", [first, *packets, second], **options)
    assert [content(read(file, "camera/image")) for file in sorted(tmp_path.iterdir())] == [
        content(live[25:46]),
        content(live[75:96]),
    ]


def test_the_clip_of_a_late_event_is_read_in_its_place(tmp_path):
    frames = [message for message in rig(200) if message.topic == "camera/image"]
    prompt, late = (Event("door/event", {}, START_NS + n * PERIOD_NS, seq=n) for n in (150, 40))
    options = {"around": ["door/event"], "pre_roll_s": 0.25, "post_roll_s": 0.25}
    record(tmp_path / "a.mcap", [*frames[:151], prompt, *frames[151:], late], **options)
    assert read(tmp_path / "a.part0001.mcap", "camera/image")[0].seq == 145
    assert content(read(tmp_path / "a.mcap", "camera/image")) == content(
        frames[35:46] + frames[145:156]
    )


def test_files_keep_their_order_where_the_clock_jumped_back(tmp_path):
    frames = [message for message in rig(60) if message.topic == "camera/image"]
    for frame in frames[30:]:
        frame.stamp_ns -= 3600 * SECOND_NS
    record(tmp_path / "a.mcap", frames, split_mb=0.05)
    assert len(list(tmp_path.iterdir())) > 2
    assert [frame.seq for frame in read(tmp_path / "a.mcap", "camera/image")] == list(range(60))
