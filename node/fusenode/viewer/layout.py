"""Works out which pictures, microphones and recognisers the page shows."""

from collections.abc import Collection, Mapping
from typing import Any

from fusewire import topics

_KINDS_BY_CONVENTION = {topics.IR: "thermal", topics.DEPTH: "depth"}


def page_layout(description: Mapping[str, Any], offered: Collection[str]) -> dict[str, Any]:
    """Lists what the node's description (node/launch) names, if its topic is among `offered`.

    Plug-ins and other programs publish topics that the description does not name. Those of the
    form NAME/image, NAME/audio or NAME/hypothesis are shown too, and their names give their kinds.
    """
    streams = _by_topic(description.get("streams", {}), offered)
    recognizers = _by_topic(description.get("recognizers", {}), offered)
    for topic in sorted(set(offered) - {*streams, *recognizers, topics.FUSED}):
        name, _, content = topic.partition("/")
        if content == "hypothesis":
            recognizers[topic] = {"name": name, "topic": topic, "kind": "", "inputs": []}
        elif content in ("image", "audio"):
            kind = "microphone" if content == "audio" else _KINDS_BY_CONVENTION.get(topic, "camera")
            streams[topic] = {"name": name, "topic": topic, "kind": kind}

    for recognizer in recognizers.values():  # the kind of one on another host may be unknown
        recognizer["kind"] = recognizer["kind"] or recognizer["name"]

    pictures = [stream for stream in streams.values() if stream["kind"] != "microphone"]
    fused = [streams[topic] for topic in description.get("sensors", ()) if topic in streams]
    if topics.FUSED in offered:
        pictures.insert(0, {"name": "fused", "topic": topics.FUSED, "kind": "fused"})
    if topics.VARIANCE in offered:
        pictures.append({"name": "variance", "topic": topics.VARIANCE, "kind": "variance"})
    return {
        "pictures": pictures,
        "microphones": [stream for stream in streams.values() if stream["kind"] == "microphone"],
        "recognizers": list(recognizers.values()),
        "fusion_inputs": {picture["kind"]: picture["topic"] for picture in reversed(fused)},
        "is_replay": topics.CLOCK in offered,
        "has_rules": topics.RULES in offered,
        "launch_file_zones": list(description.get("launch", {}).get("zones", ())),
    }


def _by_topic(named: Mapping[str, Any], offered: Collection[str]) -> dict[str, dict[str, Any]]:
    return {
        entry["topic"]: {"name": name, **entry}
        for name, entry in named.items()
        if entry["topic"] in offered
    }
