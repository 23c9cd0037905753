"""What a node is made of. Each part runs in a process of its own; docs/extending.md shows how."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fusewire import Message

THIS_RUN = "this_run"


@dataclass(frozen=True)
class Clock:
    """The node's one clock: Unix time as it stood at start-up, so it never steps."""

    start_ns: int = 0  # the stamp of a recording's first moment
    monotonic_offset_ns: int = 0

    def now_ns(self) -> int:
        return time.monotonic_ns() + self.monotonic_offset_ns


class Part:
    """A launch file's options arrive as keyword arguments. Raise InputError for a wrong one."""

    outputs: Mapping[str, type[Message]] = {}
    patience_s = 10.0  # one call may take this long; after that, the part is restarted
    fault: str | None = None  # a word or two, such as "disk full"; health shows it as the state
    clock_jumps = 0  # how many the part has itself corrected, for the health report

    def status(self) -> Mapping[str, Any]:
        """Plain values for the health report. Another thread calls this."""
        return {}

    def learned(self) -> Mapping[str, Any] | None:
        """Plain values that should outlast this process.

        A worker is asked about once a second, and a source before each message goes out.
        What is under the key `THIS_RUN` is forgotten when the node ends.
        """
        return None

    def resume(self, learned: Mapping[str, Any]) -> None:
        """Called before the first message, with what an earlier process had `learned`."""


class Source(Part):
    """Open the device in the constructor. A live source that raises is restarted."""

    duration_ns: int | None = None  # a recording's length; None for a live source
    free_running = False  # sends whether or not it is read, so it is drained until the node starts
    paces_itself = False  # its stamps are not the present, so the node does not wait for them
    patience_s = 5.0  # a live source of pictures or sound must yield this often
    noiseless = False  # a still scene may give the very same picture again, as after compression
    skip_to_ns = 0  # a restarted recording's earlier messages are left out, so `read` may seek

    def read(self, clock: Clock) -> Iterable[Message]:
        """Stamped messages. The node holds each one back until its stamp has come."""
        raise NotImplementedError

    def control(self, command: str) -> None:
        """Another thread calls this with the user's commands, such as a replay's pause."""


class Worker(Part):
    """Messages in, messages out. Input arrays are read-only."""

    inputs: Collection[str] = ()
    background = False  # runs at low priority, may skip, and a finished run does not wait for it
    keeps_all = False  # pictures queue up for it, instead of giving way to the newest
    sheds = True  # it skips queued pictures and sound once it is seconds behind
    restarts = True  # after it has raised
    wake_ns: int | None = None  # when to call `poll`, even if no message has come
    subscribed: Collection[str] = ()  # the outputs that somebody reads; the node keeps it current

    def update(self, message: Message, now_ns: int) -> Iterable[Message]:
        """Called for each input."""
        return ()

    def poll(self, now_ns: int) -> Iterable[Message]:
        """Called whenever no input is waiting."""
        return ()

    def finish(self) -> Iterable[Message]:
        """Called once after the last input."""
        return ()
