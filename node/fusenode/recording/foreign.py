"""Reads a ROS bag from another program as if it were a fusenode recording."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from fusenode.capture.files.bag import BagPictures, BagSound, playable_topics
from fusenode.capture.files.timeline import Timeline
from fusenode.core.description import USUAL_FUSION_TOPICS, completed
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock, Source
from fusenode.core.sensors import USUAL_STREAMS
from fusenode.recording.reader import Recording, own_recording
from fusenode.sync.order import sort_key
from fusewire import Message
from fusewire.bags.bag import Bag
from fusewire.ros import pictures, sound


class ForeignRecording:
    """A ROS bag with the interface of `Recording`. `chosen` is as for `open_recording`."""

    def __init__(self, path: Path, chosen: Mapping[str, str]) -> None:
        bag = Bag(path)
        kinds = {stream.topic: stream.kind for stream in USUAL_STREAMS.values()}
        self._sources: dict[str, Source] = {
            topic: BagSound(topic, f"{path}#{name}")
            if kinds[topic] == "microphone"
            else BagPictures(topic, f"{path}#{name}", kind=kinds[topic])
            for topic, name in (chosen or _obvious_topics(bag)).items()
        }
        self.outputs = {topic: source.outputs[topic] for topic, source in self._sources.items()}
        sensors = [topic for topic in USUAL_FUSION_TOPICS if topic in self.outputs]
        self.node = completed({"launch": {}, "parts": {}, "sensors": sensors}, self.outputs)
        self.attachments: dict[str, bytes] = {}
        self.start_ns = Timeline(bag).origin_ns
        self.end_ns = self.start_ns + max(s.duration_ns or 0 for s in self._sources.values())

    @property
    def clock_jumps(self) -> int:
        """How many clock jumps have been corrected so far."""
        return sum(source.clock_jumps for source in self._sources.values())

    def messages(self, wanted: Collection[str], start_ns: int = 0) -> Iterator[Message]:
        """Yields the `wanted` topics' messages in time order, from the stamp `start_ns` on."""
        streams = [
            _numbered(source.read(Clock(self.start_ns)))
            for topic, source in self._sources.items()
            if topic in wanted
        ]
        return (m for m in heapq.merge(*streams, key=sort_key) if m.stamp_ns >= start_ns)


AnyRecording = Recording | ForeignRecording


def open_recording(path: Path, chosen: Mapping[str, str]) -> AnyRecording:
    """Opens a fusenode recording or a ROS bag.

    `chosen` maps the usual sensors' topics to the bag's topics. It may be empty if the bag has at
    most one picture topic and one sound topic. Raises InputError otherwise, or if the file cannot
    be read.
    """
    recording = own_recording(path)
    return recording if recording and not chosen else ForeignRecording(path, chosen)


def _numbered(messages: Iterable[Message]) -> Iterator[Message]:
    for seq, message in enumerate(messages):
        message.seq = seq
        yield message


def _obvious_topics(bag: Bag) -> dict[str, str]:
    images, sounds = playable_topics(bag, pictures.TYPES), playable_topics(bag, sound.TYPES)
    if not images and not sounds:
        raise InputError(f"{bag.path} holds no pictures and no sound; name another recording")
    if len(images) > 1 or len(sounds) > 1:
        raise InputError(
            f"{bag.path} has {', '.join(images + sounds)}; "
            "say which is which with --camera, --ir and --mic"
        )
    candidates = {"camera": images, "microphone": sounds}
    return {USUAL_STREAMS[kind].topic: found[0] for kind, found in candidates.items() if found}
