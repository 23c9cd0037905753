"""The alarms that have not been delivered yet, in an SQLite file that outlasts a crash."""

import errno
import json
import logging
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fusenode.core.errors import InputError
from fusenode.core.files import PRIVATE_MODE
from fusenode.events.rules.alarm import Alarm

log = logging.getLogger(__name__)

_KEPT_SNAPSHOTS = 200  # Older alarms are delivered without one, to bound the file's size.
_LOCK_WAIT_S = 5.0  # for a process that has just been killed
_DISK_CODES = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR
_DISK_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EIO
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST;
PRAGMA user_version = 1;
CREATE TABLE IF NOT EXISTS queued (
    receiver TEXT, number INTEGER, alarm TEXT, PRIMARY KEY (receiver, number)
);
CREATE TABLE IF NOT EXISTS snapshots (number INTEGER PRIMARY KEY, jpeg BLOB);
CREATE TABLE IF NOT EXISTS open_alarms (id TEXT PRIMARY KEY, alarm TEXT);
"""


class Queued(NamedTuple):
    """A revision of an alarm. The numbers give the order."""

    number: int
    alarm: Alarm


class Outbox:
    """Stores each receiver's queue, and the alarms that are open. It is thread-safe.

    Raises InputError if the path is wrong, or if another node has the file open. A full or failing
    disk only sets `problem`, since alarms must still go out.
    """

    def __init__(self, path: Path) -> None:
        self.problem: str | None = None
        self._problem_at_start: str | None = None
        self._path, self._lock = path, threading.Lock()
        try:
            self._database = _open(path)
        except (OSError, sqlite3.Error) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended code
            if code == sqlite3.SQLITE_BUSY:
                raise InputError(
                    f"another node keeps its alarms in {path}; stop it, or give this one a `state`"
                ) from None
            if code not in _DISK_CODES and getattr(error, "errno", 0) not in _DISK_ERRNOS:
                raise InputError(
                    f"cannot keep alarms in {path}: {error}; set `state` to a folder for them"
                ) from None
            log.error(
                "cannot use %s: %s; alarms wait in memory only, so free some space and restart",
                *(path, error),
            )
            self.problem = self._problem_at_start = str(error)
            self._database = sqlite3.connect(":memory:", check_same_thread=False)
            self._database.executescript(_SCHEMA)
        self._number = self._database.execute("SELECT max(number) FROM queued").fetchone()[0] or 0

    def open_alarms(self) -> list[Alarm]:
        with self._lock:
            rows = self._database.execute("SELECT alarm FROM open_alarms ORDER BY id")
            return [json.loads(alarm) for (alarm,) in rows]

    def queued(self, receiver: str) -> list[Queued]:
        with self._lock:
            query = "SELECT number, alarm FROM queued WHERE receiver = ? ORDER BY number"
            rows = self._database.execute(query, [receiver])
            return [Queued(number, json.loads(alarm)) for number, alarm in rows]

    def snapshot(self, queued: Queued) -> bytes | None:
        with self._transaction() as database:
            query = "SELECT jpeg FROM snapshots WHERE number = ?"
            for (jpeg,) in database.execute(query, [queued.number]):
                return bytes(jpeg)
        return None

    def add(self, alarm: Alarm, snapshot: bytes | None, receivers: Collection[str]) -> Queued:
        """Queues a revision for each receiver. It is on the disk when this returns."""
        self._number = number = self._number + 1
        text = json.dumps(alarm)
        with self._transaction() as database:
            rows = [(receiver, number, text) for receiver in receivers]
            database.executemany("INSERT INTO queued VALUES (?, ?, ?)", rows)
            if alarm["final"]:
                database.execute("DELETE FROM open_alarms WHERE id = ?", [alarm["id"]])
            else:
                database.execute("REPLACE INTO open_alarms VALUES (?, ?)", [alarm["id"], text])
            if snapshot:
                database.execute("REPLACE INTO snapshots VALUES (?, ?)", [number, snapshot])
                database.execute(
                    "DELETE FROM snapshots WHERE number NOT IN "
                    "(SELECT number FROM snapshots ORDER BY number DESC LIMIT ?)",
                    [_KEPT_SNAPSHOTS],
                )
            self.problem = self._problem_at_start
        return Queued(number, alarm)

    def remove(self, receiver: str, done: Sequence[Queued]) -> None:
        with self._transaction() as database:
            rows = [(receiver, each.number) for each in done]
            database.executemany("DELETE FROM queued WHERE receiver = ? AND number = ?", rows)
            database.execute(
                "DELETE FROM snapshots WHERE number NOT IN (SELECT number FROM queued)"
            )

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            had_problem = self.problem
            try:
                with self._database:
                    yield self._database
            except sqlite3.Error as error:
                self.problem = str(error)
                if not had_problem:
                    log.error("cannot use %s: %s; a restart would lose alarms", self._path, error)


def _open(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(PRIVATE_MODE)
    database = sqlite3.connect(path, _LOCK_WAIT_S, check_same_thread=False)
    try:
        database.executescript(_SCHEMA)
        if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("it fails its check")
    except sqlite3.DatabaseError as error:
        database.close()
        if isinstance(error, sqlite3.OperationalError):  # It is locked, or the disk has failed.
            raise
        kept = path.replace(path.with_suffix(".damaged"))
        log.error("the queue of alarms is damaged (%s), and was moved to %s", error, kept)
        return _open(path)
    return database
