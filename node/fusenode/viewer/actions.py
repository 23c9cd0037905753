"""Carries out what the page's buttons ask for."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path

from fusenode.core.errors import InputError
from fusewire import Event, codec, control, read_directory

_NODE_WAIT_S = 3.0


def send_event(
    endpoint: str, topic: str, body: bytes, keys: tuple[str, ...], if_unread: str
) -> None:
    """Publishes the `keys` of a JSON body. Raises InputError(`if_unread`) if nothing subscribes.

    The worker that reads the event checks the values, and reports problems in its health.
    """
    try:
        request = json.loads(body)
        frames = codec.to_frames(Event(topic, {key: request[key] for key in keys}, time.time_ns()))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise InputError(f"send a JSON map with {' and '.join(keys)}") from None
    address = read_directory(endpoint, _NODE_WAIT_S).control
    deadline_s, kinds = time.monotonic() + _NODE_WAIT_S, {topic: Event.kind}
    # The worker subscribes to a topic only once it has been advertised.
    while not control.request(address, "advertise", kinds=kinds)[0]["subscribers"][topic]:
        if time.monotonic() > deadline_s:
            raise InputError(if_unread)
        time.sleep(0.02)
    control.request(address, "publish", frames)


class RecordButton:
    """Runs `fusenode record`, which writes into the current folder."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        self._recorder: subprocess.Popen[str] | None = None
        self._started_s, self._note = 0.0, ""
        self._lock = threading.Lock()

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
            arguments = self._recorder, path
            threading.Thread(target=self._note_outcome, args=arguments, daemon=True).start()

    def stop(self) -> None:
        if recorder := self._recorder:
            recorder.terminate()
            recorder.wait()

    def _is_on(self) -> bool:
        return self._recorder is not None and self._recorder.poll() is None

    def _note_outcome(self, recorder: "subprocess.Popen[str]", path: Path) -> None:
        log = recorder.communicate()[1]
        last_line = log.strip().rpartition("\n")[2].removeprefix("fusenode: ")
        saved = f"Saved {path}" if path.exists() else "Nothing was recorded"
        self._note = f"{saved}: {last_line}" if recorder.returncode == 1 else saved
