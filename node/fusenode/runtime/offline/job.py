"""One recording for `process` to work through, here or on another machine."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.files import replacing
from fusenode.recording.layout import make_private_folder
from fusenode.recording.options import files_named

RESULTS = MCAP, VIDEO, HYPOTHESES = "outputs.mcap", "fused.mp4", "hypotheses.jsonl"
_RECEIPT, _VERSION = "job.json", 1


@dataclass(frozen=True)
class Settings:
    """Paths are absolute."""

    launch_file: Path | None
    options: Mapping[str, Any]  # laid over the launch file, or over the recorded settings
    bag_topics: Mapping[str, str]
    start_s: float
    end_s: float | None
    as_recorded: bool
    variance: bool


@dataclass(frozen=True)
class Job:
    """Its folder's receipt says what was asked for, and whether that is done."""

    recording: Path
    folder: Path
    settings: Settings

    def is_done(self) -> bool:
        """Raises InputError if the folder holds the results of some other job."""
        taken = [file for name in RESULTS if (file := self.folder / name).exists()]
        try:
            left = json.loads((self.folder / _RECEIPT).read_bytes())
            is_ours = left == self.receipt(left["used"]) | {"done": left["done"]}
        except (OSError, LookupError, TypeError, ValueError):
            is_ours = False
        if taken and not is_ours:
            raise InputError(
                f"{taken[0]} exists, from other settings or files; "
                "choose another folder, or give --overwrite"
            )
        return self.folder / MCAP in taken and bool(left["done"])

    def receipt(self, used: Sequence[str]) -> dict[str, Any]:
        """`used` are files and folders. A change of size or time in one makes another job."""
        paths = [*files_named(self.recording), *map(Path, used)]
        files = sorted(file for path in paths for file in (path, *path.glob("*")) if file.is_file())
        facts = [(file.name, file.stat().st_size, int(file.stat().st_mtime)) for file in files]
        asked = {"recording": self.recording, **asdict(self.settings)}
        return {
            "version": _VERSION,
            "fusenode": version("fusenode"),
            **json.loads(json.dumps(asked, default=str)),
            "used": list(used),
            "checksum": f"{zlib.crc32(json.dumps(facts).encode()):08x}",
        }

    def leave(self, receipt: Mapping[str, Any], *, done: bool) -> None:
        make_private_folder(self.folder)
        with replacing(self.folder / _RECEIPT, private=True) as partial:
            partial.write_text(json.dumps({**receipt, "done": done}, indent=1) + "\n")
