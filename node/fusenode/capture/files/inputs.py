"""Opens one camera's still, folder, video or bag, for offline commands and for Python."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fusenode.capture.files.images import ImageFiles
from fusenode.capture.files.stills.flir import read_flir_jpeg
from fusenode.capture.files.stills.folders import list_images, split_by_camera
from fusenode.capture.source_types import SourceType, matching_stills, source_type_of, split_bag
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.imaging.thermal import Radiometry
from fusewire import Image

if TYPE_CHECKING:
    from fusenode.capture.files.bag import BagPictures
    from fusenode.capture.files.media import VideoFile
    from fusenode.media.aac import SoundBlock

    Player = ImageFiles | VideoFile | BagPictures

log = logging.getLogger(__name__)


class FileInput(NamedTuple):
    """One camera's file or folder. The other fields are as for `PictureSource`."""

    source: str
    kind: str
    profile: str | None = None
    radiometry: Mapping[str, Any] | None = None
    bits: int | None = None


def read_thermal(
    source: str | Path, radiometry: Radiometry | None = None, *, profile: str | None = None
) -> Iterator[Image]:
    """Reads a thermal camera's pictures, as `fusenode run --ir` publishes them.

    Args:
        source: An image, a folder, a TIFF stack, a FLIR file, a video or BAG#TOPIC.
        radiometry: How its values become temperatures, if the files do not say.
        profile: The camera of raw frames: "lepton", "boson", "p2pro" or "tc001".

    Returns:
        The pictures. Pass each one's `data` to `ImageFusion`. Its `celsius()` gives the
            temperatures, if there are any.

    Raises:
        InputError: The source cannot be read, or the unit of its values is ambiguous.
    """
    fields = asdict(radiometry) if radiometry else None
    return open_input(FileInput(str(source), "thermal", profile, fields), None).read(Clock())


def read_sound(inputs: Iterable[FileInput]) -> Iterator[SoundBlock]:
    """Yields the sound of the first video that has any, timed as its pictures are."""
    for each in inputs:
        if _source_type(each.source) is SourceType.MEDIA:
            from fusenode.capture.files.media import AudioFile
            from fusenode.media.aac import SoundBlock

            try:
                player = AudioFile("mic/audio", each.source)
            except InputError:
                continue
            try:
                for audio in player.read(Clock()):
                    yield SoundBlock(audio.stamp_ns / 1e9, audio.data, audio.rate_hz)
            except InputError as error:  # The pictures are still worth having.
                log.warning("the rest of the sound is left out: %s", error)
            return


def holds_both_cameras(source: str) -> bool:
    """Whether `source` is a folder of both cameras' pictures, or FLIR JPEGs with photographs."""
    if _source_type(source) is not SourceType.IMAGES:
        return False
    paths = list_images(Path(source))
    frame = read_flir_jpeg(paths[0])
    return bool(
        (frame and frame.has_photograph) or (Path(source).is_dir() and split_by_camera(paths))
    )


def _source_type(source: str) -> SourceType:
    if not (split_bag(source)[0].exists() or matching_stills(Path(source))):
        raise InputError(f"{source} does not exist; name an image, a folder of images or a video")
    return source_type_of(str(Path(source).absolute()))


def open_input(each: FileInput, rate_hz: float | None) -> Player:
    """Returns its player. FFmpeg and the bag readers load slowly, so they are imported late."""
    topic, source_type = f"{each.kind}/image", _source_type(each.source)
    options = {key: value for key, value in each._asdict().items() if value}
    if source_type is SourceType.IMAGES:
        return ImageFiles(topic, **options)
    if source_type is SourceType.BAG:
        from fusenode.capture.files.bag import BagPictures

        return BagPictures(topic, **options)
    from fusenode.capture.files.media import VideoFile

    return VideoFile(topic, rate_hz=rate_hz, **options)
