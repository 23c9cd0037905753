"""Decodes a camera's packets. Live capture and replay share it, so they see the same pixels."""

from typing import Any

from numpy.typing import NDArray

from fusenode.media.damage import Damage
from fusenode.media.pixel_layout import pixel_converter
from fusenode.media.refusals import Refusals
from fusewire import Image, Packet, topics
from fusewire.coded_pictures import decode_picture
from fusewire.limits import OverLimit


class PacketDecoder:
    """For one stream. It loads OpenCV or FFmpeg only when a packet needs it."""

    def __init__(self, kind: str = "camera") -> None:
        self.shown_ns = 0  # the stamp of the packet that held the last picture; B-frames reorder
        self._codec: Any = None
        self._format = ""
        self._damage, self._refusals, self._convert = Damage(), Refusals(), pixel_converter(kind)

    def picture(self, packet: Packet) -> Image | None:
        if (pixels := self.decode(packet)) is None:
            return None
        topic = topics.pictures_of(packet.topic)
        image = Image(topic, self._convert(pixels), packet.stamp_ns, meta=packet.meta)
        image.epoch, image.seq, image.missed = packet.epoch, packet.seq, packet.missed
        return image

    def decode(self, packet: Packet) -> NDArray[Any] | None:
        """None for a bad packet, and from the start or a loss until the next key packet."""
        try:
            return self._decode(packet)
        except OverLimit as error:
            self._refusals.count(packet.topic, error)
            return None

    def _decode(self, packet: Packet) -> NDArray[Any] | None:
        if packet.format == "jpeg":
            import cv2

            flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
            if (pixels := decode_picture(packet.data, flags)) is None:
                self._damage.count(packet.topic)
            self.shown_ns = packet.stamp_ns
            return pixels
        if packet.missed or packet.format != self._format:
            self._codec, self._format = None, packet.format
        return self._decode_video(packet) if self._codec or packet.key else None

    def _decode_video(self, packet: Packet) -> NDArray[Any] | None:
        import av

        from fusenode.media.decoding import decode_packet, limit_decoder, pixels_of

        if self._codec is None:
            self._codec = av.CodecContext.create(packet.format.replace("h265", "hevc"), "r")
            self._codec.thread_count = 1
            limit_decoder(self._codec)
            self._reformatter = av.video.reformatter.VideoReformatter()
        coded = av.Packet(packet.data.tobytes())
        coded.pts = packet.stamp_ns
        try:
            frames = decode_packet(self._codec, coded)
        except av.FFmpegError:
            self._damage.count(packet.topic)
            return None
        if not frames:
            return None
        self.shown_ns = frames[-1].pts or packet.stamp_ns
        return pixels_of(frames[-1], self._reformatter)
