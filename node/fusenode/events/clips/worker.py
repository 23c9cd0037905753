"""The part `clips`, which remembers the last seconds, and saves them when an alarm starts."""

import copy
import heapq
import logging
import math
import os
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Worker
from fusenode.events import drawing
from fusenode.events.archive import THUMBNAIL, Archive
from fusenode.events.clips.clip_writer import ClipWriter, unfinished_ids
from fusenode.events.clips.growing_video import Picture
from fusenode.events.rules.alarm import Alarm, ended, from_id
from fusewire import Audio, Hypothesis, Image, Message, State, topics

log = logging.getLogger(__name__)

_S = 1_000_000_000
_LONGEST_BUILD_UP_NS = 10 * _S  # A video shows at most this much of a rule's `for_s`.
_LONGEST_DELAY_NS = 10 * _S  # of an alarm, after the pictures that raised it
_PATIENCE_NS = 3 * _S  # for late pictures, and for the end of an alarm that is no longer listed
_OVERTAKING_NS = _S // 2  # by which rules/status may arrive before the alarm that it lists
_PRUNING_PERIOD_NS = 3600 * _S


@dataclass
class _Clip:
    """The times `from_ns` and `until_ns` are stamps. The others are on the node's clock."""

    alarm: Alarm
    writer: ClipWriter
    from_ns: int
    until_ns: int
    listed_ns: int  # when rules/status last named it
    deadline_ns: int = 0
    is_filming: bool = False
    has_thumbnail: bool = False
    is_interrupted: bool = False  # by the death of an earlier process


class ClipsWorker(Worker):
    """`picture` and `sound` are topics, if the rig has them. The rest are the keys of [clips].

    Recent pictures are kept as JPEG, which costs much less than encoding video all the time.
    Raises InputError if the folder cannot be written.
    """

    sheds = False
    restarts = False  # It recovers from errors by itself, and needs time to close its files.

    def __init__(
        self,
        folder: str,
        picture: str | None,
        sound: str | None,
        pre_roll_s: float,
        post_roll_s: float,
        max_length_s: float,
        max_age_days: float,
        max_total_mb: float,
        max_side: int,
        rate_hz: float,
    ) -> None:
        self._archive = Archive(_writable(Path(folder)))
        self.inputs = [topics.ALARM, topics.RULES, *filter(None, (picture, sound))]
        self._pre_roll_ns, self._post_roll_ns = round(pre_roll_s * _S), round(post_roll_s * _S)
        self._max_length_ns = round(max_length_s * _S)
        self._limits = max_age_days * 86_400, max_total_mb * 1e6
        self._max_side, self._rate_hz = max_side, rate_hz
        self._recent: dict[type, deque[Any]] = {
            kind: deque() for kind, topic in ((Picture, picture), (Audio, sound)) if topic
        }
        self._last_slot: int | None = None
        self._first_stamp_ns: int | None = None
        self._zones: Mapping[str, Any] = {}
        self._clips: dict[str, _Clip] = {}
        self._unheard_ns: dict[str, int] = {}  # when each alarm without a clip was first listed
        self._writers: list[ClipWriter] = []  # until their threads have ended
        self._left_unfinished = unfinished_ids(self._archive.folder)
        self._pruner = threading.Thread()
        self._prune_at_ns = self._saved = 0
        self._error: str | None = None

    def status(self) -> dict[str, Any]:
        return {"folder": str(self._archive.folder), "saved": self._saved, "error": self._error}

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        self._resume_unfinished(now_ns)
        if isinstance(message, Image):
            if self._is_due(message.stamp_ns):
                jpeg = drawing.as_jpeg(drawing.scaled_down(message.data, self._max_side))
                self._add(Picture(message.stamp_ns, jpeg))
        elif isinstance(message, Audio):
            kept = copy.copy(message)
            kept.data = message.data.copy()  # The array may be in shared memory.
            self._add(kept)
        elif isinstance(message, Hypothesis):
            self._take_alarm(dict(message.data), now_ns)
        elif isinstance(message, State):
            self._take_status(message.data, now_ns)
        return ()

    def poll(self, now_ns: int) -> tuple[()]:
        self._resume_unfinished(now_ns)
        for clip in list(self._clips.values()):
            has_passed = all(r and r[-1].stamp_ns > clip.until_ns for r in self._recent.values())
            if has_passed or now_ns > clip.deadline_ns:
                self._end_video(clip)
        for writer in [each for each in self._writers if not each.thread.is_alive()]:
            self._writers.remove(writer)
            self._saved += not writer.error
            self._error, self._prune_at_ns = writer.error, now_ns
        self._error = next((each.error for each in self._writers if each.error), self._error)
        self.fault = self._error and "cannot write"
        if now_ns >= self._prune_at_ns and not self._pruner.is_alive():
            self._prune_at_ns = now_ns + _PRUNING_PERIOD_NS
            self._pruner = threading.Thread(target=self._prune, name="pruning", daemon=True)
            self._pruner.start()
        return ()

    def finish(self) -> tuple[()]:
        for clip in list(self._clips.values()):
            self._take_alarm(ended(clip.alarm, "stopped"), 0)
            self._end_video(clip)
        for writer in self._writers:
            writer.thread.join()
        self._prune()
        return ()

    def _is_due(self, stamp_ns: int) -> bool:
        """Takes the first picture of each period. They start early, since stamps jitter."""
        self._first_stamp_ns = self._first_stamp_ns or stamp_ns
        slot = math.floor((stamp_ns - self._first_stamp_ns) / _S * self._rate_hz + 0.25)
        is_new, self._last_slot = slot != self._last_slot, slot
        return is_new

    def _add(self, item: Picture | Audio) -> None:
        (recent := self._recent[type(item)]).append(item)
        kept_ns = self._pre_roll_ns + _LONGEST_BUILD_UP_NS + _LONGEST_DELAY_NS
        while abs(item.stamp_ns - recent[0].stamp_ns) > kept_ns:
            recent.popleft()
        for clip in self._clips.values():
            if clip.is_filming:
                self._film(clip, item)

    def _film(self, clip: _Clip, item: Picture | Audio) -> None:
        if clip.from_ns <= item.stamp_ns <= clip.until_ns:
            if isinstance(item, Picture) and not clip.has_thumbnail:
                self._add_thumbnail(clip, item)
            clip.writer.add(item)

    def _add_thumbnail(self, clip: _Clip, picture: Picture) -> None:
        clip.has_thumbnail = True
        clip.writer.add_thumbnail(picture, self._zones)

    def _take_alarm(self, alarm: Alarm, now_ns: int) -> None:
        if not (clip := self._clips.get(alarm["id"])):
            is_new = not self._archive.read(alarm["id"])
            clip = self._open(alarm, now_ns, is_filming=is_new)
        elif not clip.alarm["final"]:
            clip.alarm = alarm
            clip.writer.revise(alarm)
        if alarm["final"]:
            clip.until_ns = min(clip.until_ns, alarm["end_ns"] + self._post_roll_ns)
            clip.deadline_ns = min(clip.deadline_ns, now_ns + self._post_roll_ns + _PATIENCE_NS)

    def _open(self, alarm: Alarm, now_ns: int, *, is_filming: bool) -> _Clip:
        writer = ClipWriter(self._archive, alarm, self._rate_hz, set(self._recent))
        self._writers.append(writer)
        raised_ns = alarm["raised_ns"]
        from_ns = max(alarm["start_ns"], raised_ns - _LONGEST_BUILD_UP_NS) - self._pre_roll_ns
        until_ns = raised_ns + self._max_length_ns
        if alarm["final"]:
            until_ns = min(until_ns, alarm["end_ns"] + self._post_roll_ns)
        clip = self._clips[alarm["id"]] = _Clip(alarm, writer, from_ns, until_ns, now_ns)
        if not is_filming:
            clip.is_interrupted = not alarm["final"]
            clip.has_thumbnail = bool(self._archive.path(alarm["id"], THUMBNAIL))
            writer.end_video()
            return clip
        if pictures := [
            each for each in self._recent.get(Picture, ()) if each.stamp_ns <= until_ns
        ]:
            self._add_thumbnail(clip, min(pictures, key=lambda p: abs(p.stamp_ns - raised_ns)))
        self._start_filming(clip, now_ns)
        return clip

    def _start_filming(self, clip: _Clip, now_ns: int) -> None:
        clip.is_filming, clip.deadline_ns = True, now_ns + self._max_length_ns + _PATIENCE_NS
        for item in heapq.merge(*self._recent.values(), key=lambda item: item.stamp_ns):
            self._film(clip, item)

    def _take_status(self, status: Mapping[str, Any], now_ns: int) -> None:
        """Catches up with the starts and the ends of alarms for which this part was not running."""
        self._zones, rules = status["zones"], status["rules"]
        listed = {alarm_id: name for name, rule in rules.items() for alarm_id in rule["alarms"]}
        self._unheard_ns = {
            alarm_id: self._unheard_ns.get(alarm_id, now_ns)
            for alarm_id in listed.keys() - self._clips.keys()
        }
        for alarm_id, since_ns in self._unheard_ns.items():
            if now_ns - since_ns >= _OVERTAKING_NS:
                name = listed[alarm_id]
                self._take_alarm(from_id(alarm_id, name, rules[name]["zone"]), now_ns)
        for alarm_id, clip in self._clips.items():
            if clip.alarm["final"]:
                continue
            if alarm_id in listed:
                clip.listed_ns = now_ns
                if clip.is_interrupted:
                    clip.is_interrupted = False
                    clip.writer.resume_video()
                    self._start_filming(clip, now_ns)
            elif now_ns - clip.listed_ns > _PATIENCE_NS:
                self._take_alarm(ended(clip.alarm, "stopped"), now_ns)

    def _end_video(self, clip: _Clip) -> None:
        if clip.is_filming:
            clip.is_filming = False
            clip.writer.end_video()
        if clip.alarm["final"]:
            clip.writer.close()
            del self._clips[clip.alarm["id"]]

    def _resume_unfinished(self, now_ns: int) -> None:
        while self._left_unfinished:
            if stored := self._archive.read(self._left_unfinished.pop()):
                del stored["clip"]
                self._open(stored, now_ns, is_filming=False)

    def _prune(self) -> None:
        try:
            self._archive.prune(*self._limits, keep=unfinished_ids(self._archive.folder))
        except OSError as error:
            log.error("cannot delete old clips in %s: %s", self._archive.folder, error.strerror)


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {folder}: {error.strerror}; choose another folder") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"no permission to write in {folder}; choose another folder")
    return folder
