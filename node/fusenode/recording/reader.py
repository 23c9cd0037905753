"""Reads a fusenode recording: one file, or all the files of a split one."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from fusenode.core.description import USUAL_FUSION_TOPICS, completed
from fusenode.core.errors import InputError
from fusenode.media.packets import PacketDecoder
from fusenode.recording import layout
from fusenode.recording.jumps import CorrectedHeaders, Stored, keeps_time
from fusenode.recording.lead_in import LeadIn
from fusenode.sync.clock_jumps import ClockJumps
from fusenode.sync.order import in_time_order
from fusewire import Audio, Image, Message, Packet, WireError, codec, topics
from fusewire.bags import mcap
from fusewire.bags.entries import Entry
from fusewire.ros import cdr

_LEAD_IN_NS = 60_000_000_000
_SEEK_MARGIN_NS = 1_000_000_000  # log times follow the stamps only roughly
_OTHER_CLOCK_NS = 5_000_000_000
_TAIL_NS, _LATE_NS = 3_000_000_000, 2_000_000_000
_HEAD_HEADERS = 200  # enough to include each regular topic
_TAIL_HEADERS = 20_000  # more than any node sends in that time
_TIMED_REPORTS = (topics.HEALTH, topics.RULES)  # They go on while the sensors are down.
_HEADERS = cdr.ros_topic(layout.HEADERS)


class Recording:
    """A fusenode recording. Use `own_recording` to open one.

    `node` is the description of the node that made it, `outputs` maps each topic to its message
    class, and `start_ns` and `end_ns` are its first and last stamps. Pictures are returned decoded,
    under their own topics, even if they were stored as packets.
    """

    def __init__(self, files: Mapping[Path, mcap.Description]) -> None:
        self._files = _in_capture_order({p: s for p, s in files.items() if s.last_ns is not None})
        if not self._files:
            raise InputError(f"{next(iter(files))} holds no messages; name another recording")
        path, first = next(iter(self._files.items()))
        node = _description(path, first)
        self.attachments = first.attachments
        self._stored: dict[str, type[Message]] = {}
        firsts_ns = self._find_topics()
        self.start_ns = min((ns for t, ns in firsts_ns.items() if not _is_about_node(t)), default=0)
        self.end_ns = max(summary.last_ns or 0 for summary in self._files.values())
        # In a replay, or on a robot with a clock of its own, log times say nothing of the sensors.
        self._can_seek = all(
            ns - self.start_ns < _OTHER_CLOCK_NS for t, ns in firsts_ns.items() if _is_about_node(t)
        )
        self._jumps = ClockJumps()
        if not self._can_seek or self._may_have_jumps():
            self._measure_span()
        self.outputs: dict[str, type[Message]] = {
            topics.pictures_of(topic): Image if kind is Packet else kind
            for topic, kind in self._stored.items()
        }
        self.node = completed(node, self.outputs)

    @property
    def clock_jumps(self) -> int:
        """How many clock jumps the latest call of `messages` has corrected so far."""
        return self._jumps.count

    def messages(self, wanted: Collection[str], start_ns: int = 0) -> Iterator[Message]:
        """Yields the messages of the `wanted` topics in time order, from the stamp `start_ns` on.

        Raises InputError at a message that is damaged.
        """
        stored = [topic for topic in self._stored if topics.pictures_of(topic) in wanted]
        kinds = {stream["topic"]: stream["kind"] for stream in self.node["streams"].values()}
        decoders = {
            topic: PacketDecoder(kinds.get(topics.pictures_of(topic), "camera"))
            for topic in stored
            if self._stored[topic] is Packet
        }
        seek_ns = start_ns - _SEEK_MARGIN_NS if self._can_seek else 0
        lead_in = LeadIn()
        earlier = self._stored_from(decoders, seek_ns - _LEAD_IN_NS, seek_ns)
        for message in self._read(earlier if decoders else ()):
            lead_in.add(message)
        for packet in lead_in:
            decoders[packet.topic].decode(packet)
        self._jumps = ClockJumps()
        corrected = CorrectedHeaders(self._stored_from(stored, seek_ns, math.inf), self._jumps)
        fused = self.node["sensors"]
        view_topic = fused[0] if len(fused) > 1 else USUAL_FUSION_TOPICS[0]
        for message in in_time_order(self._read(corrected if stored else ()), view_topic):
            if message.topic.startswith("node/trace/"):
                corrected.correct_trace(message)
            if isinstance(message, Audio) and message.missed:
                message.meta["gap"] = True
            decoded = (
                decoders[message.topic].picture(message) if isinstance(message, Packet) else message
            )
            if decoded and decoded.stamp_ns >= start_ns:
                yield decoded

    def _find_topics(self) -> dict[str, int]:
        """Notes each topic's message class, and returns each topic's first stamp."""
        known, firsts_ns = {_HEADERS}, {}
        for path, summary in self._files.items():
            for topic in sorted(summary.topics.keys() - known):
                for entry in islice(mcap.read_messages(path, [topic]), 1):
                    found = (s for s in _headers_in(path, [topic], entry.log_time_ns) if s.entry)
                    for stored in islice(found, 1):
                        first = _message(path, stored.header, entry)
                        self._stored[first.topic], firsts_ns[first.topic] = (
                            type(first),
                            first.stamp_ns,
                        )
                        known.add(topic)
        return firsts_ns

    def _may_have_jumps(self) -> bool:
        """Reads only the last seconds, since a jump leaves the log times wrong from then on."""
        path, summary = max(self._files.items(), key=lambda file: file[1].last_ns or 0)
        last_ns = summary.last_ns or 0
        tail = list(islice(_headers_in(path, [], max(last_ns - _TAIL_NS, 0)), _TAIL_HEADERS))
        if not tail or len(tail) == _TAIL_HEADERS or tail[0].log_ns > last_ns - _LATE_NS:
            return True
        jumps = ClockJumps(quiet=True)
        is_late = any(
            s.log_ns - s.header["stamp_ns"] > _LATE_NS for s in tail if keeps_time(s.header)
        )
        return is_late or any(jumps.count for _ in CorrectedHeaders(iter(tail), jumps))

    def _measure_span(self) -> None:
        """Finds the start and end from all the headers, when the log times are unreliable."""
        jumps, firsts_ns, last_ns = ClockJumps(quiet=True), dict[str, int](), 0
        for stored in CorrectedHeaders(self._stored_from([], 0, math.inf), jumps):
            if not _is_about_node(topic := stored.header["topic"]):
                firsts_ns.setdefault(topic, stored.header["stamp_ns"])
                last_ns = max(last_ns, stored.header["stamp_ns"])
        if jumps.count or not self._can_seek:
            self.start_ns, self.end_ns = min(firsts_ns.values(), default=0), last_ns
            self._can_seek = False

    def _read(self, in_file_order: Iterable[Stored]) -> Iterator[Message]:
        sensors_ns = self.start_ns
        for stored in in_file_order:
            if stored.entry:
                message = _message(stored.path, stored.header, stored.entry)
                if not _is_about_node(message.topic):
                    sensors_ns = max(sensors_ns, message.stamp_ns)
                elif not (self._can_seek and message.topic in _TIMED_REPORTS):
                    message.stamp_ns = sensors_ns
                yield message

    def _stored_from(
        self, wanted: Collection[str], start_ns: int, end_ns: float
    ) -> Iterator[Stored]:
        """Yields every topic's headers, each once, with the messages of the `wanted` topics."""
        latest: dict[tuple[str, int], int] = {}  # each file repeats the packets that lead into it
        for path, summary in self._files.items():
            if (summary.last_ns or 0) < start_ns or (summary.first_ns or 0) >= end_ns:
                continue
            for stored in _headers_in(path, [*map(cdr.ros_topic, wanted)], max(start_ns, 0)):
                if stored.log_ns >= end_ns:
                    return
                header = stored.header
                stream, seq = (header["topic"], header["epoch"]), header["seq"]
                if seq > (previous := latest.get(stream, seq - 1)):
                    header["missed"] = max(header.get("missed", 0), seq - previous - 1)
                    latest[stream] = seq
                    yield stored


def own_recording(path: Path) -> Recording | None:
    """Opens a fusenode recording, or returns None if `path` is another program's bag.

    Raises InputError if it is missing, empty, damaged or of a newer format.
    """
    paths = [path] if path.exists() else layout.numbered_files(path)
    if not paths:
        raise InputError(f"{path} does not exist; check the path")
    first = min((file for file in path.glob("[!.]*.mcap") if file.stat().st_size), default=None)
    if first and layout.METADATA in mcap.describe(first, attachments=False).metadata:
        # As a bag's folder, they would be played as one.
        raise InputError(f"{path} is a folder of recordings; name the files, such as {first}")
    if path.is_dir() or path.suffix.lower() != ".mcap":
        return None
    files = {file: mcap.describe(file) for file in paths if file.stat().st_size or file == path}
    if files and not any(layout.METADATA in summary.metadata for summary in files.values()):
        return None
    return Recording(files or {path: mcap.Description("", closed=False)})


def _in_capture_order(files: Mapping[Path, mcap.Description]) -> dict[Path, mcap.Description]:
    """Moves the clip of an event that was reported late to its place among the other files.

    An earlier stamp is not enough, since a clock may have jumped back. A topic's `seq` rises
    even then, so a file is moved only if its sequence numbers are lower too.
    """

    @cache
    def first_seqs(path: Path) -> dict[tuple[str, int], int]:
        headers = [stored.header for stored in islice(_headers_in(path, [], 0), _HEAD_HEADERS)]
        return {(header["topic"], header["epoch"]): header["seq"] for header in reversed(headers)}

    def is_before(path: Path, other: Path) -> bool:
        return (files[path].first_ns or 0) < (files[other].first_ns or 0) and any(
            seq < first_seqs(other).get(stream, seq) for stream, seq in first_seqs(path).items()
        )

    ordered: list[Path] = []
    for path in files:
        index = len(ordered)
        while index and is_before(path, ordered[index - 1]):
            index -= 1
        ordered.insert(index, path)
    return {path: files[path] for path in ordered}


def _description(path: Path, summary: mcap.Description) -> dict[str, Any]:
    metadata = summary.metadata.get(layout.METADATA, {})
    if metadata.get("version") != str(layout.VERSION):
        raise InputError(f"{path} has format version {metadata.get('version')}; upgrade fusenode")
    try:
        node = json.loads(metadata["node"])
        return {
            "launch": dict(node["launch"]),
            "parts": dict(node["parts"]),
            "sensors": list(node["sensors"]),
            "rig": str(node.get("rig", "")),
            "streams": {
                name: {key: str(stream[key]) for key in ("kind", "topic")}
                for name, stream in node.get("streams", {}).items()
            },
            "recognizers": {name: dict(each) for name, each in node.get("recognizers", {}).items()},
        }
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its settings cannot be read ({error!r})") from None


def _headers_in(path: Path, ros_topics: Collection[str], start_ns: int) -> Iterator[Stored]:
    """Yields each header, with the message that follows it if its topic is in `ros_topics`."""
    waiting: Stored | None = None
    for entry in mcap.read_messages(path, [_HEADERS, *ros_topics], start_ns):
        if entry.topic == _HEADERS:
            if waiting and cdr.ros_topic(waiting.header["topic"]) not in ros_topics:
                yield waiting
            waiting = Stored(path, entry.log_time_ns, _header(entry), None)
        elif waiting and waiting.log_ns == entry.log_time_ns:
            if cdr.ros_topic(waiting.header["topic"]) == entry.topic:  # unless a chunk is damaged
                yield waiting._replace(entry=entry)
            waiting = None
    if waiting and cdr.ros_topic(waiting.header["topic"]) not in ros_topics:
        yield waiting


def _header(entry: Entry) -> dict[str, Any]:
    fields = cdr.payload(entry.typename, entry.data)
    match fields:
        case dict({"topic": str(), "stamp_ns": int(), "epoch": int(), "seq": int()}):
            return fields
    raise InputError("a header in the recording is damaged")


def _is_about_node(topic: str) -> bool:
    """Reports and traces are stamped by the node's clock, which may not be the sensors' clock."""
    return topic.startswith("node/") or topic == topics.RULES


def _message(path: Path, header: dict[str, Any], entry: Entry) -> Message:
    topic, missed = header.pop("topic"), header.pop("missed", 0)
    try:
        message = codec.assemble(topic, header, cdr.payload(entry.typename, entry.data))
    except WireError as error:
        raise InputError(f"{path} is damaged at a message of {topic}: {error}") from None
    message.missed = missed
    return message
