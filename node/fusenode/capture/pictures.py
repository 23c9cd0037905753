"""What all picture sources share: from captured pixels to an Image message."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.capture.profiles import PROFILES
from fusenode.core.parts import Source
from fusenode.media.packets import PacketDecoder
from fusenode.media.pixel_layout import pixel_converter
from fusewire import Image, Message, Packet, topics


class PictureSource(Source):
    """`profile` names the thermal camera whose raw frames these are."""

    def __init__(self, topic: str, kind: str, profile: str | None, latency_ms: float = 0) -> None:
        self.outputs = {topic: Image}
        self._topic, self._kind = topic, kind
        self._latency_ns = round(latency_ms * 1e6)
        self._convert = pixel_converter(kind)
        self._decoder = PacketDecoder(kind)
        self._profile = PROFILES[profile] if profile else None

    def _offer_packets(self) -> None:
        self.outputs = {self._topic: Image, topics.packets_of(self._topic): Packet}

    def _decoded(self, coded: Any, stamp_ns: int, format: str, key: bool) -> Iterator[Message]:
        """The picture, and then its packet for whoever records it."""
        data, stamp_ns = np.frombuffer(coded, np.uint8), stamp_ns - self._latency_ns
        packet = Packet(topics.packets_of(self._topic), data, stamp_ns, format, key)
        if (image := self._decoder.picture(packet)) is not None:
            image.stamp_ns = packet.stamp_ns = self._decoder.shown_ns  # as a replay will stamp it
            yield image
        yield packet

    def _image(self, pixels: NDArray[Any], stamp_ns: int) -> Image:
        stamp_ns -= self._latency_ns
        if self._profile is None:
            return Image(self._topic, self._convert(pixels), stamp_ns)
        image = Image(self._topic, self._profile.decode(pixels), stamp_ns)
        if kelvin_per_count := self._profile.kelvin_per_count_of(image.data):
            image.meta["kelvin_per_count"] = kelvin_per_count
        return image
