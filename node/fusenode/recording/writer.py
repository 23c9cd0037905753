"""Writes one recording file."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcap import records

from fusenode.core.errors import InputError
from fusenode.recording import layout
from fusenode.recording.mcap_file import McapFile
from fusewire import Event, Message, codec
from fusewire.bridges.sensors import Sensors
from fusewire.ros import cdr

_CHUNK_BYTES = 512 << 10


class RecordingWriter:
    """Creates a recording at `path`, or raises OSError if the file exists.

    `node` is the node's description, as on node/launch. `files` are attachments, by name.
    """

    def __init__(
        self, path: Path, node: Mapping[str, Any], files: Mapping[str, bytes], *, zstd: bool = False
    ) -> None:
        self.path = path
        self.first_ns: int | None = None
        self.last_ns = 0
        self.is_empty = True
        self.unsaved: list[tuple[str, int]] = []  # topic and `missed` of what is not on disk yet
        facts = {"version": str(layout.VERSION), "node": json.dumps(node)}
        self._file = McapFile(path, {layout.METADATA: facts}, files, zstd=zstd)
        self._sensors = Sensors()
        self._sensors.follow(node)
        self._schemas: dict[str, int] = {}
        self._channels: dict[tuple[str, str], int] = {}

    @property
    def size_bytes(self) -> int:
        """How much is on the disk so far."""
        return self._file.size_bytes

    @property
    def unwritten_bytes(self) -> int:
        """At most this much more is written on closing: the open chunk, and the summary."""
        return self._file.chunk_bytes + self._file.summary_bytes

    def fileno(self) -> int:
        """Returns the file's descriptor."""
        return self._file.descriptor

    def write(self, message: Message) -> None:
        """Adds a message. Raises InputError, and adds nothing, if the format cannot hold it."""
        try:
            header = codec.header_of(message) | {"topic": message.topic, "missed": message.missed}
            heading = Event(layout.HEADERS, header, message.stamp_ns)
            encoded = [cdr.encode(heading), cdr.encode(self._with_frame_id(message))]
        except Exception as error:
            raise InputError(f"a message of {message.topic} cannot be stored: {error}") from None
        # The log time is the highest stamp so far, so that it never decreases.
        self.last_ns = max(self.last_ns, message.stamp_ns)
        if self.first_ns is None:
            self.first_ns = self.last_ns
        self._add(heading, *encoded[0])
        self._add(message, *encoded[1])
        self.unsaved.append((message.topic, message.missed))
        if self._file.chunk_bytes > _CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        """Writes the buffered messages, so that they survive a crash of this process."""
        if self._file.chunk_bytes:
            self._file.write_chunk()
            self.unsaved.clear()
            self.is_empty = False

    def close(self) -> None:
        """Closes the file, which is intact even after a failed write."""
        try:
            self.flush()
        finally:
            self._file.close()

    def _with_frame_id(self, message: Message) -> Message:
        """Returns a copy with the frame id that a bridge would give it, for ROS's tools."""
        framed = copy.copy(message)
        framed.meta = {"frame_id": self._sensors.name_of(message.topic), **message.meta}
        return framed

    def _add(self, message: Message, topic: str, typename: str, data: bytes) -> None:
        if typename not in self._schemas:
            text = cdr.schema(typename).encode()
            self._schemas[typename] = self._file.add_schema(typename, "ros2msg", text)
        if (topic, typename) not in self._channels:
            facts = {"offered_qos_profiles": ""}  # rosbag2 looks for the key
            channel = self._file.add_channel(topic, "cdr", self._schemas[typename], facts)
            self._channels[topic, typename] = channel
        record = records.Message(
            channel_id=self._channels[topic, typename],
            log_time=self.last_ns,
            data=data,
            publish_time=max(message.stamp_ns, 0),
            sequence=message.seq % 2**32,
        )
        self._file.add_message(record)
