"""Recordings whose writer was killed."""

import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
import zstandard
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from fusenode import Clock, InputError
from fusenode.capture.files.bag import BagPictures
from fusenode.capture.files.media import AudioFile, VideoFile
from fusewire.bags.bag import Bag
from fusewire.ros import types
from tests.capture.bags import write_bag
from tests.capture.files.videos import ffmpeg

VIDEO = "-f", "lavfi", "-i", "testsrc=s=64x48:r=25:d=4", "-g", 10
ENTRIES = [("/a", types.IMAGE, bytes([0, 1, 0, 0, n]), n + 1) for n in range(6)]


@pytest.mark.parametrize("stated", [0, 1000, 16_000, 10**6, 0x7FFFFFFF, 0xFFFFFFFF])
@pytest.mark.parametrize("signal", ["sine=r=8000", "anullsrc=r=8000:cl=mono"])
@pytest.mark.slow
def test_a_wav_plays_whole_whatever_length_it_states(tmp_path, stated, signal):
    path = ffmpeg("-f", "lavfi", "-i", signal, "-t", 1, tmp_path / "a.wav")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, stated)
    path.write_bytes(data + b"LIST\4\0\0\0INFO" * (stated == 16_000))
    sound = AudioFile("a", str(path))
    assert sum(len(block.data) for block in sound.read(Clock())) == 8000
    assert sound.duration_ns == 10**9


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", ("-live", 1, "-cluster_time_limit", 400)),
        ("a.mp4", ("-movflags", "frag_keyframe+empty_moov")),
        ("a.avi", ("-seekable", 0)),
        ("a.ts", ()),
    ],
)
@pytest.mark.slow
def test_a_video_without_its_index_plays_up_to_where_it_ends(tmp_path, name, options):
    path = ffmpeg(*VIDEO, *options, tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    video = VideoFile("a", str(path))
    images = list(video.read(Clock()))
    assert 45 < len(images) < 80
    assert video.duration_ns == pytest.approx(images[-1].stamp_ns, abs=5e8)
    assert video.count == pytest.approx(len(images), abs=10)


@pytest.mark.slow
def test_an_mp4_without_its_index_says_so(tmp_path):
    data = (path := ffmpeg(*VIDEO, tmp_path / "a.mp4")).read_bytes()
    start = data.index(b"mdat")
    for damaged in (data[:-3000], data[: start - 4] + bytes(4) + data[start:-3000]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"no index \(moov\).*never finished"):
            VideoFile("a", str(path))


def write_active_bag(path, count, compression=None):
    """Writes chunks of four frames, whose pixels are their numbers, and no index."""
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(path)
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    writer.open()
    link = writer.add_connection("/a", types.IMAGE, typestore=store)
    for n in range(count):
        stamp = store.types["builtin_interfaces/msg/Time"](100 + n, 0)
        header = store.types["std_msgs/msg/Header"](n, stamp, "")
        image = store.types[types.IMAGE](header, 4, 6, "mono8", 0, 6, np.full(24, n, np.uint8))
        writer.write(link, (100 + n) * 10**9, store.serialize_ros1(image, types.IMAGE))
        if n % 4 == 3:
            writer.write_chunk(writer.chunks[-1])
    writer.bio.close()
    return writer.chunks[-1].data.getvalue()


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_an_active_ros1_bag_plays_its_whole_messages(tmp_path, compression):
    last_records = write_active_bag(path := tmp_path / "a.bag.active", 11, compression)
    # rosbag states a length of zero when it starts a chunk, and corrects that at the chunk's end.
    fields = b"op=\5", b"compression=" + (compression or "none").lower().encode(), b"size=\0\0\0\0"
    header = b"".join(struct.pack("<I", len(field)) + field for field in fields)
    last_chunk = struct.pack("<I", len(header)) + header + bytes(4)
    last_chunk += b"BZh9 and so on" if compression else last_records[:-5]
    path.write_bytes(path.read_bytes() + last_chunk)
    for source in (f"{path}#/a", f"{tmp_path}#/a"):
        numbers = [image.data[0, 0] for image in BagPictures("a", source).read(Clock())]
        assert numbers == list(range(8 if compression else 10))


def test_an_active_bag_cut_anywhere_gives_a_start_of_its_messages(tmp_path):
    write_active_bag(path := tmp_path / "a.bag.active", 8)
    data, whole, counts = path.read_bytes(), list(Bag(path).read(["/a"], None)), []
    for end in range(len(data) - 600, len(data), 7):
        (cut := tmp_path / f"{end}.bag").write_bytes(data[:end])
        entries = list(Bag(cut).read(["/a"]))
        assert entries == whole[: len(entries)]
        counts.append(len(entries))
    assert counts == sorted(counts)
    assert counts[0] < counts[-1] == 8


@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_a_compressed_ros2_bag_needs_no_metadata(tmp_path, compression):
    path = write_bag(tmp_path / "a", ENTRIES[:3], "SQLITE3", compression)
    (path / "metadata.yaml").unlink()
    # The recorder was killed while it compressed its last file.
    last = shutil.move(write_bag(tmp_path / "b", ENTRIES[3:], "SQLITE3") / "b.db3", path)
    (path / "b.db3.zstd").write_bytes(zstandard.compress(last.encode())[:9])
    assert [entry.data[-1] for entry in Bag(path).read(["/a"])] == list(range(6))


def test_messages_that_are_still_in_sqlites_log_are_read(tmp_path):
    path = write_bag(tmp_path / "a", ENTRIES, "SQLITE3")
    (path / "metadata.yaml").unlink()
    with closing(sqlite3.connect(path / "a.db3", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.execute("INSERT INTO messages(topic_id, timestamp, data) VALUES (1, 9, x'06')")
        killed = shutil.copytree(path, tmp_path / "killed")
    assert [entry.data[-1] for entry in Bag(killed).read(["/a"])] == list(range(7))
