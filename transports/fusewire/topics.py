"""The topics of the usual rig, and the rules for naming a topic.

Sensors and recognisers can have any name, and `node/launch` lists their topics. The constants here
are the topics under the default names.
"""

import re
from collections.abc import Iterable

from fusewire.errors import WireError

CAMERA = "camera/image"
IR = "ir/image"
DEPTH = "depth/image"
MIC = "mic/audio"
ALIGNMENT = "ir/alignment"
FUSED = "fused/image"
VARIANCE = "fused/variance"
FUSION_SETTINGS = "fusion/settings"
SPEECH = "speech/hypothesis"
OBJECTS = "objects/hypothesis"
EXPECTATION = "objects/expectation"
LESSON = "objects/lesson"
ACTIVITY = "activity/hypothesis"
ALARM = "rules/alarm"
RULES = "rules/status"
ZONE_EDIT = "zones/edit"
CLOCK = "node/clock"
REPLAY_CONTROL = "replay/control"
HEALTH = "node/health"
RECORDED_HEALTH = "node/recorded/health"
LAUNCH = "node/launch"
DIRECTORY = "node/directory"
_PACKETS = "packets/"

# The usual rig, in the form of the keys "streams" and "recognizers" of `node/launch`.
DEFAULT_STREAMS = {
    "camera": {"kind": "camera", "topic": CAMERA},
    "ir": {"kind": "thermal", "topic": IR},
    "depth": {"kind": "depth", "topic": DEPTH},
    "mic": {"kind": "microphone", "topic": MIC},
}
DEFAULT_RECOGNIZERS = {"objects": {"kind": "objects", "topic": OBJECTS, "inputs": [FUSED]}}


def stream_of(sensor: str, kind: str) -> str:
    """Returns the topic of a sensor with this name and kind."""
    return f"{sensor}/{'audio' if kind == 'microphone' else 'image'}"


def alignment_of(sensor: str) -> str:
    """Returns the topic on which the node publishes how it has aligned a sensor."""
    return f"{sensor}/alignment"


def packets_of(image_topic: str) -> str:
    """Returns the topic that carries a camera's pictures as the camera compressed them."""
    return _PACKETS + image_topic


def pictures_of(packet_topic: str) -> str:
    """The inverse of `packets_of`. Any other topic is returned unchanged."""
    return packet_topic.removeprefix(_PACKETS)


def prefix_of(rig: str) -> str:
    """Returns what a rig's topics start with, which is "" for a rig without a name."""
    return rig and f"{rig}/"


def trace_of(worker_name: str) -> str:
    """Returns the topic on which a worker reports each call that it got, for recordings."""
    return f"node/trace/{worker_name}/calls"


def check_name(topic: str) -> None:
    """Raises WireError unless `topic` is a valid name."""
    if not isinstance(topic, str) or not re.fullmatch(r"\w[\w/.-]{0,127}", topic, re.ASCII):
        raise WireError(f"{topic!r:.140} is not a topic name; use one like {FUSED!r}")


def check_free(topic: str, taken: Iterable[str]) -> None:
    """Raises WireError if `topic` begins with a name in `taken`, or the other way round.

    ZeroMQ subscribes by prefix, so it could not tell such topics apart.
    """
    check_name(topic)
    for other in taken:
        if other == topic:
            raise WireError(f"{topic} already has a publisher; choose another name")
        if other.startswith(topic) or topic.startswith(other):
            raise WireError(f"of {topic} and {other}, one begins with the other; rename one")
