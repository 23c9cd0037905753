"""Writes the files of one alarm, on a thread of its own."""

import fcntl
import logging
import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fusenode.events import drawing
from fusenode.events.archive import THUMBNAIL, VIDEO, Archive
from fusenode.events.clips.growing_video import GrowingVideo, Picture, complete
from fusenode.events.rules.alarm import Alarm
from fusewire import Audio

log = logging.getLogger(__name__)

_MARKER = ".unfinished"
_NICENESS = 10  # as for a recogniser, so that several videos at once cannot starve one
_THUMBNAIL_SIDE = 320
_SOUND_WAIT_NS = 1_000_000_000


def unfinished_ids(folder: Path) -> list[str]:
    """The alarms whose files are being written, or were when their process was killed."""
    return sorted(path.name[1:].removesuffix(_MARKER) for path in folder.glob(f".*{_MARKER}"))


class ClipWriter:
    """Its methods return at once, and are carried out in order.

    A marker file exists, and is locked, until `close`. If the alarm has a record already, the
    writer continues from that, `end_video` repairs its video, and `resume_video` extends it.

    Args:
        archive: The folder.
        alarm: The alarm's latest revision.
        rate_hz: The video's nominal frame rate.
        expected: The kinds of item that will come: `Picture`, `Audio` or both.

    Attributes:
        error: What went wrong, if anything.
    """

    def __init__(self, archive: Archive, alarm: Alarm, rate_hz: float, expected: set[type]) -> None:
        self.error: str | None = None
        self._archive, self._rate_hz, self._expected = archive, rate_hz, expected
        self._alarm, self._id = alarm, alarm["id"]
        self._clip: dict[str, Any] | None = None
        self._path = archive.folder / f"{self._id}{VIDEO}"
        self._rest_path = archive.folder / f".{self._id}.rest{VIDEO}"
        self._video: GrowingVideo | None = None
        self._early: list[Picture | Audio] | None = []  # None once the file has been created
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.thread = threading.Thread(target=self._run, name="clip", daemon=True)
        self.thread.start()

    def add_thumbnail(self, picture: Picture, zones: Mapping[str, Any]) -> None:
        self._tasks.put(partial(self._write_thumbnail, picture, zones))

    def add(self, item: Picture | Audio) -> None:
        self._tasks.put(partial(self._add, item))

    def revise(self, alarm: Alarm) -> None:
        self._tasks.put(partial(self._revise, alarm))

    def end_video(self) -> None:
        self._tasks.put(self._close_video)
        self._tasks.put(self._complete_video)

    def resume_video(self) -> None:
        """The items that follow are appended to the video that `end_video` has completed."""
        self._tasks.put(self._await_items)

    def close(self) -> None:
        self._tasks.put(None)

    def _run(self) -> None:
        os.nice(_NICENESS)  # On Linux, this concerns only the calling thread.
        marker = self._archive.folder / f".{self._id}{_MARKER}"
        with self._reporting_errors():
            self._archive.folder.mkdir(0o700, parents=True, exist_ok=True)
            with marker.open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # Another node may be writing this very alarm.
                self._begin()
                for task in iter(self._tasks.get, None):
                    with self._reporting_errors():
                        task()
                if not self._clip or self._clip["complete"]:  # or else the next start tries again
                    marker.unlink(missing_ok=True)
                return
        for _ in iter(self._tasks.get, None):
            pass

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # FFmpeg's errors are of many classes.
            if not self.error:
                self.error = getattr(error, "strerror", None) or repr(error)
                log.error("cannot write all of %s: %s", self._path, self.error)

    def _begin(self) -> None:
        if stored := self._archive.read(self._id):
            self._clip = stored.pop("clip")
            if stored["final"]:
                self._alarm = stored
        self._revise(self._alarm)

    def _revise(self, alarm: Alarm) -> None:
        self._alarm = alarm
        self._archive.write(alarm, self._clip)

    def _write_thumbnail(self, picture: Picture, zones: Mapping[str, Any]) -> None:
        jpeg = drawing.snapshot(picture.decoded(), self._alarm, zones, _THUMBNAIL_SIDE)
        self._archive.write_file(self._id, THUMBNAIL, jpeg)

    def _await_items(self) -> None:
        self._early = []

    def _add(self, item: Picture | Audio) -> None:
        if self._early is None:
            if self._video:
                self._video.add(item)
            return
        # The tracks are fixed when the file is created, so it waits for an example of each.
        self._early.append(item)
        waited_ns = item.stamp_ns - self._early[0].stamp_ns
        is_soundless = isinstance(item, Picture) and waited_ns > _SOUND_WAIT_NS
        if is_soundless or self._expected <= {type(self._early[0]), type(item)}:
            self._create_video()

    def _create_video(self) -> None:
        early, self._early = self._early, None
        if not early:
            return
        picture = next((item for item in early if isinstance(item, Picture)), None)
        sound = next((item for item in early if isinstance(item, Audio)), None)
        path = self._rest_path if self._clip else self._path
        start_ns = self._clip["start_ns"] if self._clip else (picture or early[0]).stamp_ns
        self._clip = {"start_ns": start_ns, "duration_s": None, "complete": False}
        self._revise(self._alarm)
        self._video = GrowingVideo(path, self._rate_hz, picture, sound)
        for item in early:
            self._video.add(item)

    def _close_video(self) -> None:
        self._create_video()
        video, self._video = self._video, None
        if video:
            video.close()

    def _complete_video(self) -> None:
        if not self._clip or self._clip["complete"]:
            return
        if duration_s := complete(self._path, self._rest_path):
            self._clip |= {"duration_s": duration_s, "complete": True}
        else:
            self._path.unlink(missing_ok=True)
            self._clip = None
        self._revise(self._alarm)
