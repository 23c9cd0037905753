"""The folder of past alarms. Each has up to three files: ID.json, ID.jpg and ID.mp4."""

import json
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fusenode.core.files import PARTIAL, read_json, replacing
from fusenode.events.names import parse_id

SUFFIXES = VIDEO, THUMBNAIL, RECORD = ".mp4", ".jpg", ".json"
_PARTIAL_AGE_S = 3600
_KEYS = {"rule", "clip"}


class Entry(NamedTuple):
    """One alarm in the folder. Its `day`, such as "2027-01-04", is in the local time zone."""

    id: str
    rule: str
    start_ns: int  # to the millisecond
    day: str


class Archive:
    """Lists, reads, writes and prunes the alarms in a folder, which need not exist yet."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self._rules: dict[str, str] = {}  # by their safe names

    def entries(self) -> list[Entry]:
        """Returns the alarms, newest first. It reads only one file for each rule."""
        entries = []
        for alarm_id in sorted(self._names_ending(RECORD), reverse=True):
            if not (parsed := parse_id(alarm_id)):
                continue
            start, safe_name = parsed
            if safe_name not in self._rules and (record := self.read(alarm_id)):
                self._rules[safe_name] = str(record["rule"])
            start_s = start.timestamp()
            day = time.strftime("%Y-%m-%d", time.localtime(start_s))
            rule = self._rules.get(safe_name, safe_name)
            entries.append(Entry(alarm_id, rule, round(start_s * 1000) * 10**6, day))
        return entries

    def path(self, alarm_id: str, suffix: str) -> Path | None:
        """Returns one of an alarm's files if it exists. The arguments may come from anybody."""
        if suffix not in SUFFIXES or not parse_id(alarm_id):
            return None
        path = self.folder / f"{alarm_id}{suffix}"
        return path if path.is_file() and not path.is_symlink() else None

    def read(self, alarm_id: str) -> dict[str, Any] | None:
        """Returns the alarm's latest revision with its `clip`, or None if there is no such file."""
        with suppress(OSError, ValueError):
            record = read_json(path) if (path := self.path(alarm_id, RECORD)) else None
            if isinstance(record, dict) and record.get("id") == alarm_id and record.keys() >= _KEYS:
                return record
        return None

    def write(self, alarm: Mapping[str, Any], clip: Mapping[str, Any] | None) -> None:
        """Stores a revision of an alarm in place of the one before."""
        text = json.dumps({**alarm, "clip": clip}, indent=1, ensure_ascii=False)
        self.write_file(alarm["id"], RECORD, f"{text}\n".encode())

    def write_file(self, alarm_id: str, suffix: str, content: bytes) -> None:
        """Stores one of an alarm's files, so that only its owner can read it."""
        with replacing(self.folder / f"{alarm_id}{suffix}", private=True) as partial:
            partial.write_bytes(content)

    def prune(self, max_age_s: float, max_bytes: float, keep: Collection[str] = ()) -> None:
        """Deletes the alarms that are too old, and then the oldest until the rest fit.

        Age counts from when the JSON was written, since stamps may be on a simulator's clock.
        Only an alarm's own files are counted or deleted, and the newest alarm is never too large.
        """
        sizes, written_s = dict[str, int](), dict[str, float]()
        for suffix in SUFFIXES:
            for alarm_id in filter(parse_id, self._names_ending(suffix)):
                with suppress(FileNotFoundError):
                    facts = (self.folder / f"{alarm_id}{suffix}").lstat()
                    sizes[alarm_id] = sizes.get(alarm_id, 0) + facts.st_size
                    if suffix == RECORD:
                        written_s[alarm_id] = facts.st_mtime
        total_bytes, oldest_s = sum(sizes[each] for each in written_s), time.time() - max_age_s
        self._delete_partial_files()
        by_age = sorted(written_s, key=lambda each: (written_s[each], each))
        for alarm_id in by_age:
            is_too_much = total_bytes > max_bytes and alarm_id != by_age[-1]
            if (is_too_much or written_s[alarm_id] < oldest_s) and alarm_id not in keep:
                total_bytes -= sizes[alarm_id]
                self._delete(alarm_id)

    def _delete(self, alarm_id: str) -> None:
        if self.read(alarm_id):  # Otherwise, it only has a name like ours.
            for suffix in SUFFIXES:  # The JSON goes last, so that a crash leaves no stray video.
                if path := self.path(alarm_id, suffix):
                    path.unlink(missing_ok=True)

    def _delete_partial_files(self) -> None:
        """A crash leaves them. A new one may belong to a writer that is still at work."""
        for path in self.folder.glob(f"{PARTIAL}{'[0-9a-f]' * 16}.*"):
            with suppress(FileNotFoundError):
                if path.suffix in SUFFIXES and time.time() - path.stat().st_mtime > _PARTIAL_AGE_S:
                    path.unlink()

    def _names_ending(self, suffix: str) -> list[str]:
        try:
            names = os.listdir(self.folder)  # noqa: PTH208  # making Paths is ten times slower
        except FileNotFoundError:
            return []
        return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]
