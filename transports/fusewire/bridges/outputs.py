"""The ROS topics and types that each of the node's topics becomes, in both bridges."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusewire import topics
from fusewire.bridges.sensors import Sensors
from fusewire.messages import Audio, Image, Message, Packet
from fusewire.ros import cdr, pictures, reports, types
from fusewire.ros.serial import Fields


class Output(NamedTuple):
    """One ROS topic. `convert` returns a message's fields, or None if there is nothing to send."""

    name: str  # the ROS topic, which is relative except for /clock and /diagnostics
    typename: str
    convert: Callable[[Any], Fields | None]


def outputs_of(topic: str, kind: str, sensors: Sensors) -> Iterator[Output]:
    """Yields the outputs for one of the node's topics, whose messages are of the kind `kind`."""
    name = cdr.ros_topic(topic).lstrip("/")
    space, _, last = name.rpartition("/")
    if topic == topics.CLOCK:
        yield Output("/clock", types.CLOCK, lambda state: {"clock": state.stamp_ns})
    elif topic == topics.HEALTH:
        yield Output("/diagnostics", types.DIAGNOSTICS, reports.diagnostics)
        yield Output(name, types.STRING, _plain)
    elif topic.startswith("node/"):
        return
    elif kind == Image.kind:
        yield Output(name, types.IMAGE, _plain)
        if topic != topics.VARIANCE:
            yield Output(f"{name}/compressed", types.COMPRESSED_IMAGE, _compressed)
        if space and last == "image":
            yield Output(f"{space}/camera_info", types.CAMERA_INFO, sensors.camera_info)
    elif kind == Packet.kind:  # only its messages tell whether it holds stills or video
        for suffix, typename in (
            ("compressed", types.COMPRESSED_IMAGE),
            ("video", types.COMPRESSED_VIDEO),
        ):
            yield Output(f"{name}/{suffix}", typename, partial(_only, typename))
    elif kind == Audio.kind:
        yield Output(name, types.RAW_AUDIO, _sixteen_bit)
    else:
        yield Output(name, types.STRING, _plain)
        if topic in sensors.object_topics:
            yield Output(f"{space}/detections", types.DETECTIONS, reports.detections)
            yield Output(f"{space}/pose", types.POSE, reports.best_pose)
        if topic == topics.SPEECH or topic in sensors.speech_topics:
            yield Output(f"{space}/command", types.STRING, _command)


def _plain(message: Message) -> Fields:
    return cdr.fields(message)[1]


def _command(hypothesis: Message) -> Fields | None:
    """Leaves out partial and withdrawn hypotheses, so that a robot may act on every message."""
    return _plain(hypothesis) if hypothesis.data["final"] and hypothesis.data.get("text") else None


def _only(wanted: str, packet: Packet) -> Fields | None:
    typename, fields = cdr.fields(packet)
    return fields if typename == wanted else None


def _compressed(image: Image) -> Fields:
    format, data = pictures.compress(image)
    return {"header": cdr.header(image), "format": format, "data": data}


def _sixteen_bit(audio: Audio) -> Fields:
    """Converts the sound to 16 bits, the only format that Foxglove plays."""
    if audio.data.dtype != "int16":
        audio = copy.copy(audio)
        audio.data = (
            np.nan_to_num(audio.data * 2**15).round().clip(-(2**15), 2**15 - 1).astype("i2")
        )
    return _plain(audio)
