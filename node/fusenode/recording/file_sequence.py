"""Writes a recording's files, and decides when to start the next, to pause and to resume."""

import contextlib
import copy
import errno
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.recording import layout
from fusenode.recording.lead_in import LeadIn
from fusenode.recording.options import RecordOptions, files_named
from fusenode.recording.space import CapReached, NoRoom, Space
from fusenode.recording.writer import RecordingWriter
from fusewire import Message
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

_FLUSH_PERIOD_NS = 250_000_000
_FORECAST_AFTER_NS = 2_000_000_000
_RETRY_PERIOD_NS = 1_000_000_000
_RESUME_BYTES = 2 << 20  # with less room, a resumed recording would pause again at once


class FileSequence:
    """The files of one recording. `open_file` creates each of them.

    After a disk error, the open file is closed intact, and the recording continues in the next file
    as soon as it can. `is_restart` says that an earlier recorder of this run was killed. The
    constructor raises InputError for an unusable path, and NoRoom for a full disk.
    """

    def __init__(
        self,
        options: RecordOptions,
        open_file: Callable[[Path], RecordingWriter],
        *,
        is_restart: bool,
    ) -> None:
        self.path = options.free_path(is_restart=is_restart)
        layout.make_private_folder(self.path.parent)
        self.problem: OSError | None = None  # why nothing is being written
        self.lost = 0
        self._options, self._open_file = options, open_file
        self._space = Space(options, self.path.parent, is_restart=is_restart)
        self._is_split, self._must_overwrite = options.is_split, options.overwrite
        self._split_bytes = 0.0
        self._file_count = self._closed_bytes = 0
        self._writer: RecordingWriter | None = None
        self._lead_in = LeadIn()
        self._gaps: Counter[str] = Counter()  # added to `missed` of each topic's next message
        self._unstorable = LogThrottle()
        self._syncer, self._sync = ThreadPoolExecutor(1), Future[None]()
        self._sync.set_result(None)
        self._now_ns = self._flushed_ns = 0
        self._tried_ns = -_RETRY_PERIOD_NS
        self._forecast_from_ns: int | None = None

    @property
    def written_bytes(self) -> int:
        """The size of all the files so far, including deleted ones."""
        return self._closed_bytes + self._open_bytes()

    @property
    def fault(self) -> str | None:
        """The problem in a word or two, for the health report."""
        if (problem := self.problem) is None:
            return None
        if isinstance(problem, CapReached):
            return "cap reached"
        is_full = isinstance(problem, NoRoom) or problem.errno in (errno.ENOSPC, errno.EDQUOT)
        return "disk full" if is_full else "disk error"

    def write(self, message: Message, now_ns: int) -> None:
        """Writes a message, or counts it as lost while the recording is paused."""
        self._now_ns = now_ns
        if writer := self._file_for(message):
            with self._pausing_on_error():
                self._write_to(writer, message, message.missed + self._gaps.pop(message.topic, 0))
                if self.problem:
                    writer.flush()
                    self._resume()
        else:
            self._lose(message.topic, message.missed)
        self._lead_in.add(message)

    def poll(self, now_ns: int) -> None:
        """Does the periodic work: flushes the open file, or checks for room between clips."""
        self._now_ns = now_ns
        with self._pausing_on_error():
            if self._writer and abs(now_ns - self._flushed_ns) > _FLUSH_PERIOD_NS:
                self._flush(self._writer)
            elif self._options.around and not self._writer and self._may_try():
                # Between clips, health must say whether the next one could be written.
                self._make_room(0)
                if self.fault == "disk full":
                    self._resume()

    def end_clip(self) -> None:
        """Closes the open file, because the next message does not continue it."""
        with self._pausing_on_error():
            self._end_file()
        self._lead_in = LeadIn()

    def close(self) -> None:
        """Closes the open file, and waits until it is on the disk."""
        with self._pausing_on_error():
            self._end_file()
            self._sync.result()
        self._syncer.shutdown()

    def _file_for(self, message: Message) -> RecordingWriter | None:
        if self._may_try():
            with self._pausing_on_error():
                if self._writer and self._is_full(self._writer):
                    self._end_file()
                self._make_room(message.array_bytes)
                return self._writer or self._start_file()
        return None

    def _may_try(self) -> bool:
        if self.problem is None:
            return True
        is_due = abs(self._now_ns - self._tried_ns) >= _RETRY_PERIOD_NS
        return is_due and not isinstance(self.problem, CapReached)

    def _make_room(self, size_bytes: int) -> None:
        if self.problem:
            self._tried_ns = self._now_ns
        if writer := self._writer:
            size_bytes += writer.unwritten_bytes
        else:
            layout.make_private_folder(self.path.parent)
        margin_bytes = _RESUME_BYTES if self.problem else 0
        self._space.make_room(size_bytes, self._open_bytes(), self._now_ns, margin_bytes)

    @contextlib.contextmanager
    def _pausing_on_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            was_fault, self.problem = self.fault, error.with_traceback(None)
            self._forecast_from_ns = None  # a pause would make the rate look too low
            with contextlib.suppress(OSError):  # even without its summary, a file replays
                self._end_file()
            if isinstance(error, CapReached):
                log.error("%s", error)
            elif self.fault != was_fault:
                log.error("the recording pauses, and resumes as soon as it can: %s", error)

    def _resume(self) -> None:
        self.problem = None
        log.info("the recording resumes; %d messages were lost so far", self.lost)

    def _write_to(self, writer: RecordingWriter, message: Message, missed: int) -> None:
        if missed != message.missed:
            message = copy.copy(message)
            message.missed = missed
        try:
            writer.write(message)
        except InputError as error:
            self._lose(message.topic, missed)
            if self._unstorable.should_log():
                log.error("%s; the recording marks the gap", error)

    def _lose(self, topic: str, missed_before: int) -> None:
        self._gaps[topic] += 1 + missed_before
        self.lost += 1

    def _start_file(self) -> RecordingWriter:
        for old in files_named(self.path) if self._must_overwrite else ():
            old.unlink()  # not earlier, so a run that records nothing deletes nothing
            log.info("deleted %s, to overwrite it", old)
        self._must_overwrite = False
        if self._file_count and not self._is_split:
            # Readers take the plain name for all the numbered files, if no file has that name.
            with contextlib.suppress(FileNotFoundError):
                first = self.path.rename(layout.numbered(self.path, 1))
                log.info("renamed %s to %s, as the recording goes on in parts", self.path, first)
            self._is_split = True
        path = layout.numbered(self.path, self._file_count + 1) if self._is_split else self.path
        split_bytes = (self._options.split_mb or float("inf")) * 1e6
        self._split_bytes = min(split_bytes, self._space.largest_file_bytes())
        self._writer = writer = self._open_file(path)
        self._file_count += 1
        if self._file_count == 1:
            self._forecast_from_ns = self._now_ns
        self._write_lead_in(writer)
        self._lead_in_ns, self._lead_in_bytes = writer.last_ns, writer.size_bytes
        return writer

    def _write_lead_in(self, writer: RecordingWriter) -> None:
        """Starts a file with the packets that a decoder needs.

        After a pause, these packets fill the end of the gap, so fewer messages count as lost.
        """
        gaps = {}
        for topic, count in Counter(packet.topic for packet in self._lead_in).items():
            if gap := self._gaps.pop(topic, 0):
                gaps[topic] = max(gap - count, 0)
                self.lost -= min(gap, count)
        for packet in self._lead_in:
            self._write_to(writer, packet, gaps.pop(packet.topic, packet.missed))

    def _is_full(self, writer: RecordingWriter) -> bool:
        """The lead-in is not counted, because a long one would fill each file by itself."""
        length_s = (writer.last_ns - max(writer.first_ns or 0, self._lead_in_ns)) / 1e9
        too_long = self._options.split_s is not None and length_s >= self._options.split_s
        return too_long or writer.size_bytes - self._lead_in_bytes >= self._split_bytes

    def _flush(self, writer: RecordingWriter) -> None:
        self._flushed_ns = self._now_ns
        if not os.fstat(writer.fileno()).st_nlink:
            raise FileNotFoundError(f"somebody has deleted {writer.path}")
        writer.flush()
        if self._sync.done():
            self._sync_later(os.dup(writer.fileno()))
        started_ns = self._forecast_from_ns
        if started_ns is not None and self._now_ns - started_ns > _FORECAST_AFTER_NS:
            self._log_time_left((self._now_ns - started_ns) / 1e9)
            self._forecast_from_ns = None

    def _end_file(self) -> None:
        if not (writer := self._writer):
            return
        self._writer, descriptor = None, os.dup(writer.fileno())
        try:
            writer.close()
        finally:
            for topic, missed in writer.unsaved:
                self._lose(topic, missed)
            if writer.is_empty:  # otherwise each failed attempt would leave a file
                os.close(descriptor)
                writer.path.unlink(missing_ok=True)
                self._file_count -= 1
            else:
                self._closed_bytes += writer.size_bytes
                self._space.add(writer.path, writer.size_bytes)
                self._sync_later(descriptor)

    def _open_bytes(self) -> int:
        writer = self._writer  # read once, as the health thread also calls this
        return writer.size_bytes if writer else 0

    def _sync_later(self, descriptor: int) -> None:
        """Protects the file from a power cut. A thread does it, as a disk may take seconds."""

        def sync() -> None:
            with contextlib.closing(os.fdopen(descriptor, "wb")):
                os.fdatasync(descriptor)

        previous, self._sync = self._sync, self._syncer.submit(sync)
        if previous.done():
            previous.result()  # a disk often reports an error only when it is synced

    def _log_time_left(self, elapsed_s: float) -> None:
        rate = max(self.written_bytes, 1) / elapsed_s
        hours = self._space.room_bytes(self._open_bytes()) / rate / 3600
        lasts = f"{hours:.1f} hours" if hours > 2 else f"{hours * 60:.1f} minutes"
        then = ", and then the oldest files go" if self._options.drop_oldest else ""
        log.info("writing %.2f MB/s; the free space lasts about %s%s", rate / 1e6, lasts, then)
