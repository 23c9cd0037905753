"""An MP4 that can be played at any moment, so that a crash loses at most its last second."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer, OutputContainer

from fusenode.core.files import PRIVATE_MODE, replacing
from fusenode.events.drawing import Pixels
from fusenode.media.aac import AacTrack, SoundBlock
from fusenode.media.h264 import H264Track
from fusewire import Audio

_FRAGMENTED = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "500000",  # in microseconds, as is the next
    "max_interleave_delta": "500000",  # so that a dead microphone holds no pictures back
    "flush_packets": "1",
}
_TUNING = {"preset": "superfast", "tune": "zerolatency", "crf": "25", "threads": "1"}
_MAX_BITS_PER_PIXEL = 0.35  # 1.6 Mbit/s at 640x480 and 15 Hz, which only noise reaches
_KEY_PERIOD_S = 2
_BOX_HEADER = struct.Struct(">I4s")
_SYNC_PERIOD_NS = 2_000_000_000  # against a loss of power


class Picture(NamedTuple):
    stamp_ns: int
    jpeg: bytes

    def decoded(self) -> Pixels:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR))


class GrowingVideo:
    """Creates the file, with a track for `picture` and for `sound`, of which one may be None.

    Those two are only examples, and are not added. Its methods raise OSError or av.FFmpegError.
    """

    def __init__(
        self, path: Path, rate_hz: float, picture: Picture | None, sound: Audio | None
    ) -> None:
        self.start_ns = self._synced_ns = next(each.stamp_ns for each in (picture, sound) if each)
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, PRIVATE_MODE)
        self._container = av.open(f"file:{path}", "w", container_options=_FRAGMENTED)
        self._pictures = _picture_track(self._container, rate_hz, picture) if picture else None
        self._sound = AacTrack(self._container, self._block(sound)) if sound else None

    def add(self, item: Picture | Audio) -> None:
        if isinstance(item, Picture) and self._pictures:
            self._pictures.add((item.stamp_ns - self.start_ns) / 1e9, item.decoded())
        elif isinstance(item, Audio) and self._sound:
            self._sound.add(self._block(item))
        if item.stamp_ns - self._synced_ns > _SYNC_PERIOD_NS:
            self._synced_ns = item.stamp_ns
            os.fsync(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)
        with self._container:
            for track in (self._pictures, self._sound):
                if track:
                    track.flush()

    def _block(self, audio: Audio) -> SoundBlock:
        return SoundBlock((audio.stamp_ns - self.start_ns) / 1e9, audio.data, audio.rate_hz)


def complete(path: Path, rest: Path) -> float | None:
    """Rewrites the video with an index at its start, so that players can seek in it.

    If the file `rest` exists, it is appended and deleted. Returns the length in seconds, or None
    if a crash has left nothing to play.
    """
    duration_s, options = None, {"movflags": "faststart"}
    with ExitStack() as files:
        if pieces := [files.enter_context(piece) for piece in _playable([path, rest])]:
            partial = files.enter_context(replacing(path, private=True))
            with av.open(f"file:{partial}", "w", container_options=options) as copy:
                duration_s = _join(pieces, copy)
    rest.unlink(missing_ok=True)
    return duration_s


def _playable(paths: Sequence[Path]) -> Iterator[InputContainer]:
    for path in paths:
        with suppress(FileNotFoundError, av.InvalidDataError, av.EOFError):
            _cut_broken_fragment(path)
            if (piece := av.open(f"file:{path}")).duration:
                yield piece
            else:
                piece.close()


def _cut_broken_fragment(path: Path) -> None:
    """FFmpeg refuses the whole file if a crash has cut it within the header of a fragment."""
    file_bytes, position, whole_bytes = path.stat().st_size, 0, 0
    with path.open("r+b") as file:
        while position + _BOX_HEADER.size <= file_bytes:
            file.seek(position)
            box_bytes, kind = _BOX_HEADER.unpack(file.read(_BOX_HEADER.size))
            if box_bytes < _BOX_HEADER.size or (position := position + box_bytes) > file_bytes:
                break
            if kind == b"mdat":  # the last box of a fragment
                whole_bytes = position
        file.truncate(whole_bytes or file_bytes)


def _join(pieces: Sequence[InputContainer], copy: OutputContainer) -> float:
    """A later piece's track is left out if the first piece has none that is coded the same way."""
    streams = {_coding_of(each): copy.add_stream_from_template(each) for each in pieces[0].streams}
    end_s = 0.0
    for piece in pieces:
        shift_s = end_s
        with suppress(av.InvalidDataError, av.EOFError):  # A crash may have cut the last fragment.
            for packet in piece.demux():
                stream, unit_s = streams.get(_coding_of(packet.stream)), packet.time_base
                if stream and unit_s and packet.pts is not None and not packet.is_corrupt:
                    # Without B-frames, both times are the same.
                    packet.dts = packet.pts = pts = packet.pts + round(shift_s / unit_s)
                    end_s = max(end_s, float((pts + (packet.duration or 0)) * unit_s))
                    packet.stream = stream
                    copy.mux(packet)
    return round(end_s, 2)


def _coding_of(stream: Any) -> bytes:
    return bytes(stream.codec_context.extradata)


def _picture_track(container: OutputContainer, rate_hz: float, like: Picture) -> H264Track:
    height, width = like.decoded().shape[:2]
    bits_per_s = str(max(round(_MAX_BITS_PER_PIXEL * width * height * rate_hz), 100_000))
    limits = {
        "maxrate": bits_per_s,
        "bufsize": bits_per_s,
        "g": str(round(_KEY_PERIOD_S * rate_hz)),
    }
    return H264Track(container, rate_hz, _TUNING | limits, (width, height))
