"""Writes a video file with H.264 pictures and, if there is any, AAC sound."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer
from numpy.typing import NDArray

from fusenode.core.files import replacing
from fusenode.media.aac import AacTrack, SoundBlock
from fusenode.media.h264 import H264Track


class VideoWriter:
    """Takes pictures, and reads `sound` as far as they go. Sound may also be added by hand."""

    def __init__(
        self,
        container: OutputContainer,
        rate_hz: float,
        tuning: dict[str, str],
        sound: Iterable[SoundBlock],
    ) -> None:
        self._container, self._period_s = container, 1 / rate_hz
        self._pictures = H264Track(container, rate_hz, tuning)
        self._sound: AacTrack | None = None
        self._blocks = iter(sound)
        self._next_block = next(self._blocks, None)
        if self._next_block:
            self.add_sound_track(self._next_block)

    def add_sound_track(self, like: SoundBlock) -> None:
        self._sound = AacTrack(self._container, like)

    def add(self, time_s: float, pixels: NDArray[Any]) -> None:
        """Encodes 8-bit grey or BGR pixels for display at `time_s`."""
        self._pictures.add(time_s, pixels)
        while self._next_block and self._next_block.time_s < time_s + self._period_s:
            self.add_sound(self._next_block)
            self._next_block = next(self._blocks, None)

    def add_sound(self, block: SoundBlock) -> None:
        """The first picture must have been added, since it gives the video its size."""
        assert self._sound, "there is no sound track"
        self._sound.add(block)

    def flush(self) -> None:
        self._pictures.flush()
        if self._sound:
            self._sound.flush()


@contextmanager
def open_video(
    path: Path,
    rate_hz: float,
    preset: str,
    *,
    crf: int = 18,
    sound: Iterable[SoundBlock] = (),
    private: bool = False,
) -> Iterator[VideoWriter]:
    """Opens a video file for writing. It appears under its name only when it is complete.

    Args:
        path: The file, whose suffix chooses the container format.
        rate_hz: The nominal frame rate.
        preset: x264's trade of speed against size, such as "veryfast".
        crf: x264's quality. A higher number gives a smaller file.
        sound: Blocks in the order of their times, which are on the pictures' clock.
        private: Whether only the file's owner may read it.
    """
    tuning = {"crf": str(crf), "preset": preset}
    options = {"movflags": "faststart"} if path.suffix.lower() in (".mp4", ".mov") else {}
    with (
        replacing(path, private=private) as partial,
        av.open(f"file:{partial}", "w", container_options=options) as container,
    ):
        yield (writer := VideoWriter(container, rate_hz, tuning, sound))
        writer.flush()
