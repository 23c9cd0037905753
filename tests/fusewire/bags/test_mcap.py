"""Files from the mcap library's writer, whole and cut."""

import os

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType, Writer

from fusewire import WireError
from fusewire.bags.mcap import describe, read_messages

RANDOM = np.random.default_rng(0)
MESSAGES = [("/big" if n % 3 else "/small", 100 + n) for n in range(60)]
DATA = {time_ns: RANDOM.bytes(5000 if topic == "/big" else 20) for topic, time_ns in MESSAGES}
COMPRESSIONS = pytest.mark.parametrize("compression", list(CompressionType))


def write(path, compression=CompressionType.NONE, **options):
    with path.open("wb") as stream:
        writer = Writer(stream, chunk_size=12_000, compression=compression, **options)
        writer.start("ros2")
        writer.add_metadata("launch", {"version": "1", "text": "é"})
        writer.add_attachment(0, 0, "rig.json", "application/json", b"{}")
        schema = writer.register_schema("std_msgs/String", "ros2msg", b"string data")
        channels = {
            name: writer.register_channel(name, "cdr", schema) for name in ("/big", "/small")
        }
        for topic, time_ns in MESSAGES:
            writer.add_message(channels[topic], time_ns, DATA[time_ns], time_ns)
        writer.finish()
    return path


def chunk_indexes(path):
    with path.open("rb") as stream:
        return make_reader(stream).get_summary().chunk_indexes


def read(path, *arguments):
    entries = list(read_messages(path, *arguments))
    assert all(entry.data == DATA[entry.log_time_ns] for entry in entries)
    return [(entry.topic, entry.log_time_ns) for entry in entries]


@COMPRESSIONS
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_chunking": False},
        {"index_types": IndexType.NONE},
        {"index_types": IndexType.CHUNK},
        {"use_statistics": False, "repeat_channels": False, "enable_crcs": False},
    ],
)
def test_a_closed_file_reads_the_same_whatever_its_summary_holds(tmp_path, compression, options):
    path = write(tmp_path / "a.mcap", compression, **options)
    assert read(path) == MESSAGES
    assert read(path, ["/small"], 130) == [m for m in MESSAGES if m[0] == "/small" and m[1] >= 130]
    found = describe(path)
    assert (found.profile, found.closed, found.first_ns, found.last_ns) == ("ros2", True, 100, 159)
    assert found.topics["/big"] == ("std_msgs/msg/String", "cdr", 40)
    assert found.metadata == {"launch": {"version": "1", "text": "é"}}
    assert found.attachments == {"rig.json": b"{}"}


@pytest.mark.slow
@COMPRESSIONS
@pytest.mark.parametrize(
    "tail", [b"", bytes(30_000), RANDOM.bytes(30_000)], ids=["cut", "0", "junk"]
)
def test_a_cut_file_gives_every_whole_chunk(tmp_path, compression, tail):
    whole, cut = write(tmp_path / "a.mcap", compression), tmp_path / "cut.mcap"
    content, chunks = whole.read_bytes(), chunk_indexes(whole)
    for size in np.random.default_rng(1).integers(8, len(content), 100):
        cut.write_bytes(damaged := content[:size] + tail)
        ends = ((c.chunk_start_offset + c.chunk_length, c.message_end_time) for c in chunks)
        last_ns = max((ns for end, ns in ends if damaged[:end] == content[:end]), default=None)
        assert read(cut) == [message for message in MESSAGES if message[1] <= (last_ns or 0)]
        found = describe(cut)
        assert (found.closed, found.last_ns) == (False, last_ns)
        assert last_ns is None or found.attachments == {"rig.json": b"{}"}


@pytest.mark.parametrize("cut_bytes", [0, 40])
def test_chunks_of_only_other_topics_are_not_read(tmp_path, monkeypatch, cut_bytes):
    path, sizes, pread = write(tmp_path / "a.mcap"), [], os.pread
    os.truncate(path, path.stat().st_size - cut_bytes)
    monkeypatch.setattr(os, "pread", lambda *place: sizes.append(place[1]) or pread(*place))
    assert read(path, ["/absent"]) == []
    assert sum(sizes) < path.stat().st_size / 20
    assert len(read(path, ["/small"])) == 20


def test_damage_inside_a_closed_file_is_reported(tmp_path, caplog):
    path = write(tmp_path / "a.mcap", CompressionType.ZSTD)
    content = bytearray(path.read_bytes())
    content[chunk_indexes(path)[3].chunk_start_offset + 3000] ^= 1
    path.write_bytes(content)
    read(path)
    assert "a.mcap: skipped a damaged chunk" in caplog.text


def test_other_files_are_refused_with_the_cause(tmp_path):
    (tmp_path / "text.mcap").write_text("hello")
    for name, cause in (("text.mcap", "not an MCAP"), ("none", "No such file"), ("", "directory")):
        with pytest.raises(WireError, match=cause):
            describe(tmp_path / name)
