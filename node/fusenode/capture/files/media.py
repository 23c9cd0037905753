"""Plays video and audio files, timed by their own time stamps."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from av.container import InputContainer

from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.capture.sound_source import SoundSource
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.media import containers, decoding, sound
from fusewire import Audio, Image

log = logging.getLogger(__name__)

_TRUNCATED_S = 0.5
_INDEXED_FORMATS = ("mov", "matroska")


class VideoFile(PictureSource):
    """Plays the video in the file `source`. Other arguments are as for `PictureSource`.

    Raises:
        InputError: The file is missing or damaged, or holds no video.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
        intrinsics: Intrinsics | None = None,
    ) -> None:
        super().__init__(topic, kind, profile, latency_ms, intrinsics)
        self._path = source
        with _open(source) as container:
            track = containers.video_track(container, source)
            self.rate_hz = containers.frame_rate_hz(track)
            self.duration_ns = _duration_ns(container, track, source)
            self.count = track.frames or round(self.duration_ns / 1e9 * self.rate_hz)

    def read(self, clock: Clock) -> Iterator[Image]:
        time_ns = 0
        with _open(self._path) as container:
            _seek(container, self.skip_to_ns - clock.start_ns if self.skip_to_ns else 0)
            for time_ns, pixels in decoding.read_pictures(
                container, self._path, keep_yuyv=bool(self._profile)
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
            self.duration_ns = _duration_ns(container, track, source)

    def read(self, clock: Clock) -> Iterator[Audio]:
        with _open(self._path) as container:
            for time_ns, samples, rate_hz, after_gap in decoding.read_sound(
                container, self._path, self._channels
            ):
                yield self._audio(samples, clock.start_ns + time_ns, rate_hz, after_gap)


def _open(path: str) -> InputContainer:
    if not Path(path).exists():
        raise InputError(f"{path} does not exist; check the path")
    # Without the prefix, FFmpeg takes a name like 12:30.mp4 for a protocol.
    return containers.open_media(f"file:{path}", path)


def _seek(container: InputContainer, time_ns: int) -> None:
    """Goes to a key frame before that time. Formats without an index are read from their start."""
    if time_ns > 0 and container.duration and container.format.name.startswith(_INDEXED_FORMATS):
        container.seek((container.start_time or 0) + min(time_ns // 1000, container.duration))


def _warn_if_truncated(container: InputContainer, track: Any, last_ns: int, name: str) -> None:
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


def _duration_ns(container: InputContainer, track: Any, name: str) -> int:
    if container.duration:
        return container.duration * 1000
    # Raw H.264 states no duration, and nor does a file whose recording was interrupted.
    ticks = sum(packet.duration or 0 for packet in container.demux(track))
    if not ticks:
        raise InputError(f"{name} is empty or damaged; check that it plays elsewhere")
    return int(ticks * track.time_base * 10**9)
