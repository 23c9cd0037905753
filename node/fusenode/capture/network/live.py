"""Turns the packets of a live feed into stamped messages."""

from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from fusenode.capture.network.feed import Arrival, Feed
from fusenode.capture.pictures import PictureSource
from fusenode.media import decoding, sound
from fusenode.media.damage import Damage
from fusenode.sync.camera_clock import StreamClock
from fusewire import Image, Message, Packet, topics

_CODECS_THAT_KEEP_NOISE = ("rawvideo", "mjpeg")


class LivePictures(PictureSource):
    """Stamps always rise: a picture that a correction would put back in time is left out."""

    def __init__(
        self,
        topic: str,
        timing: StreamClock,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
    ) -> None:
        super().__init__(topic, kind, profile, latency_ms)
        self._timing = timing
        self._reformatter, self._damage = VideoReformatter(), Damage()
        self._shown_ns = self._sent_ns = 0
        self._awaits_key = True

    def expect(self, feed: Feed | None) -> None:
        """Settles the outputs. A stream that is still down is most likely H.264 or the like."""
        self.noiseless = feed is None or feed.codec.name not in _CODECS_THAT_KEEP_NOISE
        if not self._profile and self._kind != "depth" and (feed is None or feed.packet_format):
            self._offer_packets()

    def interrupt(self) -> None:
        """For when packets have been lost."""
        self._awaits_key = True

    def take(self, feed: Feed, arrival: Arrival) -> Iterator[Message]:
        packet, time_ns, arrival_ns, report_ns = arrival
        stamp_ns = arrival_ns
        if time_ns is not None:
            self._timing.witness(time_ns, arrival_ns, report_ns)
            stamp_ns = self._timing.stamp(time_ns)
        offers_packets = topics.packets_of(self._topic) in self.outputs
        if offers_packets and feed.packet_format:
            messages = self._pass_on(feed, feed.packet_format, packet, stamp_ns)
        else:
            images = self._decode(feed, packet, stamp_ns, in_order=time_ns is None)
            messages = (coded for i in images for coded in self._as_offered(i, offers_packets))
        for message in messages:
            if isinstance(message, Packet):
                self._sent_ns = message.stamp_ns = max(message.stamp_ns, self._sent_ns + 1)
            elif message.stamp_ns > max(self._shown_ns, self._sent_ns):
                self._shown_ns = message.stamp_ns
            else:
                continue
            yield message

    def _pass_on(self, feed: Feed, format: str, packet: Any, stamp_ns: int) -> Iterator[Message]:
        key = packet.is_keyframe or format == "jpeg"
        self._awaits_key &= not key
        if packet.size and not self._awaits_key:
            # RTSP sends the parameter sets once, but a recording may be cut at any key frame.
            parameters = feed.codec.extradata if key and format != "jpeg" else None
            yield from self._decoded((parameters or b"") + bytes(packet), stamp_ns, format, key)

    def _decode(self, feed: Feed, packet: Any, stamp_ns: int, in_order: bool) -> Iterator[Image]:
        packet.pts = stamp_ns
        for frame in _frames(feed, packet, self._damage):
            pixels = decoding.pixels_of(frame, self._reformatter, raw=bool(self._profile))
            image = self._image(pixels, stamp_ns if in_order or frame.pts is None else frame.pts)
            if in_order:  # the last packet may release several
                image.stamp_ns = max(image.stamp_ns, self._shown_ns + 1)
            yield image

    def _as_offered(self, image: Image, with_packet: bool) -> Iterator[Message]:
        """With a JPEG packet, if packets were offered for a codec that turned out to have none."""
        yield image
        if with_packet:
            import cv2

            coded = np.asarray(cv2.imencode(".jpg", image.data)[1], np.uint8).ravel()
            topic = topics.packets_of(image.topic)
            yield Packet(topic, coded, image.stamp_ns, "jpeg", meta={"lossy": True})


class LiveSound(sound.SoundSource):
    def __init__(
        self,
        topic: str,
        timing: StreamClock,
        channels: Sequence[int] | None = None,
        latency_ms: float = 0,
        kind: str = "microphone",
    ) -> None:
        super().__init__(topic, latency_ms)
        self._timing, self._channels = timing, channels
        self._damage = Damage()
        self._cutter: decoding.SoundCutter | None = None
        self._sent_ns = 0

    def expect(self, feed: Feed | None) -> None:
        if feed and self._channels and feed.codec.channels:
            sound.check_channels(self._channels, feed.codec.channels, feed.name)

    def interrupt(self) -> None:
        if self._cutter:
            self._cutter.interrupt()

    def take(self, feed: Feed, arrival: Arrival) -> Iterator[Message]:
        packet, time_ns, arrival_ns, report_ns = arrival
        for frame in _frames(feed, packet, self._damage):
            self._cutter = self._cutter or decoding.SoundCutter(feed.name, self._channels)
            blocks = list(self._cutter.cut(frame, time_ns))
            time_ns = None  # a packet's further frames follow its first
            self._timing.witness(self._cutter.end_ns, arrival_ns, report_ns)
            for start_ns, samples, rate_hz, after_gap in blocks:
                self._sent_ns = max(self._timing.stamp(start_ns), self._sent_ns + 1)
                yield self._audio(samples, self._sent_ns, rate_hz, after_gap)


def _frames(feed: Feed, packet: Any, damage: Damage) -> list[Any]:
    try:
        return list(feed.codec.decode(packet if packet.size else None))
    except av.FFmpegError:
        damage.count(feed.name)
        return []
