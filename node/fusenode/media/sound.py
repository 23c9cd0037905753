"""What all sound sources share."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.core.parts import Source
from fusewire import Audio

BLOCK_S = 0.02


def check_channels(channels: Sequence[int], available: int, name: str) -> None:
    if max(channels) >= available:
        raise InputError(f"{name} has no channel {max(channels)}; choose from 0 to {available - 1}")


def pick_channels(samples: NDArray[Any], channels: Sequence[int] | None, name: str) -> NDArray[Any]:
    if channels is None:
        return samples
    check_channels(channels, samples.shape[1], name)
    return samples[:, list(channels)]


class SoundSource(Source):
    def __init__(self, topic: str, latency_ms: float) -> None:
        self.outputs = {topic: Audio}
        self._topic, self._latency_ns = topic, round(latency_ms * 1e6)

    def _audio(self, samples: NDArray[Any], stamp_ns: int, rate_hz: int, after_gap: bool) -> Audio:
        meta = {"gap": True} if after_gap else {}
        return Audio(self._topic, samples, stamp_ns - self._latency_ns, rate_hz, meta=meta)
