"""Converts a health report to Prometheus's text format."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Each metric's type, its key in the report, the factor to its unit, and its meaning.
_PART_METRICS = {
    "alive": (Gauge, "alive", 1, "The process is sending reports"),
    "freq_ok": (Gauge, "freq_ok", 1, "The part neither stalls nor skips input"),
    "valid": (Gauge, "valid", 1, "The part runs, has no fault, and rejects no input"),
    "cpu_cores": (Gauge, "cpu_percent", 0.01, "CPU in use"),
    "memory_bytes": (Gauge, "memory_mb", 1e6, "Resident memory"),
    "restarts": (Counter, "restarts", 1, "Restarts"),
    "rejected": (Counter, "rejected", 1, "Inputs rejected"),
    "clock_jumps": (Counter, "clock_jumps", 1, "Jumps corrected in its sensors' stamps"),
    "clock_offset_seconds": (Gauge, "offset_ms", 1e-3, "The other host's clock minus ours"),
    "clock_drift_ratio": (Gauge, "drift_ppm", 1e-6, "How much faster the other host's clock runs"),
    "round_trip_seconds": (Gauge, "round_trip_ms", 1e-3, "Time to the other host and back"),
}
_TOPIC_METRICS = {
    "messages": (Counter, "count", 1, "Messages published"),
    "skipped": (Counter, "skipped", 1, "Messages that workers skipped"),
    "rate_hertz": (Gauge, "rate_hz", 1, "Messages a second"),
    "latency_p50_seconds": (Gauge, "latency_ms", 1e-3, "From capture to publishing"),
    "latency_p90_seconds": (Gauge, "latency_p90_ms", 1e-3, "From capture to publishing"),
    "latency_p99_seconds": (Gauge, "latency_p99_ms", 1e-3, "From capture to publishing"),
    "skew_seconds": (Gauge, "skew_ms", 1e-3, "The frame's stamp minus its IR frame's"),
}


class _Report(Collector):
    def __init__(self, health: Mapping[str, Any]) -> None:
        self._health = health

    def collect(self) -> Iterator[Metric]:
        health = self._health
        yield Gauge("fusenode_uptime_seconds", "Time since the start", health["uptime_s"])
        yield Counter("fusenode_dropped", "Bad messages sent to the node", health["dropped"])
        parts = {name: part["status"] | part for name, part in health["parts"].items()}
        yield Gauge(
            "fusenode_wall_clock_offset_seconds",
            "The machine's clock minus the node's",
            health.get("wall_clock_offset_s", 0),
        )
        states = Gauge("fusenode_part_state", "1 for the current state", labels=["part", "state"])
        for name, part in parts.items():
            states.add_metric([name, part["state"]], 1)
        yield states
        topics = {name: row for part in parts.values() for name, row in part["topics"].items()}
        tables = ("part", _PART_METRICS, parts), ("topic", _TOPIC_METRICS, topics)
        for label, metrics, rows in tables:
            for name, (kind, key, factor, meaning) in metrics.items():
                family = kind(f"fusenode_{label}_{name}", meaning, labels=[label])
                for row_name, row in rows.items():
                    if isinstance(value := row.get(key), int | float):
                        family.add_metric([row_name], value * factor)
                yield family


def as_metrics(health: Mapping[str, Any]) -> bytes:
    return generate_latest(_Report(health))
