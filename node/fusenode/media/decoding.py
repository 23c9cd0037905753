"""Decodes packets into pictures and sound, each with its time."""

import struct
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.media.containers import audio_track, frame_rate_hz, read_packets, video_track
from fusenode.media.skipped_packets import SkippedPackets
from fusenode.media.sound_splitter import SoundBlock, SoundSplitter
from fusenode.sync.order import samples_ns
from fusewire.coded_pictures import check_header
from fusewire.limits import OverLimit, check_picture_size

_RESTART_NS = 500_000_000  # If time goes back by more, two files were joined end to end.


def read_pictures(
    container: InputContainer, name: str, *, keep_yuyv: bool = False
) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yields each picture's time, in nanoseconds from the container's start, and its pixels.

    Args:
        container: An open file.
        name: What messages call the file.
        keep_yuyv: As for `pixels_of`.

    Raises:
        InputError: There is no video, reading fails, or the first picture is too large.
    """
    track = video_track(container, name)
    reformatter = VideoReformatter()
    period_ns = round(1e9 / frame_rate_hz(track))
    time_ns = -period_ns
    for frame, stated_ns in _timed_frames(container, track, name):
        time_ns = time_ns + period_ns if stated_ns is None else stated_ns
        yield time_ns, pixels_of(frame, reformatter, keep_yuyv=keep_yuyv)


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
    for frame, stated_ns in _timed_frames(container, audio_track(container, name), name):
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


def pixels_of(
    frame: av.VideoFrame, reformatter: VideoReformatter, *, keep_yuyv: bool = False
) -> NDArray[Any]:
    """Returns the frame upright, as 8-bit BGR or as grey with all its bits.

    Args:
        frame: A decoded picture.
        reformatter: One for each stream, since it is slow to set up.
        keep_yuyv: Leaves YUYV unconverted. Some thermal cameras send raw counts in that format.
    """
    layout = frame.format.name
    as_is = layout.startswith("gray") or (keep_yuyv and layout == "yuyv422")
    pixels = (frame if as_is else reformatter.reformat(frame, format="bgr24")).to_ndarray()
    return _upright(pixels, frame) if frame.rotation else pixels


def _upright(pixels: NDArray[Any], frame: av.VideoFrame) -> NDArray[Any]:
    """Applies the display matrix. `frame.rotation` alone takes a mirror image for a half turn."""
    # `frame.side_data` makes a reference cycle, which would delay freeing the frame.
    matrix: Any = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    a, b, _, c, d = struct.unpack_from("5i", matrix)
    is_mirrored = a * d < b * c
    return np.rot90(pixels[::-1] if is_mirrored else pixels, round(frame.rotation / 90))


def _timed_frames(
    container: InputContainer, track: Any, name: str
) -> Iterator[tuple[Any, int | None]]:
    """Yields each frame and its time, if the file states one. Bad packets are skipped."""
    track.codec_context.thread_count = 1  # Frame threads would delay the pictures.
    # AVI stores no display times, and FFmpeg's guesses are out of order when there are B-frames.
    uses_decoding_times = container.format.name == "avi" and track.type == "video"
    decoding_times: deque[int] = deque()
    skipped, has_decoded = SkippedPackets(), False
    shift_ns = end_ns = 0
    for packet in read_packets(container, track, name):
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
            if (time_ns := _stated_time_ns(frame, track)) is not None:
                if time_ns + shift_ns < end_ns - _RESTART_NS:
                    shift_ns = end_ns - time_ns
                time_ns += shift_ns
                end_ns = time_ns + _length_ns(frame, track)
            yield frame, time_ns


def _stated_time_ns(frame: Any, track: Any) -> int | None:
    """Counts from the container's start, and not the track's, so that tracks stay in step."""
    if frame.pts is None:
        return None
    start_ns = (track.container.start_time or 0) * 1000
    return int(round(frame.pts * track.time_base * 10**9) - start_ns)


def _length_ns(frame: Any, track: Any) -> int:
    if track.type == "audio":
        return samples_ns(frame.samples, frame.sample_rate)
    return round(1e9 / frame_rate_hz(track))
