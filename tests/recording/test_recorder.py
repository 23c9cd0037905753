import io
import os
import re
import shutil
import struct
import time
import tracemalloc
import zlib
from itertools import islice
from pathlib import Path

import mcap.reader
import mcap.records
import mcap.stream_reader
import mcap.writer
import numpy as np
import pytest
from mcap.writer import CompressionType
from rosbags.highlevel import AnyReader

from fusenode import InputError
from fusenode.media.packets import PacketDecoder
from fusenode.recording.mcap_file import McapFile
from fusenode.recording.space import NoRoom
from fusewire import Event, Hypothesis, WireError
from fusewire.bags.mcap import read_messages
from tests.recording.recordings import (
    PERIOD_NS,
    START_NS,
    content,
    h264_packets,
    read,
    record,
    rig,
)


def seqs(path, topic="camera/image"):
    return [message.seq for message in read(path, topic)]


def hypothesis(number, final=True, confidence=0.9):
    stamp_ns = START_NS + number * PERIOD_NS
    data = {"id": number, "revision": 0, "final": final, "start_ns": 0, "end_ns": stamp_ns}
    data |= {"confidence": confidence, "text": "grüß"}
    return Hypothesis("speech/hypothesis", data, stamp_ns, seq=number)


def mixed(*streams):
    return sorted((m for stream in streams for m in stream), key=lambda message: message.stamp_ns)


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_everything_comes_back_exactly(tmp_path, compression):
    path = record(tmp_path / "a.mcap", mixed(rig(30), [hypothesis(9)]), compression=compression)
    assert content(read(path, "camera/image", "ir/image", "mic/audio")) == content(rig(30))
    assert read(path, "speech/hypothesis")[0].data == hypothesis(9).data


@pytest.mark.parametrize("compression", ["none", "zstd", "jpeg"])
def test_rosbags_and_the_mcap_library_read_every_message(tmp_path, compression):
    packets = list(h264_packets(5, key_every=5))
    for packet in packets:
        packet.topic = "packets/other/image"
    sent = mixed(rig(5), packets, [hypothesis(2)])
    path = record(tmp_path / "a.mcap", sent, compression=compression)
    with path.open("rb") as file:
        reader = mcap.reader.make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        encodings = [(s.encoding, c.message_encoding) for s, c, _ in reader.iter_messages()]
    assert encodings == [("ros2msg", "cdr")] * 2 * len(sent)
    with AnyReader([path]) as bag:
        decoded = [(c.topic, bag.deserialize(data, c.msgtype)) for c, _, data in bag.messages()]
    ir = next(message for topic, message in decoded if topic == "/ir/image")
    assert (len(decoded), ir.encoding, ir.header.stamp.sec) == (
        2 * len(sent),
        "mono16",
        1_800_000_000,
    )
    assert ir.data.tobytes() == sent[0].data.tobytes()


def test_jpeg_shrinks_the_camera_and_leaves_counts_whole(tmp_path):
    path = record(tmp_path / "a.mcap", rig(3, (320, 240)), compression="jpeg")
    ir, camera, _ = rig(1, (320, 240))
    assert content(read(path, "ir/image")[:1]) == content([ir])
    assert 0 < np.abs(read(path, "camera/image")[0].data.astype(int) - camera.data).mean() < 4
    assert path.stat().st_size < 3 * (ir.data.nbytes + camera.data.nbytes / 4)


@pytest.mark.slow
def test_any_cut_keeps_every_complete_chunk(tmp_path):
    whole = record(tmp_path / "a.mcap", rig(60, (320, 240)))
    with whole.open("rb") as file:
        chunks = mcap.reader.make_reader(file).get_summary().chunk_indexes
    ends = [chunk.chunk_start_offset + chunk.chunk_length for chunk in chunks]
    expected = {}
    for count, end in enumerate(ends, start=1):  # what the reference reader finds in them
        with whole.open("rb") as file:
            records = mcap.stream_reader.StreamReader(file, emit_chunks=True).records
            found = [record for record in records if isinstance(record, mcap.records.Chunk)][:count]
        inner = [r for chunk in found for r in mcap.stream_reader.breakup_chunk(chunk)]
        expected[end] = sum(isinstance(r, mcap.records.Message) for r in inner) // 2
    cut = shutil.copy(whole, tmp_path / "cut.mcap")
    everything = set(map(repr, (item[:4] for item in content(read(whole)))))
    for size in sorted(np.random.default_rng(0).integers(0, whole.stat().st_size, 100))[::-1]:
        os.truncate(cut, size)
        if complete := [end for end in ends if end <= size]:
            messages = read(cut)
            assert len(messages) == expected[complete[-1]]
            assert {repr(item[:4]) for item in content(messages)} <= everything
        else:
            with pytest.raises((InputError, WireError)):
                read(cut)


@pytest.mark.parametrize("options", [{}, {"split_s": 1}])
@pytest.mark.parametrize("taken", ["a.mcap", "a.part0003.mcap"])
def test_an_existing_recording_is_replaced_only_on_request(tmp_path, taken, options):
    (tmp_path / taken).write_text("precious")
    with pytest.raises(InputError, match=rf"{taken} exists"):
        record(tmp_path / "a.mcap", rig(2), **options)
    assert (tmp_path / taken).read_text() == "precious"
    record(tmp_path / "a.mcap", [], overwrite=True, **options)
    assert (tmp_path / taken).read_text() == "precious"
    bystanders = [tmp_path / name for name in ("a.2026.mcap", "a.part0001.keep.mcap")]
    for file in bystanders:
        file.touch()
    assert seqs(record(tmp_path / "a.mcap", rig(2), overwrite=True, **options)) == [0, 1]
    assert all(file.exists() for file in bystanders)


@pytest.mark.parametrize(("options", "files"), [({"split_s": 1}, 5), ({"split_mb": 2}, 4)])
def test_split_files_play_as_one(tmp_path, options, files):
    path = record(tmp_path / "a[1].mcap", rig(90, (160, 120)), **options)
    assert len(list(tmp_path.iterdir())) in (files, files + 1)
    assert content(read(path)) == content(rig(90, (160, 120)))


def test_each_split_file_and_each_start_decodes_between_key_frames(tmp_path):
    packets, decoder = list(h264_packets(60, key_every=25)), PacketDecoder()
    live = [decoder.picture(packet) for packet in packets]
    path = record(tmp_path / "a.mcap", packets, split_s=1)
    assert content(read(path)) == content(live)
    assert content(read(path, start_ns=START_NS + 33 * PERIOD_NS)) == content(live[33:])
    assert content(read(tmp_path / "a.part0003.mcap")) == content(live[25:])


def test_after_a_loss_video_waits_for_a_key_frame_and_sound_has_a_gap(tmp_path, caplog):
    packets = list(h264_packets(20, key_every=10))
    sound = [message for message in rig(20) if message.kind == "audio"]
    for stream in (packets, sound):
        del stream[3:5]
        stream[3].missed = 2
    path = record(tmp_path / "a.mcap", mixed(packets, sound))
    assert "too slow: 2 messages lost" in caplog.text
    assert seqs(path) == [0, 1, 2, *range(10, 20)]
    assert [block.seq for block in read(path, "mic/audio") if block.meta.get("gap")] == [5]


def test_a_cap_drops_only_this_recordings_oldest_files(tmp_path):
    (tmp_path / "other.part0001.mcap").write_text("precious")
    path = record(tmp_path / "a.mcap", rig(300, (160, 120)), max_total_mb=12, drop_oldest=True)
    assert 9e6 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 12e6
    kept = seqs(path)
    assert kept == list(range(kept[0], 300))
    assert (tmp_path / "other.part0001.mcap").exists()


@pytest.mark.parametrize("name", ["a.mcap", "[a]-{time}.mcap", "{time}/a.mcap"])
def test_a_cap_holds_across_restarts(tmp_path, monkeypatch, name):
    others = [tmp_path / "[a]-mine.part0001.mcap", tmp_path / "[a]-20270101-000000.mcap"]
    for other in others:
        other.touch()
    for run in range(3):
        monkeypatch.setattr(time, "strftime", lambda _, run=run: f"20270102-00000{run}")
        options = {"max_total_mb": 4, "drop_oldest": True, "is_restart": run > 0}
        record(tmp_path / name, rig(25, (160, 120)), **options)
    kept = [file for file in tmp_path.rglob("*.mcap") if file not in others]
    assert 2.5e6 < sum(file.stat().st_size for file in kept) <= 4e6
    assert {re.search(r"20270102-00000(.)|$", str(file))[1] for file in kept} == {"1", "2"}
    assert all(other.exists() for other in others)


def test_a_cap_alone_stops_the_recording_whole(tmp_path):
    with pytest.raises(NoRoom, match="cap of 5 MB"):
        record(tmp_path / "a.mcap", rig(300, (160, 120)), max_total_mb=5)
    assert 4e6 < (tmp_path / "a.mcap").stat().st_size <= 5e6
    with AnyReader([tmp_path / "a.mcap"]) as bag:
        assert bag.message_count > 200


def test_recordings_and_their_new_folders_are_private(tmp_path):
    tmp_path.chmod(0o755)
    record(tmp_path / "new/newer/a.mcap", rig(30), split_s=1)
    modes = [path.stat().st_mode & 0o777 for path in (tmp_path, *sorted(tmp_path.rglob("*")))]
    assert modes == [0o755, 0o700, 0o700, 0o600, 0o600]


def test_a_misspelt_topic_is_refused_and_one_that_never_comes_is_named(tmp_path, caplog):
    for key, topic in ("topics", "fuzed/image"), ("around", "speach/hypothesis"):
        with pytest.raises(InputError, match=f"nothing publishes {topic}; did you mean"):
            record(tmp_path / "a.mcap", [], **{key: [topic]})
    sent = [*rig(1), Event("door/event", {}, START_NS)]
    record(tmp_path / "a.mcap", sent, topics=["door/event", "nir/image", "speech2/hypothesis"])
    assert re.findall(r"no (\S+) came", caplog.text) == ["nir/image", "speech2/hypothesis"]


def test_a_message_that_the_format_cannot_hold_is_a_marked_gap(tmp_path, caplog):
    sent = list(rig(3))
    sent[4].stamp_ns = 2**63 - 1
    path = record(tmp_path / "a.mcap", sent)
    assert "camera/image cannot be stored" in caplog.text
    assert [(frame.seq, frame.missed) for frame in read(path, "camera/image")] == [(0, 0), (2, 1)]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_length_of_a_file(tmp_path):
    def peak_bytes(work, *arguments):
        tracemalloc.start()
        work(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    def write(path, count):  # a second apart, so that each message has a chunk
        record(path, (Event("a/b", {}, START_NS + n * 10**9, seq=n) for n in range(count)))

    def skim(path, count):
        assert sum(1 for _ in read_messages(path, ["/a/b"], START_NS + (count - 9) * 10**9)) == 9

    write(tmp_path / "first.mcap", 10)  # fills the caches
    for work, allowance_bytes in (write, 400_000), (skim, 20_000):
        short, long = (peak_bytes(work, tmp_path / f"{n}.mcap", n) for n in (300, 3000))
        assert long < short + allowance_bytes
    with (tmp_path / "3000.mcap").open("rb") as file:
        reader = mcap.reader.make_reader(file, validate_crcs=True)
        assert len(reader.get_summary().chunk_indexes) == 3000
        last = reader.iter_messages("/a/b", reverse=True)
        assert [message.sequence for *_, message in islice(last, 2)] == [2999, 2998]


def test_the_file_holds_what_the_mcap_librarys_own_writer_would_write(tmp_path):
    ours = McapFile(tmp_path / "a.mcap", {"facts": {"a": "b"}}, {"file": b"123"}, zstd=False)
    theirs = mcap.writer.Writer(stream := io.BytesIO(), compression=CompressionType.NONE)
    theirs.start("ros2", "fusenode")
    theirs.add_metadata("facts", {"a": "b"})
    theirs.add_attachment(0, 0, "file", "application/octet-stream", b"123")
    ours.add_channel("/a", "cdr", ours.add_schema("a", "ros2msg", b"text"), {})
    theirs.register_channel("/a", "cdr", theirs.register_schema("a", "ros2msg", b"text"))
    for time_ns in range(5, 11):
        ours.add_message(mcap.records.Message(1, time_ns, b"data", 3, 4))
        theirs.add_message(1, time_ns, b"data", 3, 4)
        if time_ns % 2 == 0:
            ours.write_chunk()
            theirs.flush()
    ours.close()
    theirs.finish()
    written = (tmp_path / "a.mcap").read_bytes()
    summary_at, _, crc = struct.unpack("<QQI", written[-28:-8])
    assert written[:summary_at] == stream.getvalue()[:summary_at]
    assert crc == zlib.crc32(written[summary_at:-12])
    summaries = [
        mcap.reader.make_reader(io.BytesIO(b)).get_summary() for b in (written, stream.getvalue())
    ]
    assert vars(summaries[0]) == vars(summaries[1])


def test_only_what_is_around_events_is_kept(tmp_path):
    no_events = [hypothesis(20, final=False), hypothesis(30, confidence=0)]
    events = [hypothesis(60), hypothesis(65), Event("door/event", {}, START_NS + 150 * PERIOD_NS)]
    options = {"around": ["speech/hypothesis", "door/event"], "pre_roll_s": 1, "post_roll_s": 0.5}
    record(tmp_path / "a.mcap", mixed(rig(200), no_events, events), **options)
    assert [seqs(file) for file in sorted(tmp_path.iterdir())] == [
        list(range(40, 76)),
        list(range(130, 161)),
    ]


def test_a_later_format_is_refused(tmp_path):
    path = record(tmp_path / "a.mcap", rig(1))
    path.write_bytes(path.read_bytes().replace(b"version\1\0\0\0001", b"version\1\0\0\0002"))
    with pytest.raises(InputError, match="format version 2; upgrade"):
        read(path)


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_damaged_chunk_becomes_a_marked_gap(tmp_path, caplog, compression):
    path = record(tmp_path / "a.mcap", rig(60, (160, 120)), compression=compression)
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(100))
    frames = read(path, "ir/image")
    assert "skipped a damaged chunk" in caplog.text
    assert 50 < len(frames) == 60 - sum(frame.missed for frame in frames) < 60
    originals = content(message for message in rig(60, (160, 120)) if message.topic == "ir/image")
    assert content(frames) == [originals[frame.seq] for frame in frames]


def test_a_recording_of_format_version_1_opens_whole():
    messages = read(Path(__file__).with_name("version-1.mcap"))
    assert [(m.topic, m.seq, m.data.shape, m.data.dtype) for m in messages[:3]] == [
        ("ir/image", 0, (12, 16), "uint16"),
        ("camera/image", 0, (12, 16, 3), "uint8"),
        ("mic/audio", 0, (400, 2), "float32"),
    ]
    assert [m.stamp_ns - START_NS for m in messages] == [0] * 3 + [PERIOD_NS] * 3
    assert messages[0].meta == {"kelvin_per_count": 0.01}
