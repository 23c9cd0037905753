"""Reads MCAP files, including those that were cut off or are still being written.

It uses the summary at the end of the file if there is one, and otherwise reads the records up to
the last complete chunk. It verifies the checksum of each chunk whose messages it returns.

The mcap library (1.7) is not used even for intact files, for two reasons. It unpacks a chunk of any
size. And it loads the whole chunk index: seeking in 20,000 chunks took 9.9 MB of memory, against 11
kB here, and ten hours of uncompressed pictures at 30 Hz have over a million chunks. In exchange,
that seek took 0.5 s of CPU time here, against the library's 0.14 s (x86-64).
"""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fusewire.bags.entries import Entry, Topic, ros2_typename
from fusewire.bags.mcap_records import MAGIC, ByteSpan, Chunk, Damaged, Op
from fusewire.errors import WireError

log = logging.getLogger("fusewire")

_PREFIX_BYTES = 9  # of each record: its kind and its length
_FOOTER_BYTES = _PREFIX_BYTES + 20


@dataclass
class Description:
    """What an MCAP file holds, apart from its messages."""

    profile: str
    closed: bool  # False for a file that was cut, or is still being written
    topics: dict[str, Topic] = field(default_factory=dict)
    first_ns: int | None = None  # log times; None if there is no message
    last_ns: int | None = None
    metadata: dict[str, dict[str, str]] = field(default_factory=dict)  # the last of each name
    attachments: dict[str, bytes] = field(default_factory=dict)


def read_messages(
    path: str | Path, topics: Collection[str] | None = None, start_ns: int | None = None
) -> Iterator[Entry]:
    """Yields the messages of `topics` that were logged from `start_ns` on, in file order."""
    with _open(path) as file:
        for op, body in file.records(topics, start_ns or 0, checked=True):
            if op == Op.MESSAGE:
                channel, time_ns = file.message_head(body)
                if (topics is None or channel.topic in topics) and time_ns >= (start_ns or 0):
                    yield Entry(channel.topic, channel.typename, time_ns, body.content())


def describe(path: str | Path, *, attachments: bool = True) -> Description:
    """Reads a closed file's summary. For any other file it reads the start of every message."""
    with _open(path) as file:
        found = Description(file.profile, file.closed)
        counts: Counter[str] = Counter()
        for op, body in file.overview():
            if op == Op.MESSAGE:
                channel, time_ns = file.message_head(body)
                counts[channel.topic] += 1
                found.first_ns = time_ns if found.first_ns is None else min(found.first_ns, time_ns)
                found.last_ns = max(found.last_ns or 0, time_ns)
            elif op == Op.STATISTICS:
                total, *_, first_ns, last_ns = body.numbers("QHIIIIQQ")
                found.first_ns, found.last_ns = (first_ns, last_ns) if total else (None, None)
                for channel_id, count in body.number_map().items():
                    counts[file.channel(channel_id).topic] += count
            elif op == Op.METADATA:
                name = body.text()
                found.metadata[name] = body.text_map()
            elif op == Op.ATTACHMENT and attachments:
                body.numbers("QQ")
                name, _media_type = body.text(), body.text()
                found.attachments[name] = bytes(body.sized("Q").content())
        for topic, typename, encoding in file.channels.values():
            found.topics[topic] = Topic(typename, encoding, counts[topic])
        return found


class _Channel(NamedTuple):
    topic: str
    typename: str
    encoding: str


@contextmanager
def _open(path: str | Path) -> Iterator["_File"]:
    try:
        with Path(path).open("rb", buffering=0) as stream:
            fd = stream.fileno()
            if os.pread(fd, len(MAGIC), 0) != MAGIC:
                raise WireError("it is not an MCAP file; check the path")
            whole = ByteSpan(lambda at, size: os.pread(fd, size, at), 0, os.fstat(fd).st_size)
            yield _File(whole, path)
    except OSError as error:
        raise WireError(f"cannot read {path}: {error.strerror}") from error
    except Damaged as error:
        raise WireError(f"{path} is damaged: {error}; `mcap recover` may save the rest") from error
    except WireError as error:
        raise WireError(f"cannot read {path}: {error}") from error


class _File:
    def __init__(self, whole: ByteSpan, path: str | Path) -> None:
        self._path = path
        self.channels: dict[int, _Channel] = {}
        self._typenames: dict[int, str] = {}
        self._whole = whole
        self._data = self._from(len(MAGIC))
        self.profile = self._data.record()[1].text() if self._data.starts_with_record() else ""
        self._summary: dict[int, list[ByteSpan]] = {}
        self._is_index_in_order, self._last_chunk_at = True, 0
        try:
            self.closed = self._read_summary()
        except Damaged:  # the data section holds the same information
            self.closed, self._summary = False, {}

    def channel(self, channel_id: int) -> _Channel:
        if channel_id not in self.channels:
            raise Damaged(f"channel {channel_id} is used but never defined")
        return self.channels[channel_id]

    def message_head(self, body: ByteSpan) -> tuple[_Channel, int]:
        channel_id, _, log_time_ns, _ = body.numbers("HIQQ")
        return self.channel(channel_id), log_time_ns

    def records(
        self, topics: Collection[str] | None = None, start_ns: int = 0, *, checked: bool = False
    ) -> Iterator[tuple[int, ByteSpan]]:
        """Yields the data section's records, also those in chunks that may hold wanted ones."""
        for op, body in self._indexed(topics, start_ns) if self._has_index() else self._walk():
            for record in self._opened(body, topics, checked) if op == Op.CHUNK else [(op, body)]:
                self._register_definition(*record)
                yield record

    def _opened(
        self, body: ByteSpan, topics: Collection[str] | None, checked: bool
    ) -> list[tuple[int, ByteSpan]]:
        """An uncompressed chunk is read and checked only if it holds a wanted message."""
        chunk = Chunk.parse(body)
        try:
            records = list(chunk.unpacked(checked=False).records())
            if checked and not chunk.compression and self._holds_any(records, topics):
                return list(chunk.unpacked().records())
        except Damaged as error:
            if checked:
                log.warning(
                    "%s: skipped a damaged chunk at byte %d: %s", self._path, body.start, error
                )
            return []
        return records

    def _holds_any(
        self, records: list[tuple[int, ByteSpan]], topics: Collection[str] | None
    ) -> bool:
        for op, body in records:
            self._register_definition(op, body.copy())
            if op == Op.MESSAGE and (
                topics is None or self.message_head(body.copy())[0].topic in topics
            ):
                return True
        return False

    def overview(self) -> Iterator[tuple[int, ByteSpan]]:
        """Yields the statistics, metadata and attachments if indexed, or else every record."""
        if self._has_index() and Op.STATISTICS in self._summary:
            statistics = self._summary[Op.STATISTICS][0]
            fields = statistics.copy()
            total, _, _, attachments, metadata, *_ = fields.numbers("QHIIIIQQ")
            extras = self._summary.get(Op.ATTACHMENT_INDEX, [])
            extras = extras + self._summary.get(Op.METADATA_INDEX, [])
            if len(extras) == attachments + metadata and sum(fields.number_map().values()) == total:
                yield Op.STATISTICS, statistics
                for index in extras:
                    yield self._from(*index.numbers("Q")).record()
                return
        self._summary = {}
        yield from self.records()

    def _from(self, offset: int) -> ByteSpan:
        return ByteSpan(self._whole.fetch, offset, self._whole.end)

    def _read_summary(self) -> bool:
        footer_at = len(self._whole) - _FOOTER_BYTES - len(MAGIC)
        if footer_at < 0 or self._from(footer_at + _FOOTER_BYTES).content() != MAGIC:
            return False
        op, footer = self._from(footer_at).record()
        if op != Op.FOOTER:
            return False
        if summary_at := footer.numbers("Q")[0]:
            for op, body in ByteSpan(self._whole.fetch, summary_at, footer_at).records():
                if op == Op.CHUNK_INDEX:
                    self._extend_chunk_index(body)
                else:
                    self._summary.setdefault(op, []).append(body)
        for op in (Op.SCHEMA, Op.CHANNEL):
            for body in self._summary.get(op, []):
                self._register_definition(op, body)
        return True

    def _extend_chunk_index(self, body: ByteSpan) -> None:
        """Keeps only the byte range of the chunk indexes, as there can be millions."""
        whole = ByteSpan(body.fetch, body.start - _PREFIX_BYTES, body.end)
        self._summary.setdefault(Op.CHUNK_INDEX, [whole])[0].end = body.end
        _, _, offset = body.numbers("QQQ")
        self._is_index_in_order &= offset >= self._last_chunk_at
        self._last_chunk_at = offset

    def _has_index(self) -> bool:
        return all(op in self._summary for op in (Op.SCHEMA, Op.CHANNEL, Op.CHUNK_INDEX))

    def _register_definition(self, op: int, body: ByteSpan) -> None:
        if op == Op.SCHEMA:
            (schema_id,) = body.numbers("H")
            self._typenames[schema_id] = ros2_typename(body.text())
        elif op == Op.CHANNEL:
            channel_id, schema_id = body.numbers("HH")
            typename = self._typenames.get(schema_id, "")
            self.channels[channel_id] = _Channel(body.text(), typename, body.text())

    def _indexed(
        self, topics: Collection[str] | None, start_ns: int
    ) -> Iterator[tuple[int, ByteSpan]]:
        offsets = self._chunk_offsets(topics, start_ns)
        for offset in offsets if self._is_index_in_order else sorted(offsets):
            yield self._from(offset).record()

    def _chunk_offsets(self, topics: Collection[str] | None, start_ns: int) -> Iterator[int]:
        for op, index in self._summary[Op.CHUNK_INDEX][0].records():
            if op != Op.CHUNK_INDEX:
                continue
            _, end_ns, offset, _ = index.numbers("QQQQ")
            held = [self.channel(channel_id).topic for channel_id in index.number_map()]
            wanted = topics is None or not held or any(topic in topics for topic in held)
            if wanted and end_ns >= start_ns:
                yield offset

    def _walk(self) -> Iterator[tuple[int, ByteSpan]]:
        rest = self._data.copy()
        while rest:
            try:
                op, body = rest.record()
                # After a cut, arbitrary bytes can fill a chunk up to its stated length.
                is_last = not self.closed and not rest.starts_with_record()
                if op == Op.CHUNK and is_last and not Chunk.parse(body).is_whole():
                    return
            except Damaged:
                if self.closed:
                    raise
                return
            if op in (Op.DATA_END, Op.FOOTER):
                return
            yield op, body
