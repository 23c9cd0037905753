"""Decodes packets into pictures and sound, each with its time."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import av
from av.container import InputContainer
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.media import containers
from fusenode.media.frame_converter import FrameConverter
from fusenode.media.skipped_packets import SkippedPackets
from fusenode.media.sound_splitter import SoundBlock, SoundSplitter
from fusenode.media.track_times import TrackTimes
from fusenode.sync.order import samples_ns
from fusewire.coded_pictures import check_header
from fusewire.limits import OverLimit, check_picture_size

log = logging.getLogger(__name__)


def read_pictures(
    container: InputContainer, name: str, rate_hz: float, kind: str, *, is_raw: bool
) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yields each picture's time, in nanoseconds from the container's start, and its pixels.

    Args:
        container: An open file.
        name: What messages call the file.
        rate_hz: The frame rate, for pictures that have no time stamp.
        kind: As for `FrameConverter`.
        is_raw: As for `FrameConverter`.

    Raises:
        InputError: There is no video, reading fails, or the first picture is too large.
    """
    track = containers.video_track(container, name)
    converter = FrameConverter(kind, is_raw=is_raw, pixel_aspect=containers.pixel_aspect(track))
    is_timed = containers.has_time_stamps(container)
    origin_ns, count = 0, -1  # the latest time stamp, and the pictures since then
    for frame, stated_ns in _timed_frames(container, track, name):
        if is_timed and stated_ns is not None:
            origin_ns, count = stated_ns, 0
        else:
            count += 1
        yield (
            origin_ns + round(count * 1e9 / rate_hz),
            converter.convert(frame, track.codec_context),
        )


def read_sound(
    container: InputContainer, name: str, channels: Sequence[int] | None = None
) -> Iterator[SoundBlock]:
    """Yields short blocks of sound, timed from the container's start.

    Args:
        container: An open file.
        name: What messages call the file.
        channels: The channels to keep, counted from 0. None keeps all.

    Raises:
        InputError: There is no sound, reading fails, or a channel does not exist.
    """
    splitter = SoundSplitter(name, channels)
    track = containers.audio_track(container, name)
    for frame, stated_ns in _timed_frames(container, track, name):
        yield from splitter.split(frame, stated_ns)


def decode_packet(codec: Any, packet: Any) -> list[Any]:
    """Returns the frames that a packet completes. With None, returns those still in the decoder.

    Raises:
        OverLimit: The picture is too large. FFmpeg's own error would not give that reason.
        av.FFmpegError: The packet is damaged.
    """
    if codec.type != "video":
        return list(codec.decode(packet))
    stated_size = codec.width, codec.height  # A decoder may forget a size that it has refused.
    try:
        return list(codec.decode(packet))
    except av.FFmpegError:
        if packet is not None and packet.size:
            check_header(packet)
        check_picture_size(codec.width, codec.height)
        check_picture_size(*stated_size)
        raise


def _timed_frames(
    container: InputContainer, track: Any, name: str
) -> Iterator[tuple[Any, int | None]]:
    """Yields each frame and its time, if the file states one. Bad packets are skipped."""
    track.codec_context.thread_count = 1  # Frame threads would delay the pictures.
    # AVI stores no display times, and FFmpeg's guesses are out of order when there are B-frames.
    uses_decoding_times = container.format.name == "avi" and track.type == "video"
    decoding_times: deque[int] = deque()
    skipped, has_decoded = SkippedPackets(), False
    times = TrackTimes(track)
    for packet in containers.read_packets(container, track, name):
        try:
            frames = decode_packet(track.codec_context, packet)
        except (av.FFmpegError, OverLimit) as error:
            if isinstance(error, OverLimit) and not has_decoded:
                raise InputError(f"{name}: {error}") from None
            skipped.add(name, error)
            continue
        has_decoded = True
        if uses_decoding_times and packet.size and packet.dts is not None:
            decoding_times.append(packet.dts)
        for frame in frames:
            frame.pts = decoding_times.popleft() if decoding_times else frame.pts
            yield frame, times.add(frame.pts, _length_ns(frame, track), is_key=frame.key_frame)
    if times.skipped_ns:
        log.warning("the clock of %s jumps forward; it was played without those pauses", name)


def _length_ns(frame: Any, track: Any) -> int:
    if track.type == "audio":
        return samples_ns(frame.samples, frame.sample_rate)
    return round(1e9 / containers.frame_rate_hz(track))
