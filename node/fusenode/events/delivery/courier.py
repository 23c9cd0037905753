"""The thread that works through one receiver's queue."""

import logging
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from fusenode.core.urls import masked
from fusenode.events.delivery.outbox import Outbox, Queued
from fusenode.events.delivery.receiver import Receiver, RejectedError
from fusewire.log_throttle import LogThrottle

log = logging.getLogger(__name__)

_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.25, 5.0
_CHECK_PERIOD_S = 0.5


class Courier:
    """Sends alarms in order, and retries for ever. Beyond `max_queued`, it drops the oldest.

    Attributes:
        error: Why the receiver cannot be reached now, or rejected the latest message, or None.
    """

    def __init__(self, receiver: Receiver, outbox: Outbox, max_queued: int) -> None:
        self.name = receiver.name
        self.error: str | None = None
        self._receiver, self._outbox, self._max_queued = receiver, outbox, max_queued
        self._waiting = deque(outbox.queued(self.name))
        self._accepted: deque[tuple[float, Queued]] = deque()  # with the time when it is settled
        self._status: Mapping[str, Any] | None = None
        self._rejection: str | None = None
        self._dropped = LogThrottle()
        self._retry_s = _FIRST_RETRY_S
        self._closing = threading.Event()
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)

    def status(self) -> dict[str, Any]:
        return {"waiting": len(self._waiting), "dropped": self._dropped.count, "error": self.error}

    def add(self, queued: Sequence[Queued], status: Mapping[str, Any] | None) -> None:
        """Takes alarms together with the state that follows them, so that neither overtakes."""
        with self._changed:
            self._waiting += queued
            self._status = status or self._status
            excess = [self._waiting.popleft() for _ in range(len(self._waiting) - self._max_queued)]
            self._changed.notify()
        for each in excess:
            self._drop(each, "its queue is full")
        if self._status and not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        """Lets the thread end, once the queue is empty or the receiver fails."""
        with self._changed:
            self._closing.set()
            self._changed.notify()

    def join(self, timeout_s: float) -> bool:
        """Returns whether the thread has ended."""
        if self._thread.ident:
            self._thread.join(timeout_s)
        if count := len(self._waiting):
            log.warning("%s: %d messages of alarms are kept for the next start", self.name, count)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while True:
            is_last_try = self._closing.is_set()
            try:
                self._receiver.connect(self._status or {})
                self._serve()
                self._receiver.close()
                return
            except Exception as error:  # Whatever the cause, the alarms must not wait unnoticed.
                self._note_failure(error)
            self._send_accepted_again()
            if is_last_try:
                return
            self._closing.wait(self._retry_s)
            self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)

    def _serve(self) -> None:
        while True:
            if self._receiver.wants_repeat():
                self._send_accepted_again()
            with self._changed:
                first, status = next(iter(self._waiting), None), self._status
                is_closing = self._closing.is_set()
            if first:
                self._send(first)
            elif not is_closing:
                self._receiver.show(status or {})
            self._note_success()
            self._settle(everything=is_closing and not first)
            if is_closing and not first:
                return
            with self._changed:
                if not (self._waiting or self._closing.is_set()) and self._status is status:
                    self._changed.wait(_CHECK_PERIOD_S)

    def _send(self, queued: Queued) -> None:
        try:
            self._receiver.send(queued.alarm, self._outbox.snapshot(queued))
            self._accepted.append((time.monotonic() + self._receiver.settle_s, queued))
            self._rejection = None
        except RejectedError as error:
            self._rejection = str(error)
            self._drop(queued, str(error))
        with self._changed:
            if self._waiting and self._waiting[0] is queued:  # unless the queue has overflowed
                self._waiting.popleft()

    def _settle(self, *, everything: bool) -> None:
        settled = []
        while self._accepted and (everything or self._accepted[0][0] <= time.monotonic()):
            settled.append(self._accepted.popleft()[1])
        if settled:
            self._outbox.remove(self.name, settled)

    def _send_accepted_again(self) -> None:
        with self._changed:
            while self._accepted:
                self._waiting.appendleft(self._accepted.pop()[1])

    def _drop(self, queued: Queued, reason: str) -> None:
        self._outbox.remove(self.name, [queued])
        if self._dropped.should_log():
            log.error(
                "%s: gave up on the alarm %s, as %s; that makes %d so far",
                *(self.name, queued.alarm["id"], reason, self._dropped.count),
            )

    def _note_failure(self, error: Exception) -> None:
        is_plain = isinstance(error, OSError)
        reason = masked(getattr(error, "strerror", None) or (str if is_plain else repr)(error))
        if reason != self.error:
            log.warning("%s: %s; alarms are kept until it works", self.name, reason)
        self.error = reason

    def _note_success(self) -> None:
        if self.error and not self._rejection:
            log.info("%s: it works again", self.name)
        self.error, self._retry_s = self._rejection, _FIRST_RETRY_S
