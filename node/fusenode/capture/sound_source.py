"""The base class of the sources of sound."""

from typing import Any

from numpy.typing import NDArray

from fusenode.core.parts import Source
from fusewire import Audio


class SoundSource(Source):
    """Turns captured samples into Audio messages.

    Subclasses also accept `kind`, which is always "microphone", so that every sensor is made alike.

    Args:
        topic: Where to publish, such as "mic/audio".
        latency_ms: How late the sensor's time stamps are. It is subtracted from each.
    """

    def __init__(self, topic: str, latency_ms: float) -> None:
        self.outputs = {topic: Audio}
        self._topic, self._latency_ns = topic, round(latency_ms * 1e6)

    def _audio(self, samples: NDArray[Any], stamp_ns: int, rate_hz: int, after_gap: bool) -> Audio:
        meta = {"gap": True} if after_gap else {}
        return Audio(self._topic, samples, stamp_ns - self._latency_ns, rate_hz, meta=meta)
