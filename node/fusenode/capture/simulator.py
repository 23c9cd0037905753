"""Simulated sensors. A camera, a radiometric thermal camera and a microphone share one scene."""

from collections.abc import Iterator

from fusenode.capture.scene import KELVIN_PER_COUNT, Scene
from fusenode.capture.sound_source import SoundSource
from fusenode.core.parts import Clock, Source
from fusenode.media.sound import BLOCK_S
from fusewire import Audio, Image

_MAX_LAG_NS = 250_000_000


class SimulatedCamera(Source):
    """Draws the scene in real time. `topic` and `latency_ms` are as for `PictureSource`.

    Args:
        size: The width and height in pixels.
        rate_hz: Pictures per second.
        seed: Chooses the scene. Sensors with the same seed observe the same one.
        kind: "camera" or "thermal".

    Raises:
        InputError: The size is out of range, or `kind` is "depth".
    """

    def __init__(
        self,
        topic: str,
        size: tuple[int, int] = (640, 480),
        rate_hz: float = 30.0,
        seed: int = 0,
        latency_ms: float = 0,
        kind: str = "camera",
    ) -> None:
        self.outputs = {topic: Image}
        self._topic, self._period_ns = topic, 1e9 / rate_hz
        self._latency_ns = round(latency_ms * 1e6)
        scene = Scene((size[0], size[1]), seed)
        self._draw = scene.ir if kind == "thermal" else scene.visible
        self._meta = {"kelvin_per_count": KELVIN_PER_COUNT} if kind == "thermal" else {}
        self._draw(0.0)  # The first call builds the scenery, which is slow.

    def read(self, clock: Clock) -> Iterator[Image]:
        for time_ns in _ticks(clock, self._period_ns):
            pixels = self._draw(time_ns / 1e9)
            stamp_ns = clock.start_ns + time_ns - self._latency_ns
            yield Image(self._topic, pixels, stamp_ns, meta=self._meta)


class SimulatedMicrophone(SoundSource):
    """Gives the mono sound of the scene `seed` at `rate_hz`. See also `SoundSource`."""

    def __init__(
        self,
        topic: str,
        rate_hz: int = 16000,
        seed: int = 0,
        latency_ms: float = 0,
        kind: str = "microphone",
    ) -> None:
        super().__init__(topic, latency_ms)
        self._rate_hz = rate_hz
        self._scene = Scene(seed=seed)

    def read(self, clock: Clock) -> Iterator[Audio]:
        rate_hz = self._rate_hz
        count, expected = round(BLOCK_S * rate_hz), 0
        for time_ns in _ticks(clock, count * 1e9 / rate_hz):
            first = round(time_ns * rate_hz / 1e9)
            samples = self._scene.sound(first, count, rate_hz)[:, None]
            yield self._audio(samples, clock.start_ns + time_ns, rate_hz, first != expected)
            expected = first + count


def _ticks(clock: Clock, period_ns: float) -> Iterator[int]:
    """Yields times from the start, a period apart. It skips ahead when the reader falls behind."""
    index = 0
    while True:
        elapsed_ns = clock.now_ns() - clock.start_ns
        if elapsed_ns - index * period_ns > _MAX_LAG_NS:
            index = int(elapsed_ns / period_ns)
        yield round(index * period_ns)
        index += 1
