"""Converts messages to and from the three ZeroMQ frames that docs/reference/wire.md describes."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgpack
import numpy as np

from fusewire.errors import WireError
from fusewire.messages import KINDS, Audio, Image, Message, Packet, Record

VERSION = 1
MAX_HEADER_BYTES = 64 << 10
MAX_RECORD_BYTES = 1 << 20
MAX_ARRAY_BYTES = 128 << 20  # an 8K colour frame is 95 MiB

Bytes = bytes | memoryview
_OWN_KEYS: dict[str, dict[str, type]] = {
    Image.kind: {"encoding": str},
    Audio.kind: {"rate_hz": int},
    Packet.kind: {"format": str, "key": bool},
}
_DTYPES = {
    name: np.dtype(name).newbyteorder("<") for name in ("uint8", "uint16", "int16", "float32")
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}  # `dtype.name` is slow


def pack(value: Any) -> bytes:
    """Returns `value` as msgpack. Raises WireError if a subscriber could not unpack it."""
    try:
        packed = msgpack.packb(value, default=_plain)
        msgpack.unpackb(packed, strict_map_key=False)  # a tuple as a key does not unpack
        return packed
    except (TypeError, ValueError, OverflowError) as error:
        raise WireError(f"cannot be sent: {error}") from error


def unpack_map(packed: Bytes, limit_bytes: int = MAX_RECORD_BYTES) -> dict[str, Any]:
    """Returns the map in `packed`. Raises WireError if it is not a map, or is too large."""
    _check_size(len(packed), limit_bytes)
    try:
        value = msgpack.unpackb(packed, strict_map_key=False)
    except (TypeError, ValueError) as error:
        raise WireError(f"not msgpack: {error!r}") from error
    if not isinstance(value, dict):
        raise WireError("not a msgpack map")
    return value


def to_json(value: Any) -> str:
    """Returns `value` as compact, standard JSON."""
    return json.dumps(fit_for_json(value), separators=(",", ":"), ensure_ascii=False)


def header_of(message: Message) -> dict[str, Any]:
    """Returns the message's header as a map."""
    header = {
        **message.meta,
        "v": VERSION,
        "kind": message.kind,
        "stamp_ns": int(message.stamp_ns),
        "epoch": message.epoch,
        "seq": message.seq,
        **{key: getattr(message, key) for key in _OWN_KEYS.get(message.kind, ())},
    }
    if not isinstance(message, Record):
        header.update(shape=message.data.shape, dtype=_NAMES[message.data.dtype])
    return header


def encode(message: Message, **numbering: int) -> tuple[bytes, Bytes]:
    """Returns the packed header and the payload. A contiguous array is not copied.

    `numbering` replaces the header's `epoch` and `seq`. Raises WireError for a message that is too
    large or holds a value that msgpack cannot pack.
    """
    payload: Bytes
    if isinstance(message, Record):
        payload = pack(dict(message.data))
        _check_size(len(payload), MAX_RECORD_BYTES)
    else:
        _check_size(message.data.nbytes, MAX_ARRAY_BYTES)
        payload = np.ascontiguousarray(message.data).data.cast("B")
    packed = pack(header_of(message) | numbering)
    _check_size(len(packed), MAX_HEADER_BYTES)
    return packed, payload


def to_frames(message: Message) -> list[Bytes]:
    """Returns the topic, the header and the payload, ready to be sent."""
    return [message.topic.encode(), *encode(message)]


def from_frames(frames: Sequence[Bytes]) -> Message:
    """The inverse of `to_frames`. Raises WireError for an invalid message."""
    if len(frames) != 3:
        raise WireError(f"a message has 3 parts, not {len(frames)}")
    return decode(str(frames[0], "ascii", "replace"), frames[1], frames[2])


def messages_from_frames(frames: Sequence[Bytes]) -> list[Message]:
    """Decodes several messages whose frames follow each other, three for each."""
    return [from_frames(frames[start : start + 3]) for start in range(0, len(frames), 3)]


def decode(topic: str, packed_header: Bytes, payload: Bytes) -> Message:
    """Returns the message, with a view of `payload` as its array. Raises WireError if invalid."""
    return assemble(topic, unpack_map(packed_header, MAX_HEADER_BYTES), payload)


def assemble(topic: str, header: dict[str, Any], payload: Bytes | dict[str, Any]) -> Message:
    """Like `decode`, for an unpacked header. The header's remaining keys become `meta`."""
    if (version := _take(header, "v", int)) != VERSION:
        raise WireError(f"format version {version} is unknown; upgrade fusewire")
    kind = KINDS.get(_take(header, "kind", str))
    if kind is None:
        raise WireError("the kind of message is unknown; upgrade fusewire")
    fields = {key: _take(header, key, int) for key in ("stamp_ns", "epoch", "seq")}
    for key, expected in _OWN_KEYS.get(kind.kind, {}).items():
        fields[key] = _take(header, key, expected)
    data: Any = payload
    if not isinstance(payload, dict):
        data = unpack_map(payload) if issubclass(kind, Record) else _array(header, payload)
    elif not issubclass(kind, Record):
        raise WireError(f"a message of kind {kind.kind} holds an array, not a map")
    return kind(topic, data, meta=header, **fields)


def _array(header: dict[str, Any], payload: Bytes) -> Any:
    _check_size(len(payload), MAX_ARRAY_BYTES)
    shape = _take(header, "shape", list)
    dtype = _DTYPES.get(_take(header, "dtype", str))
    if dtype is None:
        raise WireError(f"dtype must be one of {', '.join(_DTYPES)}")
    if len(shape) > 3 or not all(type(side) is int and side > 0 for side in shape):
        raise WireError("shape must be up to three positive whole numbers")
    if math.prod(shape) * dtype.itemsize != len(payload):
        raise WireError(f"{len(payload)} bytes do not make {dtype.name} of shape {shape}")
    return np.frombuffer(payload, dtype).reshape(shape)


def _take(header: dict[str, Any], key: str, expected: type) -> Any:
    value = header.pop(key, None)
    if type(value) is not expected:
        raise WireError(f"the header needs {key!r} of type {expected.__name__}")
    return value


def _check_size(size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise WireError(f"{size_bytes} bytes are over the limit of {limit_bytes}")


def _plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a plain value")


def fit_for_json(value: Any) -> Any:
    """Returns `value` with NaN and infinity replaced by None, and bytes by hex digits."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): fit_for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [fit_for_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bytes):
        return value.hex()
    return value if isinstance(value, str | int | float | None) else str(value)
