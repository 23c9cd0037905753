"""One recording for `process` to work on, on this machine or another."""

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
_RECEIPT = "job.json"
_VERSION = 1  # raise it when finished results must no longer be taken as done


@dataclass(frozen=True)
class Settings:
    """The options of `fusenode process`. Paths are absolute, and times count from the start."""

    launch_file: Path | None
    options: Mapping[str, Any]  # they override the launch file, or the recorded settings
    bag_topics: Mapping[str, str]
    start_s: float
    end_s: float | None
    as_recorded: bool
    variance: bool


@dataclass(frozen=True)
class Job:
    """A recording and its output folder. A receipt there says what was asked, and if it is done."""

    recording: Path
    folder: Path
    settings: Settings

    def is_done(self) -> bool:
        """Whether the results are complete. Raises InputError if they are from another job."""
        taken = [file for name in RESULTS if (file := self.folder / name).exists()]
        try:
            stored = json.loads((self.folder / _RECEIPT).read_bytes())
            is_ours = (
                _request(stored) == _request(self.receipt(stored["used"])) and "done" in stored
            )
        except (AttributeError, OSError, LookupError, TypeError, ValueError):
            is_ours = False
        if taken and not is_ours:
            raise InputError(
                f"{taken[0]} exists, from other settings or files; "
                "choose another folder, or give --overwrite"
            )
        return self.folder / MCAP in taken and bool(stored["done"])

    def receipt(self, used: Sequence[str]) -> dict[str, Any]:
        """Describes the job. `used` are the further files and folders that its results depend on.

        A change in the size or the time of any of those files makes it a different job.
        """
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

    def write_receipt(self, receipt: Mapping[str, Any], *, done: bool) -> None:
        """Stores the receipt in the output folder, which is created if necessary."""
        make_private_folder(self.folder)
        with replacing(self.folder / _RECEIPT, private=True) as partial:
            partial.write_text(json.dumps({**receipt, "done": done}, indent=1) + "\n")


def _request(receipt: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what a receipt asks for, in a form that stays equal when fusenode is upgraded.

    Options that were not given are left out, because a later version has more of them.
    """
    return {
        key: _request(value) if isinstance(value, dict) else value
        for key, value in receipt.items()
        if value is not None and key not in ("fusenode", "done")
    }
