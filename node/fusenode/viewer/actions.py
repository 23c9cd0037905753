"""What the page's buttons do."""

import atexit
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

from fusenode.core.errors import InputError
from fusewire import Event, codec, control, read_directory, topics

MAX_BYTES = 1024
# The keys of each event that the page may send, and what to say if no worker reads it.
EVENTS = {
    topics.LESSON: (
        ("label", "box"),
        "the node looks for no objects; start it with --objects-from camera",
    ),
    topics.FUSION_SETTINGS: (("method",), "the node fuses nothing; give it a camera"),
}
_PATIENCE_S = 3.0


def send_event(topic: str, body: bytes, endpoint: str) -> None:
    """The worker checks the values, and reports through its health."""
    keys, if_unread = EVENTS[topic]
    try:
        request = json.loads(body)
        frames = codec.to_frames(Event(topic, {key: request[key] for key in keys}, time.time_ns()))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise InputError(f"send a JSON map with {' and '.join(keys)}") from None
    address = read_directory(endpoint, _PATIENCE_S).control
    deadline_s, kinds = time.monotonic() + _PATIENCE_S, {topic: Event.kind}
    # The worker links to a topic only once it has been advertised.
    while not control.request(address, "advertise", kinds=kinds)[0]["subscribers"][topic]:
        if time.monotonic() > deadline_s:
            raise InputError(if_unread)
        time.sleep(0.02)
    control.request(address, "publish", frames)


class RecordButton:
    """Runs `fusenode record`, into the current folder."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._recorder: subprocess.Popen[str] | None = None
        self._started_s, self._note = 0.0, ""
        self._lock = threading.Lock()
        atexit.register(self.stop)

    def state(self) -> dict[str, object]:
        """`seconds` is None unless it is recording."""
        seconds = int(time.monotonic() - self._started_s) if self._is_on() else None
        return {"seconds": seconds, "note": self._note}

    def start(self) -> None:
        with self._lock:
            if self._is_on():
                return
            path = Path(time.strftime("fusenode-%Y%m%d-%H%M%S.mcap")).absolute()
            command = [sys.executable, "-P", "-m", "fusenode", "record", "-o", str(path)]
            self._started_s, self._note = time.monotonic(), f"Recording to {path}"
            self._recorder = subprocess.Popen(
                [*command, "--endpoint", self._endpoint], stderr=subprocess.PIPE, text=True
            )
            threading.Thread(target=self._await, args=(self._recorder, path), daemon=True).start()

    def stop(self) -> None:
        if recorder := self._recorder:
            recorder.terminate()
            recorder.wait()

    def _is_on(self) -> bool:
        return self._recorder is not None and self._recorder.poll() is None

    def _await(self, recorder: "subprocess.Popen[str]", path: Path) -> None:
        said = recorder.communicate()[1].strip().rpartition("\n")[2].removeprefix("fusenode: ")
        saved = f"Saved {path}" if path.exists() else "Nothing was recorded"
        self._note = f"{saved}: {said}" if recorder.returncode == 1 else saved
