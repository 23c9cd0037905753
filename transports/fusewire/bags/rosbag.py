"""Reads ROS 1 bags and ROS 2's SQLite files, with rosbags."""

import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fusewire.bags.entries import Entry, Topic
from fusewire.bags.unpacking import unpack
from fusewire.errors import WireError
from fusewire.limits import OverLimit


class Rosbag:
    """One file. It stays open, because opening it reads the whole index."""

    def __init__(self, path: Path, *, ros1: bool) -> None:
        try:
            from rosbags import rosbag1, rosbag2
        except ImportError as error:
            raise WireError(f"to read {path}, run: pip install rosbags") from error
        self._path = path
        self._remedy = f"`{'rosbag' if ros1 else 'ros2 bag'} reindex` may repair it"
        with self._translated_errors():
            self._reader: Any = rosbag1.Reader(path) if ros1 else rosbag2.Reader(path)
            self._reader.open()
        weakref.finalize(self, self._reader.close)
        if ros1:
            self._limit_chunk_sizes()
        self.topics = {
            name: Topic(topic.connections[0].msgtype, "ros1" if ros1 else "cdr", topic.msgcount)
            for name, topic in self._reader.topics.items()
        }
        self.first_ns: int | None = self._reader.start_time if self._reader.message_count else None
        self.last_ns: int | None = self._reader.end_time - 1 if self._reader.message_count else None

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Entry]:
        wanted = [link for link in self._reader.connections if link.topic in topics]
        if not wanted:  # rosbags takes an empty list to mean all topics
            return
        with self._translated_errors():
            for link, time_ns, data in self._reader.messages(wanted, start_ns):
                yield Entry(link.topic, link.msgtype, time_ns, data)

    def _limit_chunk_sizes(self) -> None:
        """By itself, rosbags would unpack a chunk of any size."""
        from rosbags.rosbag1.reader import decompressors

        for position, chunk in self._reader.chunks.items():
            if chunk.decompressor is not decompressors["none"]:
                self._reader.chunks[position] = chunk._replace(decompressor=unpack)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except OverLimit as error:
            raise OverLimit(f"{self._path}: {error}") from None
        except Exception as error:  # damage surfaces from SQLite, YAML, struct or a decompressor
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise WireError(f"cannot read {self._path}: {cause:.200}; {self._remedy}") from error
