"""Runs an object model on files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2

from fusenode.capture.source_types import is_still
from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.imaging.eight_bit import EightBitConverter
from fusenode.imaging.stills import write_image
from fusenode.objects import Detection, ObjectFinder, ObjectsHypothesis, ObjectTracker, ShapeFinder
from fusenode.objects.drawing import annotated
from fusenode.objects.shapes.surfaces import Intrinsics
from fusenode.recognizers.objects.clouds import is_cloud
from fusenode.recognizers.objects.data import read_picture, read_scene
from fusewire import topics

_Frame = tuple[int, Pixels | None, list[Detection]]


@dataclass(frozen=True)
class FileHypothesis(ObjectsHypothesis):
    """It names its own `file`, which may be one of a folder's."""

    file: str

    @classmethod
    def of(cls, hypothesis: ObjectsHypothesis, file: Path) -> Self:
        return cls(**vars(hypothesis), file=str(file))


def drawing_name(path: Path, frame: int | None) -> str:
    return f"{path.name}.png" if frame is None else f"{path.name}-{frame:06}.png"


def recognize_objects(
    finder: ObjectFinder | ShapeFinder,
    path: str | Path,
    *,
    intrinsics: Intrinsics | None = None,
    units: str | None = None,
    annotate: str | Path | None = None,
) -> Iterator[ObjectsHypothesis]:
    """Finds objects in a file. In a video, they are also tracked from frame to frame.

    Args:
        finder: The model, with the settings of its search.
        path: A picture or a video; for a `ShapeFinder`, a scan or a depth image.
        intrinsics: fx, fy, cx and cy in pixels. A depth image needs them.
        units: The unit of a scan: `m`, `cm` or `mm`. See `read_cloud` for the default.
        annotate: A folder in which to save each picture with the objects drawn on it.

    Yields:
        One hypothesis for each picture, frame or scan. Times are nanoseconds from the file's start.

    Raises:
        InputError: If the file cannot be read, or does not suit the model.
    """
    path = Path(path)
    if isinstance(finder, ShapeFinder):
        frames = _in_shape(finder, path, intrinsics, units)
    else:
        frames = _in_pictures(finder, path)
    for number, (stamp_ns, pixels, found) in enumerate(frames):
        if annotate and pixels is not None:
            name = drawing_name(path, None if is_still(path) else number)
            write_image(Path(annotate, name), annotated(pixels, found))
        yield ObjectsHypothesis.of_frame(found, number, stamp_ns)


def _in_pictures(finder: ObjectFinder, path: Path) -> Iterator[_Frame]:
    if is_cloud(path):
        raise InputError(f"{path} is a scan, and the model knows pictures; teach one from scans")
    if is_still(path):
        pixels = read_picture(path)
        yield 0, pixels, finder.find(pixels)
        return
    from fusenode.capture.files.media import VideoFile  # slow, and only videos need it

    tracker, eight_bit = ObjectTracker(finder), EightBitConverter()
    for image in VideoFile(topics.CAMERA, str(path)).read(Clock()):
        pixels = eight_bit.convert(image.data, image.encoding)
        yield image.stamp_ns, pixels, tracker.update(pixels, image.stamp_ns)


def _in_shape(
    finder: ShapeFinder, path: Path, intrinsics: Intrinsics | None, units: str | None
) -> Iterator[_Frame]:
    cloud = read_scene(path, intrinsics, units)
    picture = None
    if cloud.depth is not None:
        picture = cv2.convertScaleAbs(cloud.depth, alpha=255 / max(cloud.depth.max(), 1e-6))
    yield 0, picture, finder.find(cloud)
