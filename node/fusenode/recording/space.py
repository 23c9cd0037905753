"""Decides whether a recording has room, and which of its old files may be deleted for that.

`drop_oldest` allows new recordings to replace old ones. It does not allow another program to
push them all off the disk. So old files are deleted for disk space only under these rules:

- The deletion must bring the free space back to `keep_free_mb`.
- It happens at once only if the shortage is small, and the space that earlier deletions freed
  went mostly to the recording. Otherwise another program is writing, and may soon clear up.
  The recording then pauses, and files are deleted only if the shortage lasts.
- Other programs never get more than half of the space that the recordings have had.
"""

import logging
import shutil
from collections import deque
from pathlib import Path

from fusenode.recording.options import RecordOptions

log = logging.getLogger(__name__)

PATIENCE_NS = 60_000_000_000
_FILES_IN_ROTATION = 10
_FILE_OVERHEAD_BYTES = 512 << 10  # what opening a file takes from the disk


class NoRoom(OSError):
    """There is no space to continue the recording. What was written is intact."""


class CapReached(NoRoom):
    """The recording has reached `max_total_mb`. Unlike a full disk, this is permanent."""


class Space:
    """Accounts for a recording's files in `folder`. Raises NoRoom if the disk is already full."""

    def __init__(self, options: RecordOptions, folder: Path, *, is_restart: bool) -> None:
        self._options, self._folder = options, folder
        self._cap_bytes = (options.max_total_mb or float("inf")) * 1e6
        self._deletable: deque[tuple[Path, int]] = deque()
        self._closed_bytes = self._peak_bytes = 0
        self._added_bytes = 0  # of all files, deleted ones included
        self._next_deletion_at_bytes = 0  # how much must be written before deleting for space again
        self._short_since_ns: int | None = None
        # Earlier runs' files count too. Otherwise each restart would add `max_total_mb` more.
        for file in options.earlier_files(is_restart=is_restart) if options.drop_oldest else ():
            self.add(file, file.stat().st_size)
        if self._spare_disk_bytes() + self._closed_bytes < 0:
            raise self._disk_full()

    def add(self, file: Path, size_bytes: int) -> None:
        """Counts a file that has been closed."""
        self._added_bytes += size_bytes
        self._closed_bytes += size_bytes
        self._peak_bytes = max(self._peak_bytes, self._closed_bytes)
        if self._options.drop_oldest:
            self._deletable.append((file, size_bytes))

    def largest_file_bytes(self) -> float:
        """The size limit of a file. With `drop_oldest` it is small, so deletions lose little."""
        if not self._options.drop_oldest:
            return float("inf")
        disk_bytes = max(self._peak_bytes, self._closed_bytes + self._spare_disk_bytes())
        return min(self._cap_bytes, disk_bytes) / _FILES_IN_ROTATION

    def room_bytes(self, open_bytes: int) -> float:
        """How much more can be written, when the open file has `open_bytes`."""
        return min(self._cap_bytes - self._closed_bytes - open_bytes, self._spare_disk_bytes())

    def make_room(self, size_bytes: int, open_bytes: int, now_ns: int, margin_bytes: int) -> None:
        """Raises NoRoom unless `size_bytes` fit, with `margin_bytes` more on the disk.

        `open_bytes` is the size of the open file.
        """
        if size_bytes + margin_bytes > self._spare_disk_bytes():
            self._free_disk(size_bytes, open_bytes, now_ns, margin_bytes)
        self._short_since_ns = None
        allowed_bytes = self._cap_bytes - open_bytes - size_bytes
        if self._closed_bytes > allowed_bytes:
            cap = f"its cap of {self._options.max_total_mb:g} MB"
            if allowed_bytes < 0 or not self._options.drop_oldest:
                raise CapReached(f"the recording stops at {cap}")
            self._forget_vanished_files()
            self._delete(self._closed_bytes - allowed_bytes, f"to keep the recording under {cap}")

    def _free_disk(self, size_bytes: int, open_bytes: int, now_ns: int, margin_bytes: int) -> None:
        if self._short_since_ns is None:
            self._short_since_ns = now_ns
        self._forget_vanished_files()
        short_bytes = size_bytes + margin_bytes - self._spare_disk_bytes()
        closed_bytes, written_bytes = self._closed_bytes, self._added_bytes + open_bytes
        helps = self._deletable and short_bytes <= closed_bytes
        if not helps or closed_bytes + open_bytes - short_bytes < self._peak_bytes / 2:
            raise self._disk_full()
        has_lasted = now_ns - self._short_since_ns >= PATIENCE_NS
        own_need_bytes = size_bytes + _FILE_OVERHEAD_BYTES
        is_small = short_bytes <= max(self._deletable[0][1], own_need_bytes) + margin_bytes
        has_used_freed_space = written_bytes + own_need_bytes >= self._next_deletion_at_bytes
        if not (has_lasted or (is_small and has_used_freed_space)):
            raise self._disk_full()
        self._delete(short_bytes, f"to leave {self._options.keep_free_mb:g} MB free")
        to_use_bytes = (closed_bytes - self._closed_bytes) // 2
        self._next_deletion_at_bytes = (
            0 if has_lasted else max(self._next_deletion_at_bytes, written_bytes) + to_use_bytes
        )

    def _delete(self, size_bytes: float, why: str) -> None:
        while size_bytes > 0:
            file, file_bytes = self._deletable[0]
            file.unlink(missing_ok=True)
            log.info("deleted %s (%.1f MB) %s", file, file_bytes / 1e6, why)
            self._deletable.popleft()
            self._closed_bytes -= file_bytes
            size_bytes -= file_bytes

    def _forget_vanished_files(self) -> None:
        """Stops counting the files that the user has deleted or moved."""
        files, self._deletable = self._deletable, deque()
        for file, size_bytes in files:
            if file.exists():
                self._deletable.append((file, size_bytes))
            else:
                self._closed_bytes -= size_bytes
                self._peak_bytes -= size_bytes

    def _spare_disk_bytes(self) -> float:
        return shutil.disk_usage(self._folder).free - self._options.keep_free_mb * 1e6

    def _disk_full(self) -> NoRoom:
        return NoRoom(
            f"there is no room to record and leave {self._options.keep_free_mb:g} MB free "
            f"in {self._folder}; free some space"
        )
