"""The options of a recording, and the checks that need no running node."""

import glob
import os
import time
from dataclasses import MISSING, dataclass, field
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.recording import layout

COMPRESSIONS = ("none", "zstd", "jpeg")
_TIME, _TIME_FORMAT, _TIME_GLOB = "{time}", "%Y%m%d-%H%M%S", "[0-9]" * 8 + "-" + "[0-9]" * 6


def _option(default: Any, description: str, **limits: float) -> Any:
    """The metadata are arguments of pydantic's Field, which the recorder need not import."""
    return field(default=default, metadata={"description": description, **limits})


@dataclass(frozen=True)
class RecordOptions:
    """The keys of a launch file's [record] table, which are also the options of `record`."""

    path: str = _option(MISSING, "The .mcap file to write. {time} becomes the start time.")
    overwrite: bool = _option(False, "Replace an existing recording of the same name.")
    topics: tuple[str, ...] = _option((), "Further topics to record, such as fused/image.")
    compression: str = _option("none", "none, zstd (lossless) or jpeg (lossy).")
    split_mb: float | None = _option(None, "Start a new file at this size, in MB.", gt=0, le=1e9)
    split_s: float | None = _option(None, "Start a new file after so many seconds.", gt=0, le=1e9)
    max_total_mb: float | None = _option(None, "A limit on all the files, in MB.", gt=0, le=1e9)
    drop_oldest: bool = _option(False, "Delete this recording's oldest file to make room.")
    keep_free_mb: float = _option(500, "The disk space to leave free, in MB.", ge=0, le=1e9)
    around: tuple[str, ...] = _option((), "Record only clips around the events on these topics.")
    pre_roll_s: float = _option(5, "The seconds of a clip before its event.", ge=0, le=3600)
    post_roll_s: float = _option(5, "The seconds of a clip after its event.", ge=0, le=86_400)

    @property
    def is_split(self) -> bool:
        """Whether the recording consists of numbered files."""
        return bool(self.split_mb or self.split_s or self.drop_oldest or self.around)

    def free_path(self, *, is_restart: bool = False) -> Path:
        """Returns the path for a recording that starts now.

        With `is_restart`, the recorder was killed earlier in this run, so the name gets a time.
        Raises InputError if the path cannot be written, or is taken and `overwrite` is off.
        """
        path = Path(self._template(is_restart).replace(_TIME, time.strftime(_TIME_FORMAT)))
        if path.suffix.lower() != ".mcap":
            raise InputError(f"{path} is not a name for a recording; end it with .mcap")
        if (taken := files_named(path)) and not self.overwrite:
            raise InputError(f"{taken[0]} exists; choose another name, or give --overwrite")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"no permission to write in {nearest}; choose another folder")
        return path

    def earlier_files(self, *, is_restart: bool) -> list[Path]:
        """Returns the numbered files that earlier runs with this path have left, oldest first."""
        files = set(layout.numbered_files(Path(self.path)) if is_restart else ())
        if _TIME in (template := self._template(is_restart)):
            pattern = layout.numbered_glob(glob.escape(template).replace(_TIME, _TIME_GLOB))
            files.update(map(Path, glob.glob(pattern)))  # noqa: PTH207  # the folder may vary too
        return sorted(files, key=lambda file: (file.stat().st_mtime_ns, file))

    def _template(self, is_restart: bool) -> str:
        if is_restart and _TIME not in self.path:
            return str(Path(self.path).with_stem(f"{Path(self.path).stem}-from-{_TIME}"))
        return self.path


def files_named(path: Path) -> list[Path]:
    """Returns the existing files that the name stands for: itself, and its numbered parts."""
    return ([path] if os.path.lexists(path) else []) + layout.numbered_files(path)
