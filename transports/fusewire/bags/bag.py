"""One reader for every kind of bag, in one file or split over a folder."""

import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from fusewire.bags import mcap
from fusewire.bags.entries import Entry, Topic
from fusewire.bags.mcap_records import MAGIC
from fusewire.bags.rosbag import Rosbag
from fusewire.bags.unindexed import UnindexedBag, lacks_index
from fusewire.bags.unpacking import ZSTD_MAGIC, unpack, unpack_file
from fusewire.errors import WireError
from fusewire.limits import OverLimit

SUFFIXES = (".bag", ".db3", ".mcap")


class Bag:
    """Reads a ROS 1 bag, a ROS 2 bag or an MCAP file. The format is detected from the content.

    Args:
        path: A `.bag`, `.db3` or `.mcap` file, or a folder of such files.

    Attributes:
        topics: Each topic's type, encoding and number of messages, by its name.
        first_ns: When the first message was recorded, in nanoseconds.
        last_ns: When the last message was recorded, in nanoseconds.

    Raises:
        WireError: The bag is missing, damaged or too large to unpack, or a library that it needs is
            not installed.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            files = [_open_file(file) for file in self._storage_files()]
        except ImportError as error:
            raise WireError(f"to read {path}, run: pip install zstandard") from error
        except OSError as error:
            raise WireError(f"cannot read {path}: {error.strerror}; check the path") from error
        self._files = sorted(files, key=lambda file: file.first_ns or 0)
        self.first_ns = min((f.first_ns for f in files if f.first_ns is not None), default=0)
        self.last_ns = max(file.last_ns or 0 for file in files)
        self.topics: dict[str, Topic] = {}
        for file in files:
            for name, topic in file.topics.items():
                before = self.topics[name].messages if name in self.topics else 0
                self.topics[name] = topic._replace(messages=before + topic.messages)

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Entry]:
        """Yields messages, file by file.

        Args:
            topics: The names of the topics to read.
            start_ns: Skip the messages that were recorded before this time, in nanoseconds.

        Yields:
            Each message as `(topic, typename, log_time_ns, data)`.

        Raises:
            WireError: The bag is damaged, or holds a message that is too large. A damaged or
                oversized chunk of an MCAP file is skipped with a warning instead.
        """
        for file in self._files:
            if (file.last_ns or 0) >= (start_ns or 0):
                yield from map(self._unpack_message, file.read(topics, start_ns))

    def _storage_files(self) -> list[Path]:
        """Finds the files without metadata.yaml, which a killed recorder never writes."""
        files = [self.path]
        if self.path.is_dir():
            files = [file for file in sorted(self.path.iterdir()) if _is_storage_file(file)]
        if not files:
            raise WireError(
                f"{self.path} holds no {', '.join(SUFFIXES)} file; name the bag's own folder"
            )
        # The last file is empty if its recorder was killed just after a split.
        return [self._readable(file) for file in files if file.stat().st_size] or files

    def _readable(self, file: Path) -> Path:
        """Returns the file, or a temporary copy in a form that the readers take."""
        if file.suffix == ".zstd":  # rosbags could unpack it, but would allow any size.
            return unpack_file(file, self._temporary_folder())
        if (journal := file.with_name(f"{file.name}-wal")).exists() and journal.stat().st_size:
            # SQLite had not yet moved the last messages from its log, which rosbags ignores.
            folder = self._temporary_folder()
            shutil.copyfile(journal, folder / journal.name)
            file = shutil.copyfile(file, folder / file.name)
            with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as database:
                database.execute("PRAGMA journal_mode=DELETE")
        return file

    def _temporary_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="fusewire-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _unpack_message(self, entry: Entry) -> Entry:
        """rosbag2 can compress each message. A CDR message never starts as Zstandard does."""
        if entry.data[:4] != ZSTD_MAGIC:
            return entry
        try:
            return entry._replace(data=unpack(entry.data))
        except OverLimit as error:
            raise OverLimit(f"{self.path}: {error}") from None
        except Exception as error:  # each decompressor has its own classes of error
            raise WireError(f"cannot unpack a message of {self.path}: {error}") from error


class _Mcap:
    def __init__(self, path: Path) -> None:
        found = mcap.describe(path, attachments=False)
        self._path, self.topics = path, found.topics
        self.first_ns, self.last_ns = found.first_ns, found.last_ns

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Entry]:
        return mcap.read_messages(self._path, topics, start_ns)


def _is_storage_file(file: Path) -> bool:
    """A compressed file counts only if its original is gone, since it is complete only then."""
    if file.suffix == ".zstd" and file.with_suffix("").exists():
        return False
    name = file.name.lower().removesuffix(".zstd").removesuffix(".active")
    return name.endswith(SUFFIXES) and file.is_file() and not name.startswith(".")


def _open_file(path: Path) -> _Mcap | Rosbag | UnindexedBag:
    with path.open("rb") as stream:
        start = stream.read(16)
    if start.startswith(MAGIC):
        return _Mcap(path)
    if lacks_index(path):
        return UnindexedBag(path)
    if start.startswith((b"#ROSBAG", b"SQLite format 3")):
        return Rosbag(path, ros1=start.startswith(b"#"))
    raise WireError(
        f"{path} is {'not a bag' if start else 'empty'}; "
        "name a ROS 1 bag, an MCAP file, or a ROS 2 bag's folder"
    )
