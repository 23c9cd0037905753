"""The base classes of a node's parts. Each part runs in its own process."""

import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fusewire import Message

THIS_RUN = "this_run"


@dataclass(frozen=True)
class Clock:
    """The clock that all parts of a node share.

    It starts at the Unix time of the node's start and is monotonic from then on, so it does not
    jump when the system's time is set.

    Attributes:
        start_ns: The time at which the node started, in nanoseconds. A recording's first moment
            gets this stamp.
        monotonic_offset_ns: What is added to the system's monotonic clock, in nanoseconds.
    """

    start_ns: int = 0
    monotonic_offset_ns: int = 0

    def now_ns(self) -> int:
        """Returns the present time, in nanoseconds."""
        return time.monotonic_ns() + self.monotonic_offset_ns


class Part:
    """What sources and workers have in common.

    The options in the launch file arrive as the constructor's keywords. Raise InputError there if
    one of them is wrong.

    Attributes:
        outputs: Maps each topic that the part publishes to its class, such as `fusewire.Image`.
        patience_s: The part is restarted if one call takes longer than this many seconds.
        fault: A word or two, such as "disk full", while the part cannot do its job, or else None.
            The health report shows it as the part's state.
        clock_jumps: How many clock jumps the part has corrected itself, for the health report.
    """

    outputs: Mapping[str, type[Message]] = {}
    patience_s = 10.0
    fault: str | None = None
    clock_jumps = 0

    def status(self) -> Mapping[str, Any]:
        """Returns plain values for the health report. It is called from another thread."""
        return {}

    def learned(self) -> Mapping[str, Any] | None:
        """Returns plain values that should survive a restart, or None if there are none.

        It is called about once a second for a worker, and before each message for a source. Values
        under the key `this_run` survive a restart of the part, but not of the whole node.
        """
        return None

    def resume(self, learned: Mapping[str, Any]) -> None:
        """Restores the state of an earlier process. It is called before the first message.

        Args:
            learned: What that process last returned from `learned`.
        """


class Source(Part):
    """A part that brings data into the node.

    Open the device in the constructor, and override `read`. A live source that raises an exception
    is restarted.

    Attributes:
        duration_ns: A recording's length in nanoseconds, or None for a live source.
        free_running: True if the device sends data even while nobody reads it. Its messages are
            then read and discarded until the node starts.
        paces_itself: True if messages should be published at once, whatever their stamps.
        patience_s: A live source of pictures or sound is restarted if it yields nothing for this
            many seconds.
        noiseless: True if a still scene can give identical pictures, as after compression.
            Otherwise, identical pictures count as a frozen sensor.
        skip_to_ns: Set by the node when it restarts a recording. Earlier messages are discarded,
            so `read` may seek to this time.
    """

    duration_ns: int | None = None
    free_running = False
    paces_itself = False
    patience_s = 5.0
    noiseless = False
    skip_to_ns = 0

    def read(self, clock: Clock) -> Iterable[Message]:
        """Yields messages. The node publishes each one when the clock reaches its stamp.

        Args:
            clock: The node's clock, from which to take the stamps.
        """
        raise NotImplementedError

    def control(self, command: str) -> None:
        """Handles a user's command. It is called from another thread.

        Args:
            command: The command, such as a replay's `pause`.
        """


class Worker(Part):
    """A part that receives messages and publishes others.

    Set `inputs` and `outputs` in the constructor, and override `update`.

    Attributes:
        inputs: The topics that it receives.
        background: True to run at low priority. It may then miss messages, and a node that has
            finished does not wait for it.
        keeps_all: True to queue pictures. Otherwise, a busy worker gets only the newest.
        sheds: True to skip queued pictures and sound once the worker is seconds behind.
        restarts: True to restart the worker after it has raised an exception.
        wake_ns: When to call `poll` even if no message arrives, on the node's clock, or None.
        subscribed: The outputs that have a subscriber. The node keeps this up to date.
    """

    inputs: Collection[str] = ()
    background = False
    keeps_all = False
    sheds = True
    restarts = True
    wake_ns: int | None = None
    subscribed: Collection[str] = ()

    def update(self, message: Message, now_ns: int) -> Iterable[Message]:
        """Handles one input, and gives the messages to publish.

        Args:
            message: The input. Its array is read-only, and may be kept.
            now_ns: The node's time, in nanoseconds.

        Raises:
            InputError: To reject this one message.
        """
        return ()

    def poll(self, now_ns: int) -> Iterable[Message]:
        """Gives messages to publish. It is called when no input is waiting, and at `wake_ns`.

        Args:
            now_ns: The node's time, in nanoseconds.
        """
        return ()

    def finish(self) -> Iterable[Message]:
        """Gives the last messages to publish. It is called once, after the last input."""
        return ()
