"""The worker that records a node, for `run --record` and `record` alike."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fusenode.errors import InputError
from fusenode.parts import Worker
from fusenode.recording import layout
from fusenode.recording.gate import EventGate
from fusenode.recording.options import RecordOptions
from fusenode.recording.series import Series
from fusenode.recording.writer import RecordingWriter
from fusewire import Image, Message, topics
from fusewire.tally import Tally

log = logging.getLogger(__name__)

_FROM_OUTSIDE = (
    topics.CAMERA,
    topics.IR,
    topics.MIC,
    topics.SPEECH,
    topics.OBJECTS,
    topics.ACTIVITY,
)
_CATCH_UP = 2  # writes for each arrival, so that a pre-roll drains without holding up new input


class Recorder(Worker):
    """`node` is the node's description, as on node/launch."""

    keeps_all = True
    sheds = restarts = False
    patience_s = 60.0  # a disk may stall for long

    def __init__(self, node: Mapping[str, Any], **options: Any) -> None:
        self._options = chosen = RecordOptions(**options)
        asked = _checked([*chosen.topics, *chosen.around], node)
        self.inputs = sorted({*_worth_recording(node), *asked})
        files, zstd = _attached_files(node), chosen.compression == "zstd"
        self._series = Series(chosen, partial(RecordingWriter, node=node, files=files, zstd=zstd))
        self._gate = EventGate(chosen.around, chosen.pre_roll_s, chosen.post_roll_s)
        self._backlog: deque[tuple[Message, bool]] = deque()
        self._lost, self._losses = 0, Tally()
        when = f" around each {' or '.join(chosen.around)}" if chosen.around else ""
        log.info("recording to %s%s", self._series.path, when)

    def status(self) -> dict[str, Any]:
        written_mb = round(self._series.written_bytes / 1e6, 1)
        return {"path": str(self._series.path), "written_mb": written_mb, "lost": self._lost}

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if message.missed:
            self._note_loss(message)
        if self._options.compression == "jpeg":
            message = _as_jpeg(message)
        if self._options.around:
            was_short = self._gate.is_short_of_memory
            self._backlog.extend(self._gate.add(message))
            if self._gate.is_short_of_memory and not was_short:
                log.warning("the pre-roll is cut to 1 GiB; shorten it, or set compression")
        else:
            self._backlog.append((message, True))
        self._write(_CATCH_UP)
        return ()

    def poll(self, now_ns: int) -> tuple[()]:
        self._write(1)
        self.wake_ns = now_ns if self._backlog else None
        return ()

    def finish(self) -> tuple[()]:
        self._write(len(self._backlog))
        self._series.close()
        if not self._series.written_bytes:
            log.warning(
                "recorded nothing: no %s came", " or ".join(self._options.around) or "input"
            )
        log.info("wrote %.1f MB; lost %d messages", self._series.written_bytes / 1e6, self._lost)
        return ()

    def _write(self, count: int) -> None:
        while self._backlog and count:
            message, kept = self._backlog.popleft()
            if kept:
                self._series.write(message)
                count -= 1
            else:
                self._series.end_file()
                self._series.pass_over(message)
        if self._options.around and not self._backlog and not self._gate.is_open:
            self._series.end_file()
        self._series.flush_if_due()

    def _note_loss(self, message: Message) -> None:
        self._lost += message.missed
        if self._losses.is_news():
            log.error(
                "the disk or the CPU is too slow: %d messages lost so far, last of %s; "
                "the recording marks each gap",
                self._lost,
                message.topic,
            )


def _attached_files(node: Mapping[str, Any]) -> dict[str, bytes]:
    fusion = node["launch"].get("fusion") or {}
    return {
        key: Path(fusion[key]).read_bytes() for key in layout.ATTACHED_SETTINGS if fusion.get(key)
    }


def _worth_recording(node: Mapping[str, Any]) -> Iterator[str]:
    """All but the pictures that can be made again: from packets, or by a worker."""
    offered = _offered(node)
    yield topics.HEALTH
    # Other hosts, and programs such as the ROS bridge, may bring inputs and results too.
    wanted = (topic for part in node["parts"].values() for topic in part["inputs"])
    yield from {*_FROM_OUTSIDE, *wanted} - offered
    for part in node["parts"].values():
        for topic, kind in part["outputs"].items():
            derived = part["role"] == "worker" or topics.packets_of(topic) in offered
            if not (kind == Image.kind and derived) and topic != topics.CLOCK:
                yield topic


def _checked(asked: Iterable[str], node: Mapping[str, Any]) -> Iterator[str]:
    offered = _offered(node)
    for topic in asked:
        if topic not in offered and topic.partition("/")[0] in {
            t.partition("/")[0] for t in offered
        }:
            raise InputError(
                f"nothing publishes {topic}; the node has {', '.join(sorted(offered))}"
            )
        if topics.packets_of(topic) not in offered:
            yield topic


def _offered(node: Mapping[str, Any]) -> set[str]:
    return {topic for part in node["parts"].values() for topic in part["outputs"]}


def _as_jpeg(message: Message) -> Message:
    from fusenode.hosts import coding  # only now, as it loads OpenCV

    if not coding.suits_jpeg(message):
        return message
    packet = coding.encode(message, topics.packets_of(message.topic), lossy=True)
    packet.missed, packet.meta = message.missed, message.meta | {"lossy": True}
    return packet
