"""Reads a ROS 1 bag whose recorder never wrote the index, such as a `.bag.active` file.

The file is a series of records, each with a header of fields and then data. A chunk is a record
whose data holds further records: the connections, which describe topics, and the messages. The
last chunk states a length of zero. If it is not compressed, its records follow it in the file.
"""

import logging
import mmap
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from fusewire.bags.entries import Entry, Topic, ros2_typename
from fusewire.bags.unpacking import unpack
from fusewire.errors import WireError
from fusewire.limits import OverLimit

log = logging.getLogger("fusewire")

_MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"
_MAX_FIELDS = 100
_HEADER_BYTES = 4096


class _Record(NamedTuple):
    fields: dict[bytes, bytes]
    data: memoryview


def lacks_index(path: Path) -> bool:
    """Whether the file is a ROS 1 bag that was never closed, or that is cut before its index."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    _, name, rest = start.partition(b"index_pos=")
    position = int.from_bytes(rest[:8], "little")
    return start.startswith(_MAGIC) and bool(name) and not 0 < position <= path.stat().st_size


class UnindexedBag:
    """One file. Opening it reads all of it, up to the first incomplete record."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            self._content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        self.topics: dict[str, Topic] = {}
        self._connections: dict[bytes, tuple[str, str]] = {}
        # The topics and the latest time in each record of the file, so that `read` can skip it.
        self._index: list[tuple[_Record, set[str], int]] = []
        self.first_ns: int | None = None
        self.last_ns: int | None = None
        for record in _records(self._content[len(_MAGIC) :]):
            try:
                self._add_to_index(record)
            except OverLimit as error:
                raise OverLimit(f"{path}: {error}") from None
            except Exception:  # Each decompressor has its own classes of error.
                break
        count = sum(topic.messages for topic in self.topics.values())
        if not count:
            raise WireError(f"{path} was never closed, and holds no whole message; record it again")
        log.info("%s was never closed; its first %d messages are whole", path, count)

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Entry]:
        for record, names, last_ns in self._index:
            if last_ns >= (start_ns or 0) and not names.isdisjoint(topics):
                for entry in self._entries(record):
                    if entry.topic in topics and entry.log_time_ns >= (start_ns or 0):
                        yield entry._replace(data=bytes(entry.data))

    def _add_to_index(self, record: _Record) -> None:
        if not (entries := list(self._entries(record))):
            return
        for name, typename, time_ns, _ in entries:
            count = self.topics[name].messages if name in self.topics else 0
            self.topics[name] = Topic(typename, "ros1", count + 1)
            self.first_ns = time_ns if self.first_ns is None else min(self.first_ns, time_ns)
            self.last_ns = max(self.last_ns or 0, time_ns)
        self._index.append((record, {entry.topic for entry in entries}, self.last_ns or 0))

    def _entries(self, outer: _Record) -> Iterator[Entry]:
        """Yields the messages in a record of the file, and notes its connections."""
        records = iter([outer])
        if outer.fields[b"op"] == _CHUNK:
            is_plain = outer.fields[b"compression"] == b"none"
            records = _records(outer.data if is_plain else memoryview(unpack(outer.data)))
        for fields, data in records:
            if fields[b"op"] == _CONNECTION:
                name = "/" + fields[b"topic"].decode().lstrip("/")
                typename = ros2_typename(_fields(data)[b"type"].decode())
                self._connections[fields[b"conn"]] = name, typename
            elif fields[b"op"] == _MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                yield Entry(
                    *self._connections[fields[b"conn"]], seconds * 10**9 + nanoseconds, data
                )


def _records(content: memoryview) -> Iterator[_Record]:
    """Yields the whole records. A chunk that is cut short is yielded too."""
    while content:
        header, content, _ = _take(content)
        data, content, is_whole = _take(content)
        fields = _fields(header)
        if b"op" not in fields or not (is_whole or fields[b"op"] == _CHUNK):
            return
        yield _Record(fields, data)


def _fields(header: memoryview) -> dict[bytes, bytes]:
    fields = {}
    for _ in range(_MAX_FIELDS):
        if not header:
            break
        field, header, _is_whole = _take(header)
        name, _equals, value = bytes(field[:_HEADER_BYTES]).partition(b"=")
        fields[name] = value
    return fields


def _take(content: memoryview) -> tuple[memoryview, memoryview, bool]:
    """Returns a piece that follows its own length, the rest, and whether the piece is whole."""
    end = 4 + int.from_bytes(content[:4], "little")
    return content[4:end], content[end:], end <= len(content)
