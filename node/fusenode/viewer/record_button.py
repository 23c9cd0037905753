"""The page's Record button."""

import subprocess
import sys
import threading
import time
from pathlib import Path

_POLL_S = 0.02
_NOT_FROM_SENSORS = "/node/", "/fusenode/"  # how such topics start in a recording


class RecordButton:
    """Runs `fusenode record`, which writes into the current folder."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._recorder: subprocess.Popen[str] | None = None
        self._path: Path | None = None  # while the recorder runs
        self._started_s: float | None = None  # when its first message came
        self._note = ""
        self._lock = threading.Lock()

    def state(self) -> dict[str, object]:
        """`path` is None unless the recorder runs, and `seconds` is None until it has input."""
        path, started_s = self._path, self._started_s
        return {
            "path": path and str(path),
            "seconds": int(time.monotonic() - started_s) if path and started_s else None,
            "note": self._note,
        }

    def start(self) -> None:
        with self._lock:
            if self._path:
                return
            path = Path(time.strftime("fusenode-%Y%m%d-%H%M%S.mcap")).absolute()
            if path.exists():
                self._note = f"{path} exists; try again in a second"
                return
            command = [sys.executable, "-P", "-m", "fusenode", "record", "-o", str(path)]
            self._recorder = subprocess.Popen(
                [*command, "--endpoint", self._endpoint], stderr=subprocess.PIPE, text=True
            )
            self._started_s, self._note, self._path = None, "The recorder is starting…", path
            threading.Thread(target=self._follow, args=(self._recorder, path), daemon=True).start()

    def stop(self) -> None:
        if recorder := self._recorder:
            recorder.terminate()
            recorder.wait()

    def _follow(self, recorder: "subprocess.Popen[str]", path: Path) -> None:
        while recorder.poll() is None and not path.exists():  # the first message creates it
            time.sleep(_POLL_S)
        if path.exists():
            self._started_s, self._note = time.monotonic(), f"Recording to {path}"
        log = recorder.communicate()[1]
        try:
            last_line = log.strip().rpartition("\n")[2].removeprefix("fusenode: ")
            outcome = _outcome(path)
            self._note = f"{outcome}: {last_line}" if recorder.returncode == 1 else outcome
        finally:
            self._path = None


def _outcome(path: Path) -> str:
    """Says what was saved, and deletes a file that holds only the node's reports."""
    from fusewire.bags import mcap  # imported late, as most viewers never need it

    if path.exists() and path.stat().st_size:
        recorded = mcap.describe(path, attachments=False).topics
        if not all(topic.startswith(_NOT_FROM_SENSORS) for topic in recorded):
            return f"Saved {path}"
    path.unlink(missing_ok=True)
    return "Nothing was recorded"
