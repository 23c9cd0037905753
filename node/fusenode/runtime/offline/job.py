"""One recording for `process` to work through, here or on another machine."""

import json
import tempfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fusenode.errors import InputError
from fusenode.files import remove_partial_files, replacing
from fusenode.recording.options import files_named
from fusewire import WireError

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
        path = self.folder / _RECEIPT
        receipt = path.read_text(errors="replace") if path.exists() else ""
        taken = [file for name in RESULTS if (file := self.folder / name).exists()]
        if taken and receipt not in (self._receipt(done=True), self._receipt(done=False)):
            raise InputError(
                f"{taken[0]} exists, from other settings or files; "
                "choose another folder, or give --overwrite"
            )
        return self.folder / MCAP in taken and receipt == self._receipt(done=True)

    def run(self, progress: Callable[[float], object] = lambda share: None) -> str | None:
        """What went wrong, if anything. One bad recording must not stop a batch."""
        try:
            with tempfile.TemporaryDirectory() as scratch:
                self._process(Path(scratch), progress)
        except Exception as error:
            is_expected = isinstance(error, InputError | WireError | OSError)
            problem = str(error) if is_expected else repr(error)
            return problem if str(self.recording) in problem else f"{self.recording}: {problem}"
        return None

    def _process(self, scratch: Path, progress: Callable[[float], object]) -> None:
        # Here, so that a process that only hands jobs out stays small.
        from fusenode.recording.foreign import open_recording
        from fusenode.recording.replay import span_ns
        from fusenode.runtime.offline.processing import run_workers, write_results
        from fusenode.runtime.planning.description import describe
        from fusenode.runtime.planning.playback import plan_playback

        asked = self.settings
        recording = open_recording(self.recording, asked.bag_topics)
        playback = plan_playback(recording, asked.launch_file, asked.options, scratch)
        start_ns, end_ns = span = span_ns(recording, asked.start_s, asked.end_s)
        outputs = run_workers(
            recording, playback, span, as_recorded=asked.as_recorded, variance=asked.variance
        )
        node = describe(playback.launch, [], {})
        node["launch"].pop("fusion", None)  # it names the scratch folder, which differs each time
        unfinished, finished = self._receipt(done=False), self._receipt(done=True)
        remove_partial_files(self.folder)
        self._leave(unfinished)
        write_results(
            outputs,
            self.folder,
            node,
            lambda ns: progress((ns - start_ns) / max(end_ns - start_ns, 1)),
        )
        self._leave(finished)

    def _leave(self, receipt: str) -> None:
        with replacing(self.folder / _RECEIPT) as partial:
            partial.write_text(receipt)

    def _receipt(self, *, done: bool) -> str:
        """Files count by their sizes and times, so a retrained model makes another job."""
        options = self.settings.options
        named = [
            self.settings.launch_file,
            options["fusion"]["calibration"],
            options["fusion"]["reference"],
        ]
        paths = [
            *files_named(self.recording),
            *map(Path, filter(None, [*named, *(options["models"] or ())])),
        ]
        files = sorted(file for path in paths for file in (path, *path.glob("*")) if file.is_file())
        facts = [(file.name, file.stat().st_size, int(file.stat().st_mtime)) for file in files]
        receipt = {
            "version": _VERSION,
            "fusenode": version("fusenode"),
            "recording": self.recording,
            **asdict(self.settings),
            "files": f"{zlib.crc32(json.dumps(facts).encode()):08x}",
            "done": done,
        }
        return json.dumps(receipt, indent=1, default=str) + "\n"
