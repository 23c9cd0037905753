"""Reads the sound and the pictures of a media file. Times count from the file's start."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusenode.capture.files.media import AudioFile, VideoFile, has_video
from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.sync.sound import ChannelMixer
from fusewire import Audio, topics


class Sound(NamedTuple):
    samples: Floats  # mono
    rate_hz: int


def read_sound_blocks(path: Path) -> Iterator[Audio]:
    """Reads a file's sound in blocks, as a microphone would deliver it.

    Args:
        path: A sound or video file, in any format that FFmpeg reads.

    Returns:
        `fusewire.Audio` messages. Their stamps are nanoseconds from the file's start.

    Raises:
        InputError: If the file cannot be read or has no sound.
    """
    return AudioFile(topics.MIC, str(path)).read(Clock())


def read_sound(path: Path, max_s: float) -> Sound:
    """Reads all of a file's sound. Gaps become silence, so it stays in step with the pictures."""
    parts: list[Floats] = []
    mixer, count, rate_hz = ChannelMixer(), 0, 0
    for block in read_sound_blocks(path):
        if rate_hz not in (0, block.rate_hz):
            raise InputError(f"{path} changes its sample rate; convert it to one")
        rate_hz = block.rate_hz
        start = max(round(block.stamp_ns * rate_hz / 1e9), count)
        if start + len(block.data) > max_s * rate_hz:
            raise InputError(f"{path} is over the limit of {max_s:g} s; cut it into shorter files")
        parts += [np.zeros(start - count, np.float32), mixer.push(block.data)]
        count = start + len(block.data)
    if not count:
        raise InputError(f"{path} is empty or damaged; check that it plays elsewhere")
    return Sound(np.concatenate(parts), rate_hz)


def read_pictures(path: Path, kind: str = "camera") -> Iterator[tuple[int, NDArray[Any]]]:
    """Reads the pictures of a video or a still, as a sensor would deliver them.

    Args:
        path: A file in any format that FFmpeg reads. One that holds only sound gives no pictures.
        kind: The kind of sensor. `camera` gives 8-bit grey or BGR. `thermal` keeps 16-bit counts,
            and `depth` keeps 16-bit millimetres or float metres.

    Yields:
        The time in nanoseconds from the file's start, and the picture.

    Raises:
        InputError: If the file is missing, or holds neither pictures nor sound.
    """
    image = None
    if has_video(path):
        for image in VideoFile(topics.CAMERA, str(path), kind=kind).read(Clock()):
            yield image.stamp_ns, image.data
    if image is None and not _has_sound(path):
        raise InputError(f"no picture can be read from {path}; check the path, and that it opens")


def _has_sound(path: Path) -> bool:
    try:
        AudioFile(topics.MIC, str(path))
    except InputError:
        return False
    return True
