"""Reads and writes ROS 2's CDR format, and reads ROS 1's format.

rosbags can do this too, but the ROS bridge must run in ROS's own Python with only numpy, pyzmq and
msgpack. This code also copies a picture only once into the `bytes` that rclpy takes. For 1080p
colour that took 0.22 ms of CPU time, against 0.68 ms with rosbags 0.11 (x86-64).
"""

import struct
from collections.abc import Mapping
from typing import Any

from fusewire.codec import Bytes
from fusewire.errors import WireError
from fusewire.ros.types import HEADER, TIME, fields_of

Fields = dict[str, Any]

_CDR = (b"\0\0", b"\0\1")  # how a big- and a little-endian message starts
_CODES = {"bool": "?", "byte": "B", "uint8": "B", "int32": "i", "uint32": "I", "float64": "d"}


def serialize(typename: str, fields: Mapping[str, Any]) -> bytes:
    """Returns a message in CDR.

    Args:
        typename: One of the types in `fusewire.ros.types`, such as `sensor_msgs/msg/Image`.
        fields: The message, in the form that `deserialize` returns.

    Raises:
        WireError: The type is not supported, or a value does not fit its field.
    """
    writer = _Writer()
    try:
        writer.write(typename, fields)
    except struct.error as error:
        raise WireError(f"a value does not fit a {typename}: {error}") from error
    return b"".join(writer.pieces)


def deserialize(typename: str, data: Bytes, encoding: str = "cdr") -> Fields:
    """Parses a ROS message.

    Args:
        typename: One of the types in `fusewire.ros.types`, such as `sensor_msgs/msg/Image`.
        data: The message's bytes.
        encoding: "cdr" for ROS 2, or "ros1".

    Returns:
        The fields by name. A nested message is a dict, a time is one integer of nanoseconds, and a
            byte array is a view of `data`.

    Raises:
        WireError: The type or the encoding is not supported, or the message is incomplete.
    """
    fields_of(typename)
    try:
        fields: Fields = _MessageReader(memoryview(data), encoding).read(typename)
    except struct.error as error:
        raise WireError(f"{len(data)} bytes do not make a whole {typename}") from error
    return fields


def stamp_of(fields: Fields) -> int | None:
    """Returns the stamp in nanoseconds, or None if the message has none or it is zero."""
    return fields.get("header", {}).get("stamp") or fields.get("timestamp") or None


def frame_id_of(fields: Fields) -> str:
    """Returns the frame id without ROS 1's leading slash, which tf2 refuses."""
    return str(fields.get("header", fields).get("frame_id", "")).lstrip("/")


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[Bytes] = [_CDR[1] + bytes(2)]
        self._size = 0  # alignment counts from after the first piece

    def write(self, kind: str, value: Any) -> None:
        element, is_array, length = kind.rstrip("]").partition("[")
        if kind == "string":
            self.write("uint8[]", value.encode(errors="replace") + b"\0")
        elif is_array:
            if not length:
                self.write("uint32", len(value))
            if element == "uint8":
                self._append(value)
            else:
                for item in value:
                    self.write(element, item)
        elif kind in _CODES:
            packed = struct.pack("<" + _CODES[kind], value)
            self._append(bytes(-self._size % len(packed)) + packed)
        else:
            if kind == TIME:
                value = {"sec": value // 10**9, "nanosec": value % 10**9}
            for name, field_kind in fields_of(kind).items():
                self.write(field_kind, value[name])

    def _append(self, piece: Bytes) -> None:
        self.pieces.append(piece)
        self._size += len(piece)


class _MessageReader:
    def __init__(self, data: memoryview, encoding: str) -> None:
        self._cdr = encoding == "cdr"
        if encoding not in ("cdr", "ros1") or (self._cdr and bytes(data[:2]) not in _CDR):
            raise WireError("the message is in neither ROS 2's CDR nor ROS 1's format")
        self._order = ">" if self._cdr and not data[1] else "<"
        self._data = data[4:] if self._cdr else data
        self._at = 0

    def read(self, kind: str) -> Any:
        element, is_array, length = kind.rstrip("]").partition("[")
        if kind == "string":
            return str(self.read("uint8[]"), "utf-8", "replace").rstrip("\0")
        if is_array:
            count = int(length) if length else self.read("uint32")
            if count > len(self._data) - self._at:
                raise struct.error("the array runs past the end")
            if element != "uint8":
                return [self.read(element) for _ in range(count)]
            self._at += count
            return self._data[self._at - count : self._at]
        if kind in _CODES:
            size = struct.calcsize(_CODES[kind])
            self._at += size + (-self._at % size if self._cdr else 0)
            return struct.unpack_from(self._order + _CODES[kind], self._data, self._at - size)[0]
        if kind == HEADER and not self._cdr:
            self.read("uint32")  # ROS 1's sequence number
        fields = {name: self.read(field_kind) for name, field_kind in fields_of(kind).items()}
        return fields["sec"] * 10**9 + fields["nanosec"] if kind == TIME else fields
