"""Timed pictures and sound out of anything that FFmpeg reads."""

import math
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.media.damage import Damage
from fusenode.media.refusals import Refusals
from fusenode.media.sound import BLOCK_S, pick_channels
from fusenode.sync.order import samples_ns
from fusewire.coded_pictures import check_header
from fusewire.limits import MAX_PIXELS, OverLimit, check_picture_size, check_sound_format

_FALLBACK_RATE_HZ = 25.0  # what FFmpeg assumes of a stream that states none
_JUMP_NS = 500_000_000
_GAP_NS = 10_000_000  # containers round sound's time stamps by less than this
# Tags need not be UTF-8. PyAV 19, which needs Python 3.12, allows that and has lost the option.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_DECODER_LIMITS = {"max_pixels": str(MAX_PIXELS)}
# FFmpeg decodes some pictures while it opens an input, to learn their format.
OPEN_ARGUMENTS: dict[str, Any] = {"options": _DECODER_LIMITS, **_ANY_TAGS}


class Picture(NamedTuple):
    time_ns: int
    pixels: NDArray[Any]


class Sound(NamedTuple):
    time_ns: int
    samples: NDArray[Any]
    rate_hz: int
    after_gap: bool


def open_media(
    location: Any, name: str, remedy: str = "check that it plays elsewhere", **arguments: Any
) -> InputContainer:
    try:
        if isinstance(location, str):
            _check_before_probing(location)
        container: InputContainer = av.open(location, "r", **OPEN_ARGUMENTS, **arguments)
    except av.FFmpegError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; {remedy}") from None
    except OverLimit as error:
        raise InputError(f"{name}: {error}") from None
    except InputError:
        raise
    except ValueError as error:  # an unknown format
        raise InputError(f"cannot read {name}: {error}; {remedy}") from None
    return container


def _check_before_probing(location: str) -> None:
    """FLV and MPEG program streams list no tracks at their start, and so probing has no limits.

    This looks at such a file with no decoder allowed. Any other format fails to open here.
    """
    options = {"format_whitelist": "flv,live_flv,mpeg", "codec_whitelist": "none"}
    with (
        suppress(av.FFmpegError),
        av.open(location, "r", container_options=options, **_ANY_TAGS) as container,
    ):
        for track in container.streams.video:
            if track.codec_context:
                check_picture_size(track.codec_context.width, track.codec_context.height)


def video_track(container: InputContainer, name: str) -> av.VideoStream:
    for track in container.streams.video:
        if not track.disposition & av.stream.Disposition.attached_pic:
            if track.codec_context:
                limit_decoder(track.codec_context)
            return track
    raise InputError(f"{name} holds no video; name a source of pictures")


def limit_decoder(codec: Any) -> None:
    """Makes a decoder fail on a picture that is too large, also in the middle of a stream."""
    if not codec.is_open:
        codec.options.update(_DECODER_LIMITS)


def decode_packet(codec: Any, packet: Any) -> list[Any]:
    """Raises OverLimit if the picture's size is why decoding failed. FFmpeg's error won't say."""
    if codec.type != "video":
        return list(codec.decode(packet))
    stated_size = codec.width, codec.height  # A decoder may forget a size that it has refused.
    try:
        return list(codec.decode(packet))
    except av.FFmpegError:
        if packet.size:
            check_header(packet)
        check_picture_size(codec.width, codec.height)
        check_picture_size(*stated_size)
        raise


def audio_track(container: InputContainer, name: str) -> av.AudioStream:
    if not container.streams.audio:
        raise InputError(f"{name} holds no sound; name a source that does")
    return container.streams.audio[0]


def frame_rate_hz(track: av.VideoStream) -> float:
    return float(track.guessed_rate or track.average_rate or _FALLBACK_RATE_HZ)


def pictures(container: InputContainer, name: str, *, raw: bool = False) -> Iterator[Picture]:
    track = video_track(container, name)
    reformatter = VideoReformatter()
    period_ns = round(1e9 / frame_rate_hz(track))
    time_ns = -period_ns
    for frame, stated_ns in _frames(container, track, name):
        time_ns = time_ns + period_ns if stated_ns is None else stated_ns
        yield Picture(time_ns, pixels_of(frame, reformatter, raw=raw))


def pixels_of(
    frame: av.VideoFrame, reformatter: VideoReformatter, *, raw: bool = False
) -> NDArray[Any]:
    """Upright grey or BGR; grey keeps its depth. `raw` leaves YUYV alone, as it may hide counts."""
    layout = frame.format.name
    as_is = layout.startswith("gray") or (raw and layout == "yuyv422")
    pixels = (frame if as_is else reformatter.reformat(frame, format="bgr24")).to_ndarray()
    return _upright(pixels, frame) if frame.rotation else pixels


def _upright(pixels: NDArray[Any], frame: av.VideoFrame) -> NDArray[Any]:
    """`rotation` is only half of a mirroring tag: left to right, it reads as half a turn."""
    # `frame.side_data` would leave the frame to the garbage collector.
    tag: Any = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    a, b, _, c, d = struct.unpack_from("5i", tag)
    return np.rot90(pixels[::-1] if a * d < b * c else pixels, round(frame.rotation / 90))


def packets(container: InputContainer, track: Any, name: str) -> Iterator[Any]:
    try:
        yield from container.demux(track)
    except av.FFmpegError as error:
        reason = "it stopped sending" if isinstance(error, av.ExitError) else error.strerror
        raise InputError(f"cannot read on in {name}: {reason}") from None


def _stated_time_ns(item: Any, track: Any) -> int | None:
    """From the container's start, which keeps its tracks in step."""
    if item.pts is None:
        return None
    return int(round(item.pts * track.time_base * 10**9) - (track.container.start_time or 0) * 1000)


def sounds(
    container: InputContainer, name: str, channels: Sequence[int] | None = None
) -> Iterator[Sound]:
    cutter = SoundCutter(name, channels)
    for frame, stated_ns in _frames(container, audio_track(container, name), name):
        yield from cutter.cut(frame, stated_ns)


class SoundCutter:
    """Short blocks of (samples, channels), timed by their count for as long as there is no gap."""

    def __init__(self, name: str, channels: Sequence[int] | None) -> None:
        self.end_ns = 0
        self._name, self._channels = name, channels
        self._origin_ns = self._count = 0
        self._layout: tuple[str, str, int] | None = None
        self._is_interrupted = False

    def interrupt(self) -> None:
        """Marks a gap. A new cutter would leave FFmpeg's threads to the garbage collector."""
        self._is_interrupted = True

    def cut(self, frame: av.AudioFrame, stated_ns: int | None) -> Iterator[Sound]:
        rate_hz = frame.sample_rate
        jumped = stated_ns is not None and abs(stated_ns - self.end_ns) > _GAP_NS
        jumped, self._is_interrupted = jumped or self._is_interrupted, False
        after_gap = jumped and self._layout is not None
        if stated_ns is not None and (jumped or self._layout is None):
            self.end_ns = stated_ns
        if (layout := (frame.format.name, frame.layout.name, rate_hz)) != self._layout:
            try:
                check_sound_format(rate_hz, frame.layout.nb_channels)
            except OverLimit as error:
                raise InputError(f"{self._name}: {error}") from None
            self._interleaver = av.AudioResampler("s16" if frame.format.bits <= 16 else "flt")
        if jumped or layout != self._layout:
            self._origin_ns, self._count, self._layout = self.end_ns, 0, layout
        for packed in self._interleaver.resample(frame):
            samples = packed.to_ndarray().reshape(packed.samples, -1)
            samples = pick_channels(samples, self._channels, self._name)
            for block in np.array_split(samples, math.ceil(len(samples) / (2 * BLOCK_S * rate_hz))):
                yield Sound(self.end_ns, block, rate_hz, after_gap)
                self._count += len(block)
                self.end_ns = self._origin_ns + samples_ns(self._count, rate_hz)
                after_gap = False


def _frames(container: InputContainer, track: Any, name: str) -> Iterator[tuple[Any, int | None]]:
    track.codec_context.thread_count = 1  # frame threads would hold pictures back
    # AVI stores no display times, and FFmpeg's guesses are out of order when there are B-frames.
    goes_by_slot = container.format.name == "avi" and track.type == "video"
    slots: deque[int] = deque()
    damage, shift_ns, end_ns = Damage(), 0, 0
    refusals, has_played = Refusals(), False
    for packet in packets(container, track, name):
        try:
            frames = decode_packet(track.codec_context, packet)
        except av.FFmpegError:
            damage.count(name)
            continue
        except OverLimit as error:
            if not has_played:
                raise InputError(f"{name}: {error}") from None
            refusals.count(name, error)
            continue
        has_played = True
        if goes_by_slot and packet.size and packet.dts is not None:
            slots.append(packet.dts)
        for frame in frames:
            frame.pts = slots.popleft() if slots else frame.pts
            if (time_ns := _stated_time_ns(frame, track)) is not None:
                if time_ns + shift_ns < end_ns - _JUMP_NS:  # files joined end to end start again
                    shift_ns = end_ns - time_ns
                time_ns += shift_ns
                end_ns = time_ns + _length_ns(frame, track)
            yield frame, time_ns


def _length_ns(frame: Any, track: Any) -> int:
    if track.type == "audio":
        return samples_ns(frame.samples, frame.sample_rate)
    return round(1e9 / frame_rate_hz(track))
