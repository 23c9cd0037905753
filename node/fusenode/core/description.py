"""Reads a node's description, as it is published on node/launch and stored in recordings."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from fusenode.core.recognizers import BUILT_IN
from fusenode.core.sensors import SENSOR_KINDS, USUAL_STREAMS
from fusewire import topics

USUAL_FUSION_TOPICS = (USUAL_STREAMS["camera"].topic, USUAL_STREAMS["thermal"].topic)


def alignment_topic(image_topic: str) -> str:
    """Returns the topic that says how this sensor's picture maps onto the fused one."""
    return topics.alignment_of(image_topic.rpartition("/")[0])


def hypothesis_topic(recognizer: str) -> str:
    """Returns the topic that the recogniser of this name publishes."""
    return f"{recognizer}/hypothesis"


def picture_of_boxes(inputs: Sequence[str], view: Collection[str | None]) -> str:
    """Returns the topic whose view a recogniser's boxes are in. `view` is fusion's first input."""
    has_view = not inputs or any(topic == topics.FUSED or topic in view for topic in inputs)
    return topics.FUSED if has_view else inputs[0]


def completed(node: Mapping[str, Any], published: Collection[str]) -> dict[str, Any]:
    """Adds the usual `streams` and `recognizers` that are among the `published` topics.

    A plug-in or another program may publish them without a table in the launch file. Recordings
    of version 0.1.0 and other programs' bags list none at all.
    """
    streams, recognizers = dict(node.get("streams", {})), dict(node.get("recognizers", {}))
    for stream in map(USUAL_STREAMS.__getitem__, SENSOR_KINDS):
        if stream.topic in published or stream.topic in node["sensors"]:
            streams.setdefault(stream.name, {"kind": stream.kind, "topic": stream.topic})
    for kind in BUILT_IN:
        if (topic := hypothesis_topic(kind)) in published:
            read = node["parts"].get(kind, {}).get("inputs", ())
            inputs = [each for each in read if not each.startswith(f"{kind}/")]  # not its requests
            recognizers.setdefault(kind, {"kind": kind, "topic": topic, "inputs": inputs})
    return {**node, "streams": streams, "recognizers": recognizers}


def sensor_topics(node: Mapping[str, Any]) -> set[str]:
    """Returns the topics of the node's sensors, and those that a bridge usually publishes."""
    named = (stream["topic"] for stream in node.get("streams", {}).values())
    return {*USUAL_FUSION_TOPICS, USUAL_STREAMS["microphone"].topic, *named}


def result_topics(node: Mapping[str, Any]) -> set[str]:
    """Returns the topics of the node's recognisers, and those that another host may publish."""
    return set(map(hypothesis_topic, (*BUILT_IN, *node.get("recognizers", ()))))
