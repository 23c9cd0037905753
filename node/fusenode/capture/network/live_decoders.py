"""Turns the packets of a live stream into messages that are stamped by the node's clock."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import av
import numpy as np

from fusenode.capture.network.packet_reader import PacketReader, ReceivedPacket
from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.capture.sound_source import SoundSource
from fusenode.media import decoding, sound
from fusenode.media.frame_converter import FrameConverter
from fusenode.media.skipped_packets import SkippedPackets
from fusenode.media.sound_splitter import SoundSplitter
from fusenode.sync.camera_clock import StreamClock
from fusewire import Image, Message, Packet, topics
from fusewire.limits import OverLimit

_CODECS_THAT_KEEP_NOISE = ("rawvideo", "mjpeg")


class LivePictureDecoder(PictureSource):
    """Decodes a live video. `timing` converts its times; see `PictureSource` for the rest.

    Stamps always rise. A picture is dropped if a clock correction would stamp it too early.
    """

    def __init__(
        self,
        topic: str,
        timing: StreamClock,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
        intrinsics: Intrinsics | None = None,
        radiometry: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(topic, kind, profile, latency_ms, intrinsics, radiometry)
        self._timing = timing
        self._skipped = SkippedPackets()
        self._converter: tuple[PacketReader, FrameConverter] | None = None
        self._lacks_times = False  # Some of this connection's packets have no time stamp.
        self._last_image_ns = self._last_stamp_ns = 0
        self._needs_key_frame = True

    def prepare(self, reader: PacketReader | None) -> None:
        """Chooses the outputs. With None the stream is still down, and H.264 is assumed."""
        self.noiseless = reader is None or reader.codec.name not in _CODECS_THAT_KEEP_NOISE
        if not self._profile and self._kind != "depth" and (reader is None or reader.packet_format):
            self._add_packet_output()

    def interrupt(self) -> None:
        """Reports that packets were lost, so that decoding waits for a key frame."""
        self._needs_key_frame, self._lacks_times = True, False

    def decode(self, reader: PacketReader, received: ReceivedPacket) -> Iterator[Message]:
        """Yields the pictures that a packet completes, and the packet if those are published."""
        packet, time_ns, arrival_ns, report_ns = received
        stamp_ns = arrival_ns
        self._lacks_times |= time_ns is None
        if time_ns is not None:
            self._timing.observe(time_ns, arrival_ns, report_ns)
            stamp_ns = self._timing.stamp(time_ns)
        publishes_packets = topics.packets_of(self._topic) in self.outputs
        if publishes_packets and reader.packet_format:
            messages = self._forward(reader, reader.packet_format, packet, stamp_ns)
        else:
            images = self._decode_pictures(reader, packet, stamp_ns, by_arrival=time_ns is None)
            messages = (coded for i in images for coded in self._with_packet(i, publishes_packets))
        for message in messages:
            if isinstance(message, Packet):
                message.stamp_ns = max(message.stamp_ns, self._last_stamp_ns + 1)
                self._last_stamp_ns = message.stamp_ns
            else:
                earliest_ns = max(self._last_image_ns, self._last_stamp_ns) + 1
                # Pictures that are timed by arrival may arrive together, or in decoding order.
                if message.stamp_ns < earliest_ns and not self._lacks_times:
                    continue
                self._last_image_ns = message.stamp_ns = max(message.stamp_ns, earliest_ns)
            yield message

    def _forward(
        self, reader: PacketReader, format: str, packet: Any, stamp_ns: int
    ) -> Iterator[Message]:
        key = packet.is_keyframe or format == "jpeg"
        self._needs_key_frame &= not key
        if packet.size and not self._needs_key_frame:
            # RTSP sends the parameter sets once, but a recording may be cut at any key frame.
            parameters = reader.codec.extradata if key and format != "jpeg" else None
            data = (parameters or b"") + bytes(packet)
            yield from self._picture_and_packet(data, stamp_ns, format, key)

    def _decode_pictures(
        self, reader: PacketReader, packet: Any, stamp_ns: int, by_arrival: bool
    ) -> Iterator[Image]:
        if not self._converter or self._converter[0] is not reader:
            is_raw, aspect = bool(self._profile), reader.pixel_aspect
            self._converter = reader, FrameConverter(self._kind, is_raw=is_raw, pixel_aspect=aspect)
        packet.pts = stamp_ns
        for frame in _frames(reader, packet, self._skipped):
            pixels = self._converter[1].convert(frame, reader.codec)
            yield self._image(pixels, stamp_ns if by_arrival or frame.pts is None else frame.pts)

    def _with_packet(self, image: Image, with_packet: bool) -> Iterator[Message]:
        """Adds a JPEG packet if packets were promised but the stream's own cannot be used."""
        yield image
        if with_packet:
            import cv2

            coded = np.asarray(cv2.imencode(".jpg", image.data)[1], np.uint8).ravel()
            topic = topics.packets_of(image.topic)
            yield Packet(topic, coded, image.stamp_ns, "jpeg", meta={"lossy": True})


class LiveSoundDecoder(SoundSource):
    """Decodes live sound, and keeps `channels`. `timing` converts its times to the node's."""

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
        self._skipped = SkippedPackets()
        self._splitter: SoundSplitter | None = None
        self._last_stamp_ns = 0

    def prepare(self, reader: PacketReader | None) -> None:
        """Raises InputError if the stream is up and lacks one of the channels."""
        if reader and self._channels and reader.codec.channels:
            sound.check_channels(self._channels, reader.codec.channels, reader.name)

    def interrupt(self) -> None:
        """Reports that packets were lost, so that the next block is marked as following a gap."""
        if self._splitter:
            self._splitter.interrupt()

    def decode(self, reader: PacketReader, received: ReceivedPacket) -> Iterator[Message]:
        """Yields the blocks of sound in a packet."""
        packet, time_ns, arrival_ns, report_ns = received
        for frame in _frames(reader, packet, self._skipped):
            self._splitter = self._splitter or SoundSplitter(reader.name, self._channels)
            blocks = list(self._splitter.split(frame, time_ns))
            time_ns = None  # Only a packet's first frame has the packet's time.
            self._timing.observe(self._splitter.end_ns, arrival_ns, report_ns)
            for start_ns, samples, rate_hz, after_gap in blocks:
                self._last_stamp_ns = max(self._timing.stamp(start_ns), self._last_stamp_ns + 1)
                yield self._audio(samples, self._last_stamp_ns, rate_hz, after_gap)


def _frames(reader: PacketReader, packet: Any, skipped: SkippedPackets) -> list[Any]:
    try:
        return decoding.decode_packet(reader.codec, packet if packet.size else None)
    except (av.FFmpegError, OverLimit) as error:
        skipped.add(reader.name, error)
        return []
