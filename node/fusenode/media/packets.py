"""Decodes Packet messages. Live capture and replay both use this, so they get the same pixels."""

from typing import Any

from numpy.typing import NDArray

from fusenode.media.pixel_layout import pixel_converter
from fusenode.media.skipped_packets import SkippedPackets
from fusewire import Image, Packet, topics
from fusewire.coded_pictures import decode_picture
from fusewire.limits import OverLimit


class PacketDecoder:
    """Decodes one stream. It loads OpenCV or FFmpeg only when a packet needs it.

    Args:
        kind: The kind of sensor that sent the packets: "camera", "thermal" or "depth".
    """

    def __init__(self, kind: str = "camera") -> None:
        # The stamp of the packet that held the latest picture. With B-frames it is an earlier one.
        self.shown_ns = 0
        self._codec: Any = None
        self._kind, self._format = kind, ""
        self._skipped, self._convert = SkippedPackets(), pixel_converter(kind)

    def picture(self, packet: Packet) -> Image | None:
        """Returns what `decode` gives as an Image, with the packet's stamp and numbering."""
        if (pixels := self.decode(packet)) is None:
            return None
        topic = topics.pictures_of(packet.topic)
        image = Image(topic, self._convert(pixels), packet.stamp_ns, meta=packet.meta)
        image.epoch, image.seq, image.missed = packet.epoch, packet.seq, packet.missed
        return image

    def decode(self, packet: Packet) -> NDArray[Any] | None:
        """Returns the pixels that the packet completes.

        The result is None for a bad packet. It is also None at the start and after a loss, until
        the next key frame.
        """
        try:
            return self._decode(packet)
        except OverLimit as error:
            self._skipped.add(packet.topic, error)
            return None

    def _decode(self, packet: Packet) -> NDArray[Any] | None:
        if packet.format == "jpeg":
            import cv2

            flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
            if (pixels := decode_picture(packet.data, flags)) is None:
                self._skipped.add(packet.topic)
            self.shown_ns = packet.stamp_ns
            return pixels
        if packet.missed or packet.format != self._format:
            self._codec, self._format = None, packet.format
        return self._decode_video(packet) if self._codec or packet.key else None

    def _decode_video(self, packet: Packet) -> NDArray[Any] | None:
        import av

        from fusenode.media.containers import limit_decoder
        from fusenode.media.decoding import decode_packet
        from fusenode.media.frame_converter import FrameConverter

        if self._codec is None:
            self._codec = av.CodecContext.create(packet.format.replace("h265", "hevc"), "r")
            self._codec.thread_count = 1
            limit_decoder(self._codec)
            self._frames = FrameConverter(self._kind)
        coded = av.Packet(packet.data.tobytes())
        coded.pts = packet.stamp_ns
        try:
            frames = decode_packet(self._codec, coded)
        except av.FFmpegError:
            self._skipped.add(packet.topic)
            return None
        if not frames:
            return None
        self.shown_ns = frames[-1].pts or packet.stamp_ns
        return self._frames.convert(frames[-1], self._codec)
