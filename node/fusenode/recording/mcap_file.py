"""Writes an MCAP file of any length in constant memory, and closes it intact on a full disk.

The mcap library's own writer keeps the index of every chunk in memory, and cannot go on after
a failed write. This one puts that library's records together (https://mcap.dev/spec).
"""

import os
import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from fusenode.core.files import PRIVATE_MODE

_SUMMARY_BYTES = 64 << 10  # enough for all of the summary but the index of the chunks
_BLOCK_BYTES = 256 << 10


class McapFile:
    """Creates the file at `path`, or raises OSError if it exists or there is no room.

    Messages are written chunk by chunk. Their log times must never decrease.
    """

    def __init__(
        self,
        path: Path,
        metadata: Mapping[str, dict[str, str]],
        attachments: Mapping[str, bytes],
        *,
        zstd: bool,
    ) -> None:
        self.size_bytes = 0
        self._compression = "zstd" if zstd else ""
        self._summary: dict[Opcode, list[records.McapRecord]] = {
            Opcode.SCHEMA: [],
            Opcode.CHANNEL: [],
            Opcode.ATTACHMENT_INDEX: [],
            Opcode.METADATA_INDEX: [],
        }
        self._counts: Counter[int] = Counter()
        self._chunk_count = self._first_ns = self._last_ns = 0
        self._chunk = RecordBuilder()
        self._chunk_entries: dict[int, list[tuple[int, int]]] = {}  # log times and offsets
        self._index_bytes = self._reserved_bytes = 0
        with ExitStack() as opened:
            # These two files have no name. The index waits in one until the end. The other holds
            # the disk space that the summary will need, so that no other program can take it.
            self._index, self._reserve = (
                opened.enter_context(tempfile.TemporaryFile(dir=path.parent)).fileno() for _ in "ab"
            )
            self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE_MODE)
            opened.callback(os.close, self.descriptor)
            try:
                self._reserve_summary()
                self._write_head(metadata, attachments)
            except OSError:
                path.unlink()
                raise
            self._opened = opened.pop_all()

    @property
    def chunk_bytes(self) -> int:
        """The size of the open chunk, which is still in memory."""
        return self._chunk.count

    @property
    def summary_bytes(self) -> int:
        """At most this much is added on closing."""
        return _SUMMARY_BYTES + self._index_bytes

    def add_schema(self, name: str, encoding: str, data: bytes) -> int:
        """Defines a message type, and returns its number."""
        number = len(self._summary[Opcode.SCHEMA]) + 1
        self._define(Opcode.SCHEMA, records.Schema(number, data, encoding, name))
        return number

    def add_channel(self, topic: str, encoding: str, schema: int, metadata: dict[str, str]) -> int:
        """Defines a topic of the type numbered `schema`, and returns the channel's number."""
        number = len(self._summary[Opcode.CHANNEL]) + 1
        self._define(Opcode.CHANNEL, records.Channel(number, topic, encoding, metadata, schema))
        return number

    def add_message(self, message: records.Message) -> None:
        """Adds a message to the open chunk, in memory."""
        entries = self._chunk_entries.setdefault(message.channel_id, [])
        entries.append((message.log_time, self._chunk.count))
        message.write(self._chunk)

    def write_chunk(self) -> None:
        """Writes the open chunk. After an OSError it is lost, and the file can only be closed."""
        entries, self._chunk_entries = self._chunk_entries, {}
        if not entries:
            return
        content = bytes(self._chunk.end())
        packed = zstandard.compress(content) if self._compression else content
        first_ns = min(each[0][0] for each in entries.values())
        last_ns = max(each[-1][0] for each in entries.values())
        output, offsets = RecordBuilder(), {}
        records.Chunk(
            self._compression, packed, last_ns, first_ns, zlib.crc32(content), len(content)
        ).write(output)
        chunk_bytes = output.count
        for channel, each in entries.items():
            offsets[channel] = self.size_bytes + output.count
            records.MessageIndex(channel, each).write(output)
        index = records.ChunkIndex(
            chunk_length=chunk_bytes,
            chunk_start_offset=self.size_bytes,
            compression=self._compression,
            compressed_size=len(packed),
            message_end_time=last_ns,
            message_index_length=output.count - chunk_bytes,
            message_index_offsets=offsets,
            message_start_time=first_ns,
            uncompressed_size=len(content),
        )
        self._reserve_summary()
        index_bytes = _write_at(self._index, self._index_bytes, _encoded([index]))
        self._append(output.end())
        # The chunk counts only now that all of it has been written.
        self._index_bytes = index_bytes
        self._first_ns = self._first_ns if self._chunk_count else first_ns
        self._last_ns = last_ns
        self._chunk_count += 1
        self._counts.update({channel: len(each) for channel, each in entries.items()})

    def close(self) -> None:
        """Writes the summary after the last complete chunk, and closes the file."""
        with self._opened:
            os.ftruncate(self._reserve, 0)
            try:
                self._write_summary()
            finally:
                os.ftruncate(self.descriptor, self.size_bytes)  # drops what a failed write left

    def _define(self, kind: Opcode, record: records.McapRecord) -> None:
        self._summary[kind].append(record)
        record.write(self._chunk)

    def _append(self, data: bytes | bytearray) -> None:
        self.size_bytes = _write_at(self.descriptor, self.size_bytes, data)

    def _reserve_summary(self) -> None:
        while self._reserved_bytes < self.summary_bytes:
            os.posix_fallocate(self._reserve, self._reserved_bytes, _BLOCK_BYTES)
            self._reserved_bytes += _BLOCK_BYTES

    def _write_head(
        self, metadata: Mapping[str, dict[str, str]], attachments: Mapping[str, bytes]
    ) -> None:
        self._append(MCAP0_MAGIC + _encoded([records.Header("ros2", "fusenode")]))
        for name, facts in metadata.items():
            data = _encoded([records.Metadata(name, facts)])
            index = records.MetadataIndex(self.size_bytes, len(data), name)
            self._summary[Opcode.METADATA_INDEX].append(index)
            self._append(data)
        for name, content in attachments.items():
            kind = "application/octet-stream"
            data = _encoded([records.Attachment(0, 0, name, kind, content)])
            self._summary[Opcode.ATTACHMENT_INDEX].append(
                records.AttachmentIndex(self.size_bytes, len(data), 0, 0, len(content), name, kind)
            )
            self._append(data)

    def _write_summary(self) -> None:
        self._append(_encoded([records.DataEnd(0)]))
        summary_at, crc, groups = self.size_bytes, 0, []
        for kind, blocks in self._summary_groups():
            group_at = self.size_bytes
            for block in blocks:
                crc = zlib.crc32(block, crc)
                self._append(block)
            groups.append(records.SummaryOffset(kind, group_at, self.size_bytes - group_at))
        # The footer is packed here, as its checksum covers its own first fields.
        end = _encoded(groups) + struct.pack(
            "<BQQQ", Opcode.FOOTER, 20, summary_at, self.size_bytes
        )
        self._append(end + struct.pack("<I", zlib.crc32(end, crc)) + MCAP0_MAGIC)

    def _summary_groups(self) -> Iterator[tuple[Opcode, Iterable[bytes]]]:
        for kind, group in self._summary.items():
            yield kind, [_encoded(group)]
        statistics = records.Statistics(
            attachment_count=len(self._summary[Opcode.ATTACHMENT_INDEX]),
            channel_count=len(self._summary[Opcode.CHANNEL]),
            channel_message_counts=self._counts,
            chunk_count=self._chunk_count,
            message_count=self._counts.total(),
            message_end_time=self._last_ns,
            message_start_time=self._first_ns,
            metadata_count=len(self._summary[Opcode.METADATA_INDEX]),
            schema_count=len(self._summary[Opcode.SCHEMA]),
        )
        yield Opcode.STATISTICS, [_encoded([statistics])]
        yield Opcode.CHUNK_INDEX, self._index_blocks()

    def _index_blocks(self) -> Iterator[bytes]:
        for offset in range(0, self._index_bytes, _BLOCK_BYTES):
            yield os.pread(self._index, min(_BLOCK_BYTES, self._index_bytes - offset), offset)


def _encoded(group: Iterable[records.McapRecord]) -> bytes:
    builder = RecordBuilder()
    for record in group:
        record.write(builder)
    return bytes(builder.end())


def _write_at(descriptor: int, offset: int, data: bytes | bytearray) -> int:
    """Returns the offset of the data's end."""
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)
    return offset + done
