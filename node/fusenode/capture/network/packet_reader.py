"""Reads the packets of one live track, and notes when each was captured and when it arrived."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from fusenode.core.parts import Clock
from fusenode.media import containers

# FFmpeg would otherwise probe seconds of a stream before it gives the first frame.
QUICK_START = {"analyzeduration": "100000", "fpsprobesize": "0"}
_PACKET_FORMATS = {"mjpeg": "jpeg", "h264": "h264", "hevc": "h265"}
_NAL_HEADER = re.compile(rb"\x00\x00\x01(.)", re.DOTALL)
_MAX_FRAGMENTS = 20_000  # of one picture: some 30 MB


class _NalTypes(NamedTuple):
    """How to read the type of a NAL unit, which is the basic piece of H.264 and H.265."""

    shift: int
    mask: int
    slices: frozenset[int]
    keys: frozenset[int]  # the slices and the parameter sets at which decoding can start

    def found_in(self, data: bytes) -> set[int]:
        return {header[0] >> self.shift & self.mask for header in _NAL_HEADER.findall(data)}


_NAL_TYPES = {
    "h264": _NalTypes(0, 0x1F, frozenset(range(1, 6)), frozenset({5, 7})),
    "h265": _NalTypes(1, 0x3F, frozenset(range(32)), frozenset({*range(16, 22), 33})),
}


class ReceivedPacket(NamedTuple):
    """One compressed picture or block of sound, with its times in nanoseconds."""

    packet: Any  # empty at the end of the stream
    time_ns: int | None  # the presentation time by the stream's clock, if it has one
    arrival_ns: int
    report_ns: int | None  # the camera's clock minus the stream's, from RTCP sender reports


class PacketReader:
    """Reads one track. Everything except `read` stays usable after `close`.

    Args:
        container: An open stream. Open RTSP video without FFmpeg's parser, which would give each
            picture the arrival time and the sender report of the next one.
        media: "video" or "audio".
        name: What messages call the stream.
        setup_s: How long it took to connect.

    Raises:
        InputError: The stream has no such track.
    """

    def __init__(
        self, container: InputContainer, media: str, name: str, setup_s: float = 0
    ) -> None:
        self.name, self.setup_s = name, setup_s
        self._container = container
        find = containers.video_track if media == "video" else containers.audio_track
        self._track = find(container, name)
        self.codec: Any = self._track.codec_context
        self.codec.thread_count = 1  # Frame threads would delay the pictures.
        self.is_rtsp = container.format.name == "rtsp"
        self.packet_format = self._packet_format() if media == "video" else None
        self.pixel_aspect = (
            containers.pixel_aspect(self._track)
            if isinstance(self._track, av.VideoStream)
            else None
        )
        self._needs_reassembly = self.is_rtsp and media == "video" and self.packet_format != "jpeg"

    def read(self, clock: Clock) -> Iterator[ReceivedPacket]:
        """Yields whole packets until the stream ends. Raises InputError if it breaks."""
        fragments = self._demux(clock)
        return _reassemble(fragments, self.packet_format) if self._needs_reassembly else fragments

    def close(self) -> None:
        self._container.close()

    def _demux(self, clock: Clock) -> Iterator[ReceivedPacket]:
        tick_ns = (self._track.time_base or 0) * 10**9
        is_timed = containers.has_time_stamps(self._container)
        for packet in containers.read_packets(self._container, self._track, self.name):
            arrival_ns, time_ns, report_ns = clock.now_ns(), None, None
            if is_timed and packet.pts is not None:
                time_ns = int(packet.pts * tick_ns)
                if self.is_rtsp and packet.has_sidedata("prft"):  # an AVProducerReferenceTime
                    (camera_us,) = struct.unpack_from("q", packet.get_sidedata("prft"))
                    report_ns = camera_us * 1000 - time_ns
            yield ReceivedPacket(packet, time_ns, arrival_ns, report_ns)

    def _packet_format(self) -> str | None:
        """Returns the format for Packet messages, or None if they could not be decoded alone."""
        length_prefixed = (self.codec.extradata or b"").startswith(b"\1")
        needs_flushing = self.codec.has_b_frames and not self.is_rtsp
        return None if length_prefixed or needs_flushing else _PACKET_FORMATS.get(self.codec.name)


def _reassemble(
    fragments: Iterable[ReceivedPacket], format: str | None
) -> Iterator[ReceivedPacket]:
    """Joins the RTP packets that share a time into one picture, which arrives with the first."""
    nal_types = _NAL_TYPES.get(format or "")
    first: ReceivedPacket | None = None
    held: list[bytes] = []
    for fragment in fragments:
        if first and fragment.time_ns not in (None, first.time_ns):
            data = b"".join(held)
            types = nal_types.found_in(data) if nal_types else set()
            # Data without a slice, such as parameter sets, belongs to the next picture.
            if not nal_types or types & nal_types.slices:
                packet = av.Packet(data)
                packet.is_keyframe = not nal_types or bool(types & nal_types.keys)
                yield first._replace(packet=packet)
                held.clear()
            first = None
        if len(held) == _MAX_FRAGMENTS:
            held.clear()
        first = first or fragment
        held.append(bytes(fragment.packet))
