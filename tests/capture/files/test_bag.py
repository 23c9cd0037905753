"""BAG#TOPIC, on public recordings and on bags that rosbags writes."""

import os
import shutil
import struct
from fractions import Fraction
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest
from rosbags import rosbag1

from fusenode.capture.files.bag import BagPictures, BagSound
from fusenode.capture.source_types import SourceType, source_type_of
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusewire import Audio, Image, Packet
from fusewire.ros import camera_info, cdr, types
from fusewire.ros.serial import serialize
from testbed.harness import Node, error_of, fusenode, take, texture, write_video
from testbed.needs import shared_data
from tests.capture.bags import write_bag
from tests.recording.recordings import record, rig

MS, S = 10**6, 10**9
NOW = 1_700_000_000 * S
TONE = (8000 * np.sin(2 * np.pi * 440 * np.arange(16_000) / 16_000)).astype(np.int16)[:, None]


def recording(name):
    return shared_data("recordings") / name


def frames(topic, stamps_ns, logs_ns=None):
    """Each frame's pixels are its number."""
    return [
        (*cdr.encode(Image(topic, np.full((4, 6), number, np.uint8), stamp_ns)), log_ns)
        for number, (stamp_ns, log_ns) in enumerate(
            zip(stamps_ns, logs_ns or stamps_ns, strict=True)
        )
    ]


def audio_data(pieces, period_ns):
    return [
        (
            "/mic/audio",
            types.AUDIO_DATA,
            serialize(types.AUDIO_DATA, {"data": piece}),
            NOW + n * period_ns,
        )
        for n, piece in enumerate(pieces)
    ]


def pictures(source):
    return list(BagPictures("camera/image", str(source)).read(Clock()))


def times_ms(source):
    played = BagPictures("camera/image", source)
    stamps_ns = [image.stamp_ns - NOW for image in played.read(Clock(start_ns=NOW))]
    assert stamps_ns[-1] < played.duration_ns <= stamps_ns[-1] + 200 * MS
    return [stamp_ns / MS for stamp_ns in stamps_ns]


def samples(source, **options):
    blocks = list(BagSound("mic/audio", source, **options).read(Clock()))
    return np.vstack([block.data for block in blocks]), blocks[0].rate_hz


def peak_hz(sound, rate_hz):
    return np.argmax(np.abs(np.fft.rfft(sound[:, 0] - sound.mean()))) * rate_hz / len(sound)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "count", "shape"),
    [
        ("ros1/tiny.bag#/dvs/image_raw", 4, (260, 346)),
        ("ros1/tiny.mcap#dvs1/Image_Raw", 3, (260, 346)),
        ("ros1/tiny_svo.bag#/camera/image_raw", 10, (480, 752)),
        ("ros1/aruco_images.bag#/raspicam_node/image/compressed", 1, (960, 1280, 3)),
        ("ros2/images.bag#/image", 3, (2, 2)),
        ("ros2/images.bag/images.bag_0.db3#/image", 3, (2, 2)),
    ],
)
def test_public_pictures_play(source, count, shape):
    assert source_type_of(str(recording(source))) is SourceType.BAG
    assert [image.data.shape for image in pictures(recording(source))] == [shape] * count


@pytest.mark.slow
def test_public_sound_plays_at_the_rate_that_its_size_shows(caplog):
    tone, rate_hz = samples(f"{recording('ros1/audio_300hz.bag')}#/audio")
    assert peak_hz(tone, rate_hz) == pytest.approx(300, abs=0.2)
    assert "states no rate, but its size fits 16000 Hz" in caplog.text
    applause = f"{recording('ros1/applause.bag')}#/audio"
    for options, channels, expected_hz in (
        ({}, 2, 44_100),
        ({"channels": [1]}, 1, 44_100),
        ({"rate_hz": 88_200}, 1, 88_200),
    ):
        sound, rate_hz = samples(applause, **options)
        assert (sound.shape[1], rate_hz) == (channels, expected_hz)
        assert len(sound) / rate_hz == pytest.approx(16.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("ros1/tiny.bag", "needs a topic.*choose from /dvs/image_raw, /dvs1/image_raw$"),
        ("ros1/tiny.mcap#/image", "has no topic /image.*choose from /dvs/image_raw, /dvs1"),
        ("ros1/tiny_svo.bag#/imu/data", "holds sensor_msgs/msg/Imu.*from /camera/image_raw$"),
        ("ros2/talker_mcap#/topic", "holds no pictures, only /rosout"),
        ("ros2/talker_sqlite3", "holds no pictures, only /rosout"),
        ("ros2/test_bag_mcap#/test/sensor_msgs/image", "declares 640x480 rgb8 but holds 30 bytes"),
        ("ros2/test_bag_sqlite3#/test/sensor_msgs/compressed_image", "10 bytes of 'jpeg' do not"),
        ("README.md#/image", "is not a bag"),
    ],
)
def test_what_cannot_play_says_why(source, words):
    with pytest.raises(InputError, match=words):
        BagPictures("camera/image", str(recording(source)))


@pytest.mark.slow
def test_fuse_pairs_two_topics_whose_clocks_are_43_s_apart(tmp_path):
    bag = recording("ros1/tiny.bag")
    result = fusenode("fuse", f"{bag}#/dvs/image_raw", f"{bag}#/dvs1/image_raw", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("43.1 s apart") == 1
    assert "no IR frame" not in result.stderr
    assert len(list(tmp_path.glob("*.png"))) == 4


@pytest.mark.slow
def test_a_node_plays_a_bag_from_a_launch_file(tmp_path):
    shutil.copy(recording("ros1/tiny_svo.bag"), tmp_path / "run #2.BAG")
    launch = 'wait_for = ["camera/image"]\n[camera]\nsource = "run #2.BAG#/camera/image_raw"'
    (tmp_path / "bag.toml").write_text(launch)
    with Node("run", tmp_path / "bag.toml") as node, node.subscribe("camera/image") as images:
        assert take(images, 1)[0].meta["frame_id"] == "camera"
        assert "10 camera/image" in node.finish()
    assert "choose from /camera/image_raw" in error_of("run", "--camera", tmp_path / "run #2.BAG")


@pytest.mark.slow
def test_the_nodes_own_recording_plays_whole_or_cut(tmp_path):
    counts = [np.full((48, 64), 1000 * n, np.uint16) for n in range(6)]
    video, path = write_video(tmp_path / "in.mkv", counts, sound=TONE[:1600]), tmp_path / "a.mcap"
    assert not fusenode("run", "--ir", video, "--mic", video, "--record", path).returncode
    for cut_bytes in (0, 100):
        os.truncate(path, path.stat().st_size - cut_bytes)
        played = BagPictures("ir/image", f"{path}#ir/image", kind="thermal").read(Clock())
        np.testing.assert_array_equal([image.data for image in played], counts)
        np.testing.assert_array_equal(samples(f"{path}#mic/audio")[0], TONE[:1600])


def test_the_nodes_own_recording_keeps_its_temperatures(tmp_path):
    messages = list(rig(3))
    del messages[3].meta["kelvin_per_count"]
    source = f"{record(tmp_path / 'a.mcap', messages)}#ir/image"
    played = BagPictures("ir/image", source, kind="thermal").read(Clock())
    assert [image.meta.get("kelvin_per_count") for image in played] == [0.01, None, 0.01]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("MCAP", None), ("SQLITE3", None), ("SQLITE3", "FILE"), ("MCAP", "MESSAGE")],
)
def test_every_kind_of_ros2_folder_plays(tmp_path, storage, compression):
    bag = write_bag(tmp_path / "bag", frames("a", [NOW, NOW + 40 * MS]), storage, compression)
    assert source_type_of(str(bag)) is SourceType.BAG
    assert times_ms(f"{bag}#/a") == [0, 40]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_split_files_play_in_order_without_their_metadata(tmp_path, storage):
    entries = frames("a", [NOW + n * 40 * MS for n in range(6)])
    (tmp_path / "all").mkdir()
    for part, name in enumerate(["bag_9", "bag_10"]):
        write_bag(tmp_path / name, entries[3 * part : 3 * part + 3], storage)
        shutil.move(next((tmp_path / name).glob("bag_*")), tmp_path / "all")
    assert [image.data[0, 0] for image in pictures(tmp_path / "all#a")] == list(range(6))


def test_an_empty_ros1_bag_that_was_never_closed_says_so(tmp_path):
    writer = rosbag1.Writer(tmp_path / "open.bag")
    writer.open()
    writer.bio.close()
    with pytest.raises(InputError, match="never closed, and holds no whole message"):
        pictures(tmp_path / "open.bag#/a")


STEADY = [0, 40 * MS, 80 * MS, 120 * MS]


def after(start_ns, times_ns=STEADY):
    return [start_ns + time_ns for time_ns in times_ns]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        pytest.param(
            (after(NOW), after(NOW + 300 * MS)),
            (after(NOW + 7 * MS), after(NOW + 20 * MS)),
            id="one clock, other delays",
        ),
        pytest.param(
            (after(5 * S), after(NOW + 300 * MS)),
            (after(5 * S + 7 * MS), after(NOW + 20 * MS)),
            id="one clock, not the recorder's",
        ),
        pytest.param(
            (after(NOW), [NOW + 99 * S + n for n in range(4)]),
            (after(NOW + 7 * MS), [NOW + 500 * S + n for n in range(4)]),
            id="converted topic by topic",
        ),
        pytest.param(
            (after(5 * S), after(NOW)), (after(48 * S), after(NOW + 7 * MS)), id="two clocks"
        ),
        pytest.param(([0] * 4, after(NOW)), ([9 * S] * 4, after(NOW + 7 * MS)), id="no stamps"),
        pytest.param(
            ([*after(NOW)[:2], *after(NOW - 60 * S)[2:]], after(NOW)),
            ([*after(NOW + 7 * MS)[:2], *after(NOW + 3600 * S)[2:]], after(NOW + 7 * MS)),
            id="clocks that are set",
        ),
    ],
)
def test_topics_stay_in_step(tmp_path, a, b):
    bag = write_bag(tmp_path / "bag", frames("a", *a) + frames("b", *b))
    assert times_ms(f"{bag}#/a") == [0, 40, 80, 120]
    assert times_ms(f"{bag}#/b") == [7, 47, 87, 127]


def test_bad_messages_among_good_ones_are_skipped_aloud(tmp_path, caplog):
    entries = frames("a", after(NOW))
    for index in (0, 2):
        topic, typename, data, log_ns = entries[index]
        entries[index] = topic, typename, data.replace(b"mono8", b"mono9"), log_ns
    bag = write_bag(tmp_path / "bag", entries)
    assert [image.data[0, 0] for image in pictures(f"{bag}#/a")] == [1, 3]
    assert "skipped bad message number 2" in caplog.text


@pytest.mark.parametrize(("codec", "format"), [("libx264", "h264"), ("libx265", "h265")])
def test_video_plays_from_its_first_key_frame(tmp_path, codec, format):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 160, 120, "yuv420p"
    encoder.time_base, encoder.gop_size = Fraction(1, 25), 4
    encoder.options = {"tune": "zerolatency", "x265-params": "log-level=none"}
    scenes = [np.dstack([np.roll(texture(0), 3 * n, axis=1)] * 3) for n in range(10)]
    entries = []
    for n, scene in enumerate(scenes):
        frame = av.VideoFrame.from_ndarray(scene, "bgr24")
        frame.pts = n
        (coded,) = encoder.encode(frame)
        packet = Packet(
            "packets/camera/image", np.frombuffer(coded, "u1"), NOW + n * 40 * MS, format
        )
        entries.append((*cdr.encode(packet), packet.stamp_ns))
    played = pictures(f"{write_bag(tmp_path / 'bag', entries[1:])}#/camera/image")
    assert [image.stamp_ns for image in played] == [n * 40 * MS for n in range(3, 9)]
    assert all(cv2.PSNR(a.data, b) > 30 for a, b in zip(played, scenes[4:], strict=True))


def test_recorded_float_sound_keeps_its_samples_and_its_gap(tmp_path):
    sound = (TONE[:480] / 30_001).astype(np.float32)
    blocks = [
        Audio("mic/audio", piece, NOW + time_ms * MS, 16_000)
        for piece, time_ms in zip(np.split(sound, 3), (0, 10, 90), strict=True)
    ]
    bag = write_bag(tmp_path / "bag", [(*cdr.encode(block), block.stamp_ns) for block in blocks])
    played = list(BagSound("mic/audio", f"{bag}#/mic/audio").read(Clock()))
    np.testing.assert_array_equal(np.vstack([block.data for block in played]), sound)
    assert [(b.stamp_ns // MS, b.meta) for b in played] == [(0, {}), (10, {}), (90, {"gap": True})]


def test_an_odd_rate_needs_stating_by_the_user_or_by_audio_info(tmp_path):
    entries = audio_data([piece.tobytes() for piece in np.split(TONE, 100)], 160 * S // 13_000)
    bare = f"{write_bag(tmp_path / 'bare', entries)}#/mic/audio"
    with pytest.raises(InputError, match=r"states no rate.*rate_hz"):
        samples(bare)
    info = {"channels": 1, "sample_rate": 13_000, "sample_format": "S16LE", "bitrate": 0}
    data = serialize(types.AUDIO_INFO, info | {"coding_format": "wave"})
    told = write_bag(
        tmp_path / "told", [("/mic/audio_info", types.AUDIO_INFO, data, NOW), *entries]
    )
    for sound, rate_hz in (samples(bare, rate_hz=13_000), samples(f"{told}#/mic/audio")):
        assert (sound.tolist(), rate_hz) == (TONE.tolist(), 13_000)


def test_mp3_is_recognised_and_decoded(tmp_path):
    encoder = av.CodecContext.create("libmp3lame", "w")
    encoder.sample_rate, encoder.layout, encoder.format = 16_000, "mono", "s16p"
    frame = av.AudioFrame.from_ndarray(TONE.T.copy(), "s16p", "mono")
    frame.sample_rate = 16_000
    coded = [bytes(packet) for packet in (*encoder.encode(frame), *encoder.encode(None))]
    source = f"{write_bag(tmp_path / 'bag', audio_data(coded, 36 * MS))}#/mic/audio"
    assert peak_hz(*samples(source)) == pytest.approx(440, abs=2)
    blocks = BagSound("mic/audio", source).read(Clock())
    assert {b.stamp_ns - a.stamp_ns for a, b in pairwise(blocks)} == {36 * MS}


def test_depth_gets_its_intrinsics_from_the_camera_info_beside_it(tmp_path):
    metres = np.full((4, 6), 1.5, np.float32)
    image = Image("range/image", metres, NOW)
    info = camera_info.resized(camera_info.UNCALIBRATED, 6, 4) | {"header": cdr.header(image)}
    info["k"] = [500.0, 0, 3, 0, 510, 2, 0, 0, 1]
    entries = [
        (*cdr.encode(image), NOW),
        ("/range/camera_info", types.CAMERA_INFO, serialize(types.CAMERA_INFO, info), NOW),
    ]
    source = f"{write_bag(tmp_path / 'bag', entries)}#/range/image"
    (played,) = BagPictures("a/image", source, kind="depth").read(Clock())
    np.testing.assert_array_equal(played.data, metres, strict=True)
    assert played.meta["intrinsics"] == [500, 510, 3, 2]


def test_compressed_floating_point_depth_arrives_in_metres_with_its_intrinsics(tmp_path):
    png = cv2.imencode(".png", np.full((4, 6), 200, np.uint16))[1].tobytes()
    image = Image("range/image", np.ones((4, 6), np.float32), NOW)
    info = camera_info.resized(camera_info.UNCALIBRATED, 6, 4) | {"header": cdr.header(image)}
    info["k"] = [500.0, 0, 3, 0, 510, 2, 0, 0, 1]
    data = struct.pack("<iff", 0, 100, 0) + png
    fields = {"header": cdr.header(image), "format": "32FC1; compressedDepth png", "data": data}
    topic, typename = "/range/image/compressedDepth", types.COMPRESSED_IMAGE
    entries = [
        (topic, typename, serialize(typename, fields), NOW),
        ("/range/camera_info", types.CAMERA_INFO, serialize(types.CAMERA_INFO, info), NOW),
    ]
    source = f"{write_bag(tmp_path / 'bag', entries)}#{topic}"
    (played,) = BagPictures("a/image", source, kind="depth").read(Clock())
    assert (played.data[0, 0], played.meta["intrinsics"]) == (0.5, [500, 510, 3, 2])


def test_a_stated_scale_turns_a_bags_counts_into_temperatures(tmp_path):
    entry = *cdr.encode(Image("a", np.full((4, 6), 500, np.uint16), NOW)), NOW
    source, radiometry = (
        f"{write_bag(tmp_path / 'bag', [entry])}#/a",
        {"scale": 0.1, "unit": "celsius"},
    )
    (played,) = BagPictures("a/image", source, kind="thermal", radiometry=radiometry).read(Clock())
    assert played.celsius()[0, 0] == pytest.approx(50, abs=0.06)


def test_twelve_bit_colour_fills_the_scale_and_a_darker_frame_stays_darker(tmp_path):
    entries = []
    for number, value in enumerate((4000, 400)):
        header = cdr.header(Image("a", np.ones((1, 1), np.uint8), NOW + number * S))
        fields = {"header": header, "height": 4, "width": 6, "step": 12, "is_bigendian": 0}
        fields |= {"encoding": "bayer_rggb16", "data": np.full(24, value, "<u2").tobytes()}
        entries.append(("/a", types.IMAGE, serialize(types.IMAGE, fields), NOW + number * S))
    played = pictures(f"{write_bag(tmp_path / 'bag', entries)}#/a")
    assert [image.data[1, 1].tolist() for image in played] == [[250] * 3, [25] * 3]
