"""The connection between the supervisor and one part: msgpack maps over a socket pair.

    supervisor -> setup {spec, endpoint, ...}        <- waiting {reason}, while its device is gone
                                                     <- ready {outputs, inputs, ...}
               -> link {topics}                      <- linked
               -> start {start_ns, end_ns, loop_ns}  <- report {...}, twice a second
               -> control {command}                  <- learned {state}
               -> finish                             <- failed {reason, hung}, if it did

When either process ends, for whatever reason, the other reads end-of-file.
"""

import contextlib
import socket
import threading
from typing import Any

import msgpack


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self._socket = end
        self._unpacker = msgpack.Unpacker(strict_map_key=False)
        self._sending = threading.Lock()

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, operation: str, **fields: Any) -> None:
        packed = msgpack.packb({"op": operation, **fields}, default=_plain)
        with self._sending, contextlib.suppress(OSError):  # `receive` reports a closed socket
            self._socket.sendall(packed)

    def receive(self) -> list[dict[str, Any]]:
        """Waits for data, and returns the complete messages. Raises EOFError once closed."""
        with contextlib.suppress(ConnectionError):
            if data := self._socket.recv(1 << 16):
                self._unpacker.feed(data)
                return list(self._unpacker)
        raise EOFError

    def close(self) -> None:
        self._socket.close()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
