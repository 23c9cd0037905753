"""Converts fusewire's messages to ROS 2's, for both recordings and bridges."""

import json
import re
from typing import Any

import numpy as np

from fusewire.codec import Bytes, to_json
from fusewire.errors import WireError
from fusewire.messages import Audio, Image, Message, Packet
from fusewire.ros import types
from fusewire.ros.serial import Fields, deserialize, serialize
from fusewire.ros.types import schema
from fusewire.topics import pictures_of

__all__ = ["encode", "fields", "frame_id", "header", "payload", "ros_topic", "schema", "sensor_of"]

PCM_FORMATS = {"int16": "pcm-s16", "float32": "pcm-f32"}


def encode(message: Message) -> tuple[str, str, bytes]:
    """Returns the ROS topic, the type's name and the CDR bytes."""
    typename, values = fields(message)
    return ros_topic(message.topic), typename, serialize(typename, values)


def payload(typename: str, data: Bytes) -> memoryview | dict[str, Any]:
    """Returns a view of the array's bytes, or the map, from bytes that `encode` made."""
    content = deserialize(typename, data).get("data")
    if isinstance(content, memoryview):
        return content
    try:
        record = json.loads(content or "")
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise WireError(f"this {typename} holds neither an array nor a JSON object")
    return record


def ros_topic(topic: str) -> str:
    """Returns a valid ROS name, which has no dot or dash, and no level that starts with a digit."""
    levels = (re.sub(r"[.-]|^(?=\d)", "_", level) for level in topic.split("/") if level)
    return "/" + "/".join(levels)


def frame_id(message: Message) -> str:
    return str(message.meta.get("frame_id") or sensor_of(message.topic))


def sensor_of(topic: str) -> str:
    """Returns the sensor whose view a topic shows, if the rig uses the default names."""
    name = pictures_of(topic).partition("/")[0]
    return "camera" if name in ("fused", "objects") else name


def header(message: Message) -> Fields:
    return {"stamp": int(message.stamp_ns), "frame_id": frame_id(message)}


def fields(message: Message) -> tuple[str, Fields]:
    """Returns the name of the message's ROS type, and its fields."""
    if not isinstance(message, Image | Packet | Audio):
        return types.STRING, {"data": to_json(message.data)}
    data = np.ascontiguousarray(message.data).data.cast("B")
    if isinstance(message, Image):
        height, width = message.data.shape[:2]
        return types.IMAGE, {
            "header": header(message),
            "height": height,
            "width": width,
            "encoding": message.encoding,
            "is_bigendian": 0,
            "step": len(data) // height,
            "data": data,
        }
    if isinstance(message, Audio):
        return types.RAW_AUDIO, {
            "timestamp": int(message.stamp_ns),
            "data": data,
            "format": PCM_FORMATS[message.data.dtype.name],
            "sample_rate": message.rate_hz,
            "number_of_channels": message.data.shape[1],
        }
    if message.format in ("jpeg", "png"):
        return types.COMPRESSED_IMAGE, {
            "header": header(message),
            "format": message.format,
            "data": data,
        }
    return types.COMPRESSED_VIDEO, {
        "timestamp": int(message.stamp_ns),
        "frame_id": frame_id(message),
        "data": data,
        "format": message.format,
    }
