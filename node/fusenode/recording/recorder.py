"""The worker that records a node, for `run --record` and `record` alike."""

import difflib
import logging
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fusenode.core.description import result_topics, sensor_topics
from fusenode.core.errors import InputError
from fusenode.core.parts import Worker
from fusenode.recording import layout
from fusenode.recording.clips import ClipCutter
from fusenode.recording.file_sequence import FileSequence
from fusenode.recording.options import RecordOptions
from fusenode.recording.space import CapReached
from fusenode.recording.writer import RecordingWriter
from fusewire import Image, Message, topics
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

_TYPO_SIMILARITY = 0.9
_WRITES_PER_ARRIVAL = 2  # so that a pre-roll is written without holding up new input


class Recorder(Worker):
    """Records the node whose description, as on node/launch, is `node`.

    `options` are the fields of RecordOptions. `is_restart` says that an earlier recorder of this
    run was killed. Raises InputError for a wrong path or topic, and NoRoom for a full disk.
    """

    keeps_all = True
    sheds = False
    restarts = False  # it recovers from errors by itself, and needs time to close its file
    patience_s = 60.0  # a disk may stall for long

    def __init__(
        self, node: Mapping[str, Any], *, is_restart: bool = False, **options: Any
    ) -> None:
        self._options = chosen = RecordOptions(**options)
        asked = {*_checked([*chosen.topics, *chosen.around], node)}
        self.inputs = sorted({*_default_topics(node), *asked})
        files, zstd = _attached_files(node), chosen.compression == "zstd"

        def open_file(path: Path) -> RecordingWriter:
            return RecordingWriter(path, node, files | dict(_lessons(node)), zstd=zstd)

        self._files = FileSequence(chosen, open_file, is_restart=is_restart)
        self._clips = ClipCutter(chosen.around, chosen.pre_roll_s, chosen.post_roll_s)
        self._backlog: deque[Message | None] = deque()  # None ends a clip
        self._missed, self._losses, self._now_ns = 0, LogThrottle(), 0
        self._unseen = frozenset(asked - _published_topics(node))
        when = f" around each {' or '.join(chosen.around)}" if chosen.around else ""
        log.info("recording to %s%s", self._files.path, when)
        for topic in sorted(self._unseen):
            log.info("no part of this node publishes %s, so another program has to", topic)

    @property
    def has_reached_cap(self) -> bool:
        """Whether the recording has stopped at `max_total_mb`."""
        return isinstance(self._files.problem, CapReached)

    def status(self) -> dict[str, Any]:
        return {
            "path": str(self._files.path),
            "written_mb": round(self._files.written_bytes / 1e6, 1),
            "lost": self._missed + self._files.lost,
            "unseen": sorted(self._unseen),
        }

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if message.topic in self._unseen:
            self._unseen -= {message.topic}
        if message.missed:
            self._note_loss(message)
        if self._options.compression == "jpeg":
            message = _as_jpeg(message)
        self._backlog.extend(
            self._clips.add(message, now_ns) if self._options.around else [message]
        )
        self._write(_WRITES_PER_ARRIVAL, now_ns)
        return ()

    def poll(self, now_ns: int) -> tuple[()]:
        self._backlog.extend(self._clips.poll(now_ns))
        self._write(1, now_ns)
        self.wake_ns = now_ns if self._backlog else None
        return ()

    def finish(self) -> tuple[()]:
        """Closes the recording. Raises the OSError that stopped it early, if there was one."""
        self._backlog.extend(self._clips.finish())
        self._write(len(self._backlog), self._now_ns)
        self._files.close()
        if not self._files.written_bytes and not self._files.problem:
            log.warning(
                "recorded nothing: no %s came", " or ".join(self._options.around) or "input"
            )
        for topic in sorted(self._unseen.difference(self._options.around)):
            log.warning("no %s came, so the recording holds none; check its name", topic)
        log.info("wrote %(written_mb).1f MB; lost %(lost)d messages", self.status())
        if self._files.problem:
            raise self._files.problem
        return ()

    def _write(self, count: int, now_ns: int) -> None:
        self._now_ns = now_ns
        for _ in range(min(count, len(self._backlog))):
            if message := self._backlog.popleft():
                self._files.write(message, now_ns)
            else:
                self._files.end_clip()
        self._files.poll(now_ns)
        self.fault = self._files.fault

    def _note_loss(self, message: Message) -> None:
        self._missed += message.missed
        if self._losses.should_log():
            log.error(
                "the disk or the CPU is too slow: %d messages lost so far, last of %s; "
                "the recording marks each gap",
                self._missed,
                message.topic,
            )


def _attached_files(node: Mapping[str, Any]) -> dict[str, bytes]:
    fusion = node["launch"].get("fusion") or {}
    return {
        name: Path(table[key]).read_bytes()
        for name, table, key in layout.attached_settings(fusion)
        if table.get(key)
    }


def _lessons(node: Mapping[str, Any]) -> Iterator[tuple[str, bytes]]:
    """Yields the recognisers' present lessons. Later changes are recorded as their requests."""
    for name, part in node["parts"].items():
        try:
            if str(path := part.get("lessons")).endswith(".lessons"):
                yield layout.attached_lessons(name), Path(path).read_bytes()
        except FileNotFoundError:
            pass  # nothing has been taught
        except OSError as error:
            log.warning(
                "the lessons of %s are left out: %s; record as the node's user", name, error
            )


def _default_topics(node: Mapping[str, Any]) -> Iterator[str]:
    """Yields every topic but the pictures that can be made again, from packets or by a worker."""
    published = _published_topics(node)
    yield topics.HEALTH
    # Other hosts, and programs such as the ROS bridge, may bring inputs and results too.
    wanted = (topic for part in node["parts"].values() for topic in part["inputs"])
    yield from {*sensor_topics(node), *result_topics(node), *wanted} - published
    for part in node["parts"].values():
        for topic, kind in part["outputs"].items():
            derived = part["role"] == "worker" or topics.packets_of(topic) in published
            if not (kind == Image.kind and derived) and topic != topics.CLOCK:
                yield topic


def _checked(asked: Iterable[str], node: Mapping[str, Any]) -> Iterator[str]:
    """Yields the topics to record for `asked`, and raises InputError for a likely misspelling.

    An unknown name is accepted otherwise, because another program may publish it.
    """
    published = _published_topics(node)
    results = {topics.FUSED, topics.VARIANCE, *result_topics(node)}
    for part in node["parts"].values():
        results.update(part["outputs"] if part["role"] == "worker" else ())
    for topic in asked:
        is_known = topic in published or topic in results or topic in sensor_topics(node)
        is_numbered = any(map(str.isdigit, topic))  # such as speech2/hypothesis
        near = difflib.get_close_matches(topic, results, 1, _TYPO_SIMILARITY)
        if near and not (is_known or is_numbered):
            raise InputError(f"nothing publishes {topic}; did you mean {near[0]}?")
        if topic not in published and topic.partition("/")[0] in {
            t.partition("/")[0] for t in published
        }:
            raise InputError(
                f"nothing publishes {topic}; the node has {', '.join(sorted(published))}"
            )
        if topics.packets_of(topic) not in published:
            yield topic


def _published_topics(node: Mapping[str, Any]) -> set[str]:
    return {topic for part in node["parts"].values() for topic in part["outputs"]}


def _as_jpeg(message: Message) -> Message:
    from fusenode.hosts import coding  # imported late, because it loads OpenCV

    if not coding.suits_jpeg(message):
        return message
    packet = coding.encode(message, topics.packets_of(message.topic), lossy=True)
    packet.missed, packet.meta = message.missed, message.meta | {"lossy": True}
    return packet
