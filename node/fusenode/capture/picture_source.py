"""The base class of the sources of pictures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.capture.profiles import PROFILES
from fusenode.core.parts import Source
from fusenode.imaging.thermal import Radiometry
from fusenode.imaging.thermal.temperatures import TemperatureConverter, Temperatures
from fusenode.media.packets import PacketDecoder
from fusenode.media.pixel_layout import pixel_converter
from fusewire import Image, Message, Packet, topics

Intrinsics = Sequence[float]


class PictureSource(Source):
    """Turns captured pixels into Image messages.

    Args:
        topic: Where to publish, such as "camera/image".
        kind: "camera" gives 8-bit grey or BGR. "thermal" also keeps 16-bit counts. "depth" gives
            16-bit millimetres or floating-point metres.
        profile: A key of `PROFILES`, if the frames are a thermal camera's raw ones.
        latency_ms: How late the sensor's time stamps are. It is subtracted from each.
        intrinsics: A depth camera's fx, fy, cx and cy in pixels, for each picture's header.
        radiometry: The fields of a `Radiometry`, which turn a thermal source's values into
            temperatures.
        bits: How many of the low bits a camera uses in 16-bit pictures. By default, it is inferred.
    """

    def __init__(
        self,
        topic: str,
        kind: str,
        profile: str | None,
        latency_ms: float,
        intrinsics: Intrinsics | None,
        radiometry: Mapping[str, Any] | None = None,
        bits: int | None = None,
    ) -> None:
        self.outputs = {topic: Image}
        self._topic, self._kind, self._bits = topic, kind, bits
        self._intrinsics = intrinsics
        self._latency_ns = round(latency_ms * 1e6)
        self._convert = pixel_converter(kind, bits)
        self._decoder = PacketDecoder(kind)
        self._profile = PROFILES[profile] if profile else None
        self._radiometry = Radiometry(**radiometry or {})
        self._temperatures = TemperatureConverter(self._radiometry)

    def _add_packet_output(self) -> None:
        """Also publishes the compressed packets, so that a recording need not compress again."""
        self.outputs = {self._topic: Image, topics.packets_of(self._topic): Packet}

    def _picture_and_packet(
        self, coded: Any, stamp_ns: int, format: str, key: bool
    ) -> Iterator[Message]:
        """Yields the decoded picture, if there is one, and then the packet."""
        data, stamp_ns = np.frombuffer(coded, np.uint8), stamp_ns - self._latency_ns
        packet = Packet(topics.packets_of(self._topic), data, stamp_ns, format, key)
        if (image := self._decoder.picture(packet)) is not None:
            image.stamp_ns = packet.stamp_ns = self._decoder.shown_ns  # as in a replay
            yield image
        yield packet

    def _image(
        self, pixels: NDArray[Any], stamp_ns: int, kelvin_per_count: float | None = None
    ) -> Image:
        """`kelvin_per_count` is the scale of thermal counts, if the source itself states one."""
        if self._profile:
            pixels = self._profile.decode(pixels)
            kelvin_per_count = self._profile.kelvin_per_count_of(pixels) or kelvin_per_count
        elif self._kind != "thermal":
            meta = {"intrinsics": list(self._intrinsics)} if self._intrinsics else {}
            return Image(self._topic, self._convert(pixels), stamp_ns - self._latency_ns, meta=meta)
        elif pixels.dtype in ("uint8", "uint16"):
            pixels = self._convert(pixels)
        return self._thermal_image(self._temperatures.convert(pixels, kelvin_per_count), stamp_ns)

    def _thermal_image(self, temperatures: Temperatures, stamp_ns: int) -> Image:
        counts, kelvin_per_count = temperatures
        meta = {"kelvin_per_count": kelvin_per_count} if kelvin_per_count else {}
        return Image(self._topic, counts, stamp_ns - self._latency_ns, meta=meta)
