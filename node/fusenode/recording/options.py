"""How to record, and the checks that need no running node."""

import glob
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.recording import layout

COMPRESSIONS = ("none", "zstd", "jpeg")
_TIME, _TIME_FORMAT, _TIME_GLOB = "{time}", "%Y%m%d-%H%M%S", "[0-9]" * 8 + "-" + "[0-9]" * 6


@dataclass(frozen=True)
class RecordOptions:
    """A launch file's [record] table; docs/recording.md explains each key."""

    path: str
    overwrite: bool = False
    topics: Sequence[str] = ()
    compression: str = "none"
    split_mb: float | None = None
    split_s: float | None = None
    max_total_mb: float | None = None
    drop_oldest: bool = False
    keep_free_mb: float = 500
    around: Sequence[str] = ()
    pre_roll_s: float = 5
    post_roll_s: float = 5
    is_sequel: bool = False  # no key: it takes over from a recorder that was killed

    @property
    def is_split(self) -> bool:
        return bool(self.split_mb or self.split_s or self.drop_oldest or self.around)

    def free_path(self) -> Path:
        """The path for a recording that starts now. Only `overwrite` allows one that is taken."""
        path = Path(self._template().replace(_TIME, time.strftime(_TIME_FORMAT)))
        if path.suffix.lower() != ".mcap":
            raise InputError(f"{path} is no name for a recording; end it with .mcap")
        if (taken := files_named(path)) and not self.overwrite:
            raise InputError(f"{taken[0]} exists; choose another name, or give --overwrite")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"no permission to write in {nearest}; choose another folder")
        return path

    def earlier_files(self) -> list[Path]:
        """The numbered files that this path's earlier runs have left, oldest first."""
        files = set(layout.numbered_files(Path(self.path)) if self.is_sequel else ())
        if _TIME in (template := self._template()):
            pattern = layout.numbered_glob(glob.escape(template).replace(_TIME, _TIME_GLOB))
            files.update(map(Path, glob.glob(pattern)))  # noqa: PTH207  # the folder may vary too
        return sorted(files, key=lambda file: (file.stat().st_mtime_ns, file))

    def _template(self) -> str:
        if self.is_sequel and _TIME not in self.path:
            return str(Path(self.path).with_stem(f"{Path(self.path).stem}-from-{_TIME}"))
        return self.path


def files_named(path: Path) -> list[Path]:
    return ([path] if os.path.lexists(path) else []) + layout.numbered_files(path)
