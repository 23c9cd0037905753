"""Somebody else's bag, seen as a recording of a camera, an IR camera and a microphone."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fusenode.capture.files.bag import BagPictures, BagSound, playable_topics
from fusenode.capture.files.timeline import Timeline
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock, Source
from fusenode.recording.reader import Recording, own_recording
from fusenode.sync.order import sort_key
from fusewire import Message, topics
from fusewire.bags.bag import Bag
from fusewire.ros import pictures, sound


class ForeignRecording:
    """`chosen` maps our topics to the bag's. Without it, only a lone candidate is taken."""

    def __init__(self, path: Path, chosen: Mapping[str, str]) -> None:
        bag = Bag(path)
        self._sources: dict[str, Source] = {
            topic: (BagSound if topic == topics.MIC else BagPictures)(topic, f"{path}#{name}")
            for topic, name in (chosen or _obvious_topics(bag)).items()
        }
        self.outputs = {topic: source.outputs[topic] for topic, source in self._sources.items()}
        sensors = [topic for topic in (topics.CAMERA, topics.IR) if topic in self.outputs]
        self.node: dict[str, Any] = {"launch": {}, "parts": {}, "sensors": sensors}
        self.attachments: dict[str, bytes] = {}
        self.start_ns = Timeline(bag).origin_ns
        self.end_ns = self.start_ns + max(s.duration_ns or 0 for s in self._sources.values())

    @property
    def clock_jumps(self) -> int:
        return sum(source.clock_jumps for source in self._sources.values())

    def messages(self, wanted: Collection[str], start_ns: int = 0) -> Iterator[Message]:
        streams = [
            _numbered(source.read(Clock(self.start_ns)))
            for topic, source in self._sources.items()
            if topic in wanted
        ]
        return (m for m in heapq.merge(*streams, key=sort_key) if m.stamp_ns >= start_ns)


AnyRecording = Recording | ForeignRecording


def open_recording(path: Path, chosen: Mapping[str, str]) -> AnyRecording:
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
    candidates = {topics.CAMERA: images, topics.MIC: sounds}
    return {topic: names[0] for topic, names in candidates.items() if names}
