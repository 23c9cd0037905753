"""The packets of one live track, each with its times, as FFmpeg delivers them."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from fusenode.core.parts import Clock
from fusenode.media import decoding

# FFmpeg would otherwise study seconds of a stream before it gives the first frame.
QUICK_START = {"analyzeduration": "100000", "fpsprobesize": "0"}
_PACKET_FORMATS = {"mjpeg": "jpeg", "h264": "h264", "hevc": "h265"}
_NAL_HEADER = re.compile(rb"\x00\x00\x01(.)", re.DOTALL)
_MAX_PIECES = 20_000  # of one picture: some 30 MB


class _NalTypes(NamedTuple):
    shift: int
    mask: int
    slices: frozenset[int]
    keys: frozenset[int]  # the slices and the parameter sets at which decoding can start

    def among(self, data: bytes) -> set[int]:
        return {header[0] >> self.shift & self.mask for header in _NAL_HEADER.findall(data)}


_NAL_TYPES = {
    "h264": _NalTypes(0, 0x1F, frozenset(range(1, 6)), frozenset({5, 7})),
    "h265": _NalTypes(1, 0x3F, frozenset(range(32)), frozenset({*range(16, 22), 33})),
}


class Arrival(NamedTuple):
    packet: Any  # empty at the end of the stream
    time_ns: int | None  # the stream's own
    arrival_ns: int
    report_ns: int | None  # the camera's clock less the stream's time, from RTCP sender reports


class Feed:
    """`media` is "video" or "audio". All but `arrivals` stays usable once the container is closed.

    Open RTSP video without FFmpeg's parser, which would give each picture the arrival and the
    sender report of the next one.
    """

    def __init__(self, container: InputContainer, media: str, name: str) -> None:
        self.name = name
        self._container = container
        find = decoding.video_track if media == "video" else decoding.audio_track
        self._track = find(container, name)
        self.codec: Any = self._track.codec_context
        self.codec.thread_count = 1  # frame threads would hold pictures back
        self.is_rtsp = container.format.name == "rtsp"
        self.packet_format = self._packet_format() if media == "video" else None
        self._in_pieces = self.is_rtsp and media == "video" and self.packet_format != "jpeg"

    def arrivals(self, clock: Clock) -> Iterator[Arrival]:
        pieces = self._pieces(clock)
        return _whole_pictures(pieces, self.packet_format) if self._in_pieces else pieces

    def close(self) -> None:
        self._container.close()

    def _pieces(self, clock: Clock) -> Iterator[Arrival]:
        format, tick_ns = self._container.format, (self._track.time_base or 0) * 10**9
        # For Motion JPEG and bare streams FFmpeg makes times up, at a rate that it guesses.
        untimed = av.format.Flags.no_timestamps in av.format.Flags(format.flags)
        untimed |= format.name.endswith(("pipe", "rawvideo"))
        for packet in decoding.packets(self._container, self._track, self.name):
            arrival_ns, time_ns, report_ns = clock.now_ns(), None, None
            if not untimed and packet.pts is not None:
                time_ns = int(packet.pts * tick_ns)
                if self.is_rtsp and packet.has_sidedata("prft"):  # an AVProducerReferenceTime
                    (camera_us,) = struct.unpack_from("q", packet.get_sidedata("prft"))
                    report_ns = camera_us * 1000 - time_ns
            yield Arrival(packet, time_ns, arrival_ns, report_ns)

    def _packet_format(self) -> str | None:
        """None unless each packet is one picture, in a form that stands by itself."""
        length_prefixed = (self.codec.extradata or b"").startswith(b"\1")
        needs_flushing = self.codec.has_b_frames and not self.is_rtsp
        return None if length_prefixed or needs_flushing else _PACKET_FORMATS.get(self.codec.name)


def _whole_pictures(pieces: Iterable[Arrival], format: str | None) -> Iterator[Arrival]:
    """The RTP packets of a picture share its time. It arrives when the first of them does."""
    nal_types = _NAL_TYPES.get(format or "")
    first: Arrival | None = None
    held: list[bytes] = []
    for piece in pieces:
        if first and piece.time_ns not in (None, first.time_ns):
            data = b"".join(held)
            types = nal_types.among(data) if nal_types else set()
            if not nal_types or types & nal_types.slices:  # or else they belong to the next one
                packet = av.Packet(data)
                packet.is_keyframe = not nal_types or bool(types & nal_types.keys)
                yield first._replace(packet=packet)
                held.clear()
            first = None
        if len(held) == _MAX_PIECES:
            held.clear()
        first = first or piece
        held.append(bytes(piece.packet))
