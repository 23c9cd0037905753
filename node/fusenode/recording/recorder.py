"""The worker that records a node, for `run --record` and `record` alike."""

import difflib
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Worker
from fusenode.recording import layout
from fusenode.recording.gate import EventGate
from fusenode.recording.options import RecordOptions
from fusenode.recording.series import Series
from fusenode.recording.space import CapReached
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
_LIKENESS_OF_A_TYPO = 0.9
_CATCH_UP = 2  # writes for each arrival, so that a pre-roll drains without holding up new input


class Recorder(Worker):
    """`node` is the node's description, as on node/launch."""

    keeps_all = True
    sheds = False
    restarts = False  # it outlasts errors by itself, and must not be hurried as it ends
    patience_s = 60.0  # a disk may stall for long

    def __init__(self, node: Mapping[str, Any], **options: Any) -> None:
        self._options = chosen = RecordOptions(**options)
        asked = {*_checked([*chosen.topics, *chosen.around], node)}
        self.inputs = sorted({*_worth_recording(node), *asked})
        files, zstd = _attached_files(node), chosen.compression == "zstd"
        self._series = Series(chosen, partial(RecordingWriter, node=node, files=files, zstd=zstd))
        self._gate = EventGate(chosen.around, chosen.pre_roll_s, chosen.post_roll_s)
        self._backlog: deque[Message | None] = deque()  # None ends a clip
        self._missed, self._losses, self._now_ns = 0, Tally(), 0
        self._unseen = frozenset(asked - _offered(node))
        when = f" around each {' or '.join(chosen.around)}" if chosen.around else ""
        log.info("recording to %s%s", self._series.path, when)
        for topic in sorted(self._unseen):
            log.info("no part of this node publishes %s, so another program has to", topic)

    @property
    def has_reached_cap(self) -> bool:
        return isinstance(self._series.problem, CapReached)

    def status(self) -> dict[str, Any]:
        return {
            "path": str(self._series.path),
            "written_mb": round(self._series.written_bytes / 1e6, 1),
            "lost": self._missed + self._series.lost,
            "unseen": sorted(self._unseen),
        }

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if message.topic in self._unseen:
            self._unseen -= {message.topic}
        if message.missed:
            self._note_loss(message)
        if self._options.compression == "jpeg":
            message = _as_jpeg(message)
        self._backlog.extend(self._gate.add(message, now_ns) if self._options.around else [message])
        self._write(_CATCH_UP, now_ns)
        return ()

    def poll(self, now_ns: int) -> tuple[()]:
        self._backlog.extend(self._gate.poll(now_ns))
        self._write(1, now_ns)
        self.wake_ns = now_ns if self._backlog else None
        return ()

    def finish(self) -> tuple[()]:
        """Raises the reason if the recording has stopped short of the end."""
        self._backlog.extend(self._gate.finish())
        self._write(len(self._backlog), self._now_ns)
        self._series.close()
        if not self._series.written_bytes and not self._series.problem:
            log.warning(
                "recorded nothing: no %s came", " or ".join(self._options.around) or "input"
            )
        for topic in sorted(self._unseen.difference(self._options.around)):
            log.warning("no %s came, so the recording holds none; check its name", topic)
        log.info("wrote %(written_mb).1f MB; lost %(lost)d messages", self.status())
        if self._series.problem:
            raise self._series.problem
        return ()

    def _write(self, count: int, now_ns: int) -> None:
        self._now_ns = now_ns
        for _ in range(min(count, len(self._backlog))):
            if message := self._backlog.popleft():
                self._series.write(message, now_ns)
            else:
                self._series.end_clip()
        self._series.poll(now_ns)
        self.fault = self._series.fault

    def _note_loss(self, message: Message) -> None:
        self._missed += message.missed
        if self._losses.is_news():
            log.error(
                "the disk or the CPU is too slow: %d messages lost so far, last of %s; "
                "the recording marks each gap",
                self._missed,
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
    """Other programs may publish under names of their own, but not under near misses of ours."""
    offered = _offered(node)
    results = {topics.FUSED, topics.VARIANCE, topics.SPEECH, topics.OBJECTS, topics.ACTIVITY}
    for part in node["parts"].values():
        results.update(part["outputs"] if part["role"] == "worker" else ())
    for topic in asked:
        is_known = topic in offered or topic in results or topic in _FROM_OUTSIDE
        is_numbered = any(map(str.isdigit, topic))  # such as speech2/hypothesis
        near = difflib.get_close_matches(topic, results, 1, _LIKENESS_OF_A_TYPO)
        if near and not (is_known or is_numbered):
            raise InputError(f"nothing publishes {topic}; did you mean {near[0]}?")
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
