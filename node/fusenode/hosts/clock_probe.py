"""Measures another host's clock, by asking its node for the time again and again."""

import contextlib
import random

import zmq

from fusenode.core.parts import Clock
from fusenode.sync.host_clock import HostClock
from fusewire import codec
from fusewire.endpoint import RECONNECT_AFTER_S, Endpoint

_PERIOD_NS, _FIRST_PERIOD_NS = 100_000_000, 10_000_000
_SILENCE_NS = 2_000_000_000


class ClockProbe:
    def __init__(self, control: Endpoint, ours: Clock) -> None:
        self._control, self._now_ns = control, ours.now_ns
        self._theirs = "", HostClock()  # with the name of their run
        self._answered_ns = 0

    @property
    def is_answered(self) -> bool:
        return self._now_ns() - self._answered_ns < _SILENCE_NS

    def clock_of(self, run: str) -> HostClock | None:
        known, clock = self._theirs
        return clock if known == run and clock.is_set else None

    def run(self) -> None:
        """Runs for ever. It does not wait for each answer, so a lost one causes no delay."""
        # With `immediate`, requests are not queued while the link is down.
        with self._control.connect(zmq.DEALER, immediate=1, reconnect_ivl=50) as socket:
            connected_ns = self._now_ns()
            while True:
                asked_ns = self._now_ns()
                if asked_ns - max(self._answered_ns, connected_ns) > RECONNECT_AFTER_S * 1e9:
                    connected_ns = asked_ns
                    self._control.reconnect(socket)
                request = codec.pack({"op": "time", "asked_ns": asked_ns})
                with contextlib.suppress(zmq.Again):
                    socket.send_multipart([b"", request], zmq.NOBLOCK)
                is_calibrating = self.is_answered and not self._theirs[1].is_set
                # The period is random, as with a fixed one every answer might follow a picture.
                period_ns = (_FIRST_PERIOD_NS if is_calibrating else _PERIOD_NS) * random.uniform(
                    0.5, 1.5
                )
                next_ns = asked_ns + round(period_ns)
                while socket.poll(max(next_ns - self._now_ns(), 0) // 10**6):
                    self._handle_answer(socket.recv_multipart()[-1], self._now_ns())

    def _handle_answer(self, packed: bytes, back_ns: int) -> None:
        with contextlib.suppress(LookupError, OverflowError, TypeError, ValueError):
            answer = codec.unpack_map(packed)
            if answer["run"] != self._theirs[0]:
                self._theirs = answer["run"], HostClock()
            self._theirs[1].add(int(answer["asked_ns"]), int(answer["now_ns"]), back_ns)
            self._answered_ns = back_ns
