"""Measures one part's rates, latencies and faults, for the health report."""

import threading
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fusenode.sync.cadence import Cadence
from fusenode.sync.clock_jumps import OTHER_CLOCK_NS, ClockJumps
from fusenode.sync.repeats import FAULT
from fusewire import Message

_RECENT_NS = 2_000_000_000
_PERCENTILES = {"latency_ms": 50, "latency_p90_ms": 90, "latency_p99_ms": 99}


@dataclass
class _TopicMeter:
    count: int = 0
    skew_ns: int | None = None
    fault: str | None = None
    cadence: Cadence = field(default_factory=Cadence)
    sent_ns: deque[int] = field(default_factory=lambda: deque(maxlen=64))
    latencies_ns: deque[int] = field(default_factory=lambda: deque(maxlen=300))

    def is_stalled(self, now_ns: int) -> bool:
        return not self.sent_ns or now_ns - self.sent_ns[-1] > self.cadence.stall_ns

    def report(self, now_ns: int) -> dict[str, Any]:
        ordered = sorted(self.latencies_ns)
        latencies = {
            name: _ms(ordered[len(ordered) * percent // 100] if ordered else None)
            for name, percent in _PERCENTILES.items()
        }
        rate_hz = round(self._rate_hz(now_ns), 2)
        report = {"count": self.count, "rate_hz": rate_hz, **latencies}
        fault = None if self.is_stalled(now_ns) else self.fault
        return report | {"skew_ms": _ms(self.skew_ns), "fault": fault}

    def _rate_hz(self, now_ns: int) -> float:
        if len(self.sent_ns) < 2 or self.is_stalled(now_ns):
            return 0.0
        return (len(self.sent_ns) - 1) * 1e9 / max(self.sent_ns[-1] - self.sent_ns[0], 1)


def _ms(span_ns: object) -> float | None:
    """Converts to milliseconds. A span between different clocks, as in a replay, gives None."""
    if isinstance(span_ns, int) and abs(span_ns) < OTHER_CLOCK_NS:
        return round(span_ns / 1e6, 2)
    return None


class Meter:
    """The `steady` topics should publish without pause, as a sensor does, so they can stall."""

    def __init__(self, topics: Iterable[str], steady: Iterable[str] = ()) -> None:
        self.steps = 0  # counts the loop's iterations, for the watchdog
        self.jumps = ClockJumps()  # a source's loop replaces this with its own
        self.lacks_input = False
        self._topics = {topic: _TopicMeter() for topic in topics}
        self._steady = list(steady)
        self._skipped: Counter[str] = Counter()
        self._rejected = 0
        self._skipped_ns = self._rejected_ns = -_RECENT_NS
        self._lock = threading.Lock()

    def expect(self, topic: str) -> None:
        with self._lock:
            self._topics[topic] = _TopicMeter()

    def count_sent(self, message: Message, now_ns: int) -> None:
        with self._lock:
            meter = self._topics[message.topic]
            meter.count += 1
            meter.skew_ns = message.meta.get("skew_ns")
            meter.fault = message.meta.get(FAULT) if message.topic in self._steady else None
            meter.cadence.add(now_ns)
            meter.sent_ns.append(now_ns)
            meter.latencies_ns.append(now_ns - int(message.stamp_ns))

    def count_skipped(self, topic: str, count: int, now_ns: int) -> None:
        if count:
            with self._lock:
                self._skipped[topic] += count
                self._skipped_ns = now_ns

    def count_rejected(self, now_ns: int) -> None:
        self._rejected += 1
        self._rejected_ns = now_ns

    def report(self, now_ns: int) -> dict[str, Any]:
        with self._lock:
            stalled = any(self._topics[topic].is_stalled(now_ns) for topic in self._steady)
            reports = {topic: meter.report(now_ns) for topic, meter in self._topics.items()}
            faults = (each["fault"] for each in reports.values() if each["fault"])
            return {
                "fault": "no input" if self.lacks_input else next(faults, None),
                "clock_jumps": self.jumps.count,
                "freq_ok": not stalled and now_ns - self._skipped_ns >= _RECENT_NS,
                "valid": now_ns - self._rejected_ns >= _RECENT_NS,
                "skipped": self._skipped.total(),
                "skipped_of": dict(self._skipped),
                "rejected": self._rejected,
                "topics": reports,
            }
