"""The kinds of sensor, and the named streams of pictures or sound that a rig offers."""

from collections.abc import Sequence
from dataclasses import dataclass

from fusenode.core.errors import InputError, suggestion
from fusewire import topics

SENSOR_KINDS = ("camera", "thermal", "depth", "microphone")


@dataclass(frozen=True)
class Stream:
    """Pictures or sound that a recogniser can read.

    Attributes:
        name: The sensor's name in the launch file, or `fused`.
        kind: `camera`, `thermal`, `depth`, `microphone` or `fused`.
        topic: Where it is published, without the rig's prefix.
    """

    name: str
    kind: str
    topic: str


# By kind. A user's own source may publish these without a table in the launch file.
USUAL_STREAMS = {
    **{each["kind"]: Stream(name, **each) for name, each in topics.DEFAULT_STREAMS.items()},
    "fused": Stream("fused", "fused", topics.FUSED),
}


def stream_named(name: str, streams: Sequence[Stream]) -> Stream:
    """Takes a sensor's name, `fused`, or a topic. Raises InputError for an unknown name."""
    for stream in (*streams, *USUAL_STREAMS.values()):
        if name in (stream.name, stream.topic):
            return stream
    if "/" not in name:
        known = [stream.name for stream in streams or USUAL_STREAMS.values()]
        raise InputError(f"there is no sensor named {name!r}; {suggestion(name, known)}")
    topics.check_name(name)
    return Stream(name, "microphone" if name.endswith("/audio") else "camera", name)


def first_stream(streams: Sequence[Stream], *kinds: str) -> Stream:
    """The rig's first stream of the earliest kind that it has, or else the usual stream."""
    found = (stream for kind in kinds for stream in streams if stream.kind == kind)
    return next(found, USUAL_STREAMS[kinds[0]])
