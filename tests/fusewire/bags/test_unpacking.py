import bz2
import shutil
import tracemalloc
from types import SimpleNamespace

import lz4.frame
import pytest
import zstandard
from rosbags import rosbag1

from fusewire.bags import mcap_records, unpacking
from fusewire.bags.bag import Bag
from fusewire.limits import OverLimit
from fusewire.ros import types
from tests.capture.bags import write_bag

COMPRESSORS = pytest.mark.parametrize(
    "compress", [bz2.compress, lz4.frame.compress, zstandard.compress], ids=["bz2", "lz4", "zstd"]
)


@COMPRESSORS
@pytest.mark.parametrize("size", [0, 999, 1000, 1001, 250_000])
def test_content_comes_back_whole(monkeypatch, compress, size):
    monkeypatch.setattr(unpacking, "_PIECE_BYTES", 1000)
    content = (bytes(range(251)) * 1000)[:size]
    assert unpacking.unpack(compress(content)) == content


@COMPRESSORS
def test_gigabytes_are_refused_without_being_held(compress):
    packed = compress(bytes(4 << 20)) * 1000
    tracemalloc.start()
    try:
        with pytest.raises(OverLimit, match="limit of 256 MiB"):
            unpacking.unpack(packed)
        assert tracemalloc.get_traced_memory()[1] < 150e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compression", ["BZ2", "LZ4", "MESSAGE"])
def test_compressed_bags_are_read_within_the_limit(tmp_path, monkeypatch, compression):
    content, path = bytes(2 << 20), tmp_path / "a.bag"
    if compression == "MESSAGE":
        write_bag(path, [("/a", types.IMAGE, content, 1)], "SQLITE3", compression)
    else:
        writer = rosbag1.Writer(path)
        writer.set_compression(writer.CompressionFormat[compression])
        with writer:
            link = writer.add_connection("/a", types.IMAGE, msgdef="uint8 a", md5sum="0" * 32)
            writer.write(link, 1, content)
    assert [bytes(entry.data) for entry in Bag(path).read(["/a"])] == [content]
    monkeypatch.setattr(unpacking, "_PIECE_BYTES", 1 << 16)
    monkeypatch.setattr(unpacking, "MAX_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(OverLimit, match=r"a\.bag: .* limit of 1 MiB"):
        list(Bag(path).read(["/a"]))


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_compressed_file_may_not_fill_the_disk(tmp_path, monkeypatch, storage):
    content = bytes(2 << 20)
    path = write_bag(tmp_path / "a", [("/a", types.IMAGE, content, 1)], storage, "FILE")
    assert [bytes(entry.data) for entry in Bag(path).read(["/a"])] == [content]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 << 20))
    with pytest.raises(OverLimit, match="set TMPDIR"):
        Bag(path)


@pytest.mark.parametrize("is_in_zstd_bag", [False, True])
def test_a_compressed_mcap_chunk_over_the_limit_is_skipped(
    tmp_path, monkeypatch, caplog, is_in_zstd_bag
):
    path = write_bag(tmp_path / "a", [("/a", types.IMAGE, bytes(2 << 20), 1)], "MCAP", "STORAGE")
    if is_in_zstd_bag:
        (file,) = path.glob("*.mcap")
        file.with_suffix(".mcap.zstd").write_bytes(zstandard.compress(file.read_bytes()))
        file.unlink()
        (path / "metadata.yaml").write_text("compression_format: zstd\ncompression_mode: FILE\n")
    assert len(list(Bag(path).read(["/a"]))) == 1
    monkeypatch.setattr(mcap_records, "MAX_UNPACKED_BYTES", 1 << 20)
    assert not list(Bag(path).read(["/a"]))
    assert "over the limit of 1 MiB" in caplog.text
