"""Plays video and audio files, timed by their own time stamps."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from av.container import InputContainer

from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.capture.sound_source import SoundSource
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.media import containers, decoding, sound, unfinished
from fusenode.media.track_times import JOINABLE_FORMATS, TrackTimes
from fusewire import Audio, Image

log = logging.getLogger(__name__)

_TRUNCATED_S = 0.5
_INDEXED_FORMATS = ("mov", "matroska")
# Their stated length is wrong if the clock has restarted, or if the writer never finished.
_MEASURED_FORMATS = JOINABLE_FORMATS | {"wav", "avi"}


class VideoFile(PictureSource):
    """Plays the video in the file `source`. Other arguments are as for `PictureSource`.

    Args:
        rate_hz: The frame rate of a bare stream, such as a `.h264` file. It overrides the stream's
            own. A file with time stamps is always played by those.

    Raises:
        InputError: The file is missing or damaged, holds no video, or needs `rate_hz`.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
        intrinsics: Intrinsics | None = None,
        rate_hz: float | None = None,
        radiometry: Mapping[str, Any] | None = None,
        bits: int | None = None,
    ) -> None:
        super().__init__(topic, kind, profile, latency_ms, intrinsics, radiometry, bits)
        self._path = source
        with _open(source) as container:
            track = containers.video_track(container, source)
            if containers.has_time_stamps(container):
                self.rate_hz = containers.frame_rate_hz(track)
                count, self.duration_ns = _length(container, track, source)
                self.count = count or round(self.duration_ns / 1e9 * self.rate_hz)
                if rate_hz and abs(rate_hz / self.rate_hz - 1) > 0.01:
                    log.warning("%s has time stamps, so it is not played at %g Hz", source, rate_hz)
            else:
                self.count = sum(1 for _ in _packets(container, track, source))
                self.rate_hz = rate_hz or _rate_of_bare_stream(track, self.count, source)
                self.duration_ns = round(self.count * 1e9 / self.rate_hz)

    def read(self, clock: Clock) -> Iterator[Image]:
        time_ns = 0
        with _open(self._path) as container:
            _seek(container, self.skip_to_ns - clock.start_ns if self.skip_to_ns else 0)
            for time_ns, pixels in decoding.read_pictures(
                container, self._path, self.rate_hz, self._kind, is_raw=bool(self._profile)
            ):
                yield self._image(pixels, clock.start_ns + time_ns)
            _warn_if_truncated(
                container, containers.video_track(container, self._path), time_ns, self._path
            )


class AudioFile(SoundSource):
    """Plays the sound in a file. `topic`, `kind` and `latency_ms` are as for `SoundSource`.

    Args:
        source: The path of a sound file or a video.
        channels: The channels to keep, counted from 0. None keeps all.

    Raises:
        InputError: The file is missing or damaged, or lacks sound or those channels.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        channels: Sequence[int] | None = None,
        latency_ms: float = 0,
        kind: str = "microphone",
    ) -> None:
        super().__init__(topic, latency_ms)
        self._path, self._channels = source, channels
        with _open(source) as container:
            track = containers.audio_track(container, source)
            sound.check_channels(channels or [0], track.codec_context.channels, source)
            _, self.duration_ns = _length(container, track, source)

    def read(self, clock: Clock) -> Iterator[Audio]:
        with _open(self._path) as container:
            for time_ns, samples, rate_hz, after_gap in decoding.read_sound(
                container, self._path, self._channels
            ):
                yield self._audio(samples, clock.start_ns + time_ns, rate_hz, after_gap)


def has_video(path: Path) -> bool:
    """Returns False for a file that holds only sound, or that cannot be opened."""
    try:
        with _open(str(path)) as container:
            containers.video_track(container, str(path))
    except InputError:
        return False
    return True


def _open(name: str) -> InputContainer:
    if not (path := Path(name)).exists():
        raise InputError(f"{name} does not exist; check the path")
    try:
        is_long_wav = path.is_file() and unfinished.is_wav_longer_than_stated(path)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}; check the path") from None
    options = {"ignore_length": "1"} if is_long_wav else {}
    try:
        # Without the prefix, FFmpeg takes a name like 12:30.mp4 for a protocol.
        return containers.open_media(f"file:{name}", name, container_options=options)
    except InputError:
        if path.is_file() and unfinished.is_mp4_without_index(path):
            raise InputError(
                f"{name} has no index (moov), since its recording or copying was never finished; "
                "repair it with a tool such as untrunc, and in future record Matroska (.mkv)"
            ) from None
        raise


def _rate_of_bare_stream(track: Any, count: int, name: str) -> float:
    codec = track.codec_context
    if codec.framerate or count == 1:
        return float(codec.framerate or containers.frame_rate_hz(track))
    # The rate is also missing if no picture decodes, and then that is the error to report.
    with _open(name) as container:
        next(decoding.read_pictures(container, name, 1, "camera", is_raw=False), None)
    raise InputError(
        f"{name} states no frame rate; give it with --rate, --camera-rate or the sensor's rate_hz, "
        "or add time stamps with `ffmpeg -r RATE -i FILE -c copy FILE.mp4`"
    )


def _seek(container: InputContainer, time_ns: int) -> None:
    """Goes to a key frame before that time. Formats without an index are read from their start."""
    if time_ns > 0 and container.duration and container.format.name.startswith(_INDEXED_FORMATS):
        container.seek((container.start_time or 0) + min(time_ns // 1000, container.duration))


def _warn_if_truncated(container: InputContainer, track: Any, last_ns: int, name: str) -> None:
    if container.format.name in JOINABLE_FORMATS or not containers.has_time_stamps(container):
        return  # These formats state no length.
    stated_s = float(
        track.duration * track.time_base if track.duration else (container.duration or 0) / 1e6
    )
    if stated_s - last_ns / 1e9 > _TRUNCATED_S + 1 / containers.frame_rate_hz(track):
        log.warning(
            "the pictures of %s end after %.1f of %.1f s; it may be cut",
            name,
            last_ns / 1e9,
            stated_s,
        )


def _length(container: InputContainer, track: Any, name: str) -> tuple[int, int]:
    """Returns the number of packets, which is 0 if it is unknown, and the duration."""
    if container.duration and container.format.name not in _MEASURED_FORMATS:
        return track.frames, container.duration * 1000
    times, count = TrackTimes(track), 0
    default_ns = round(1e9 / containers.frame_rate_hz(track)) if track.type == "video" else 0
    for packet in _packets(container, track, name):
        ticks = packet.dts if container.format.name == "avi" else packet.pts
        length_ns = round((packet.duration or 0) * track.time_base * 10**9) or default_ns
        times.add(ticks, length_ns, is_key=packet.is_keyframe)
        count += 1
    return count, times.end_ns


def _packets(container: InputContainer, track: Any, name: str) -> Iterator[Any]:
    """Yields the packets up to the end, or up to the damage that playing will report."""
    is_empty = True
    with suppress(InputError):
        for packet in containers.read_packets(container, track, name):
            if packet.size:
                is_empty = False
                yield packet
    if is_empty:
        raise InputError(f"{name} is empty or damaged; check that it plays elsewhere")
