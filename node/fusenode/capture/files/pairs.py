"""Pairs the visible and IR pictures of stills, folders or videos, for offline commands."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from fusenode.capture.files.images import DEFAULT_RATE_HZ, ImageFiles
from fusenode.capture.source_types import SourceType, source_type_of, split_bag
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.sync.join import Join
from fusewire import Image, topics

if TYPE_CHECKING:
    from fusenode.capture.files.bag import BagPictures
    from fusenode.capture.files.media import VideoFile

    Video = VideoFile | BagPictures

log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """A visible picture and the IR picture that belongs to it."""

    name: str
    time_s: float
    visible: NDArray[Any]
    ir: NDArray[Any] | None  # None where the IR video has a gap, or has ended
    ir_age_s: float


class Pairs:
    """Yields a `Pair` for each visible picture. `count` is an estimate if a video states none."""

    def __init__(self, visible: ImageFiles | Video, ir: ImageFiles | Video) -> None:
        self._visible, self._ir = visible, ir
        self.count = visible.count
        self.rate_hz = visible.rate_hz
        self.from_video = not (isinstance(visible, ImageFiles) and isinstance(ir, ImageFiles))

    def __iter__(self) -> Iterator[Pair]:
        join: Join[Image] = Join()
        upcoming_ir = self._ir.read(Clock())
        ir_until_ns, without_ir, index = None, 0, -1
        for index, visible in enumerate(self._visible.read(Clock())):
            while ir_until_ns is None or ir_until_ns < visible.stamp_ns:
                if (ir := next(upcoming_ir, None)) is None:
                    break
                join.add_ir(ir, now_ns=0)
                ir_until_ns = ir.stamp_ns
            join.add_camera(visible, now_ns=0)
            joined = join.pop()
            assert joined
            without_ir += joined.ir is None
            ir_pixels = joined.ir.data if joined.ir else None
            time_s = visible.stamp_ns / 1e9
            yield Pair(self._name(index), time_s, visible.data, ir_pixels, joined.ir_age_s)
        if index < 0 or ir_until_ns is None:
            side = "visible" if index < 0 else "IR"
            raise InputError(f"the {side} video gives no picture; check that it plays elsewhere")
        if without_ir:
            log.warning("%d of %d visible frames have no IR frame near them", without_ir, index + 1)

    def _name(self, index: int) -> str:
        if isinstance(self._visible, ImageFiles):
            return self._visible.paths[index].stem
        return f"{index:06d}"


def read_pairs(
    visible: str, ir: str, *, ir_profile: str | None = None, rate_hz: float | None = None
) -> Pairs:
    """Opens two inputs. Videos are paired by time, and image files by name or by order.

    Args:
        visible: An image, a folder of images, a video or BAG#TOPIC.
        ir: The same for the thermal camera.
        ir_profile: A key of `PROFILES`, if the IR frames are raw.
        rate_hz: The frame rate of image folders. The default is the other input's, or 30.

    Raises:
        InputError: An input cannot be read, or the two do not match.
    """
    sides = (topics.CAMERA, "camera", visible, None), (topics.IR, "thermal", ir, ir_profile)
    videos = {
        topic: video(topic, source, profile, kind=kind)
        for topic, kind, source, profile in sides
        if (video := _video_class(source))
    }
    rate_hz = rate_hz or next((video.rate_hz for video in videos.values()), DEFAULT_RATE_HZ)
    first, second = (
        videos.get(topic) or ImageFiles(topic, source, rate_hz, profile, kind=kind)
        for topic, kind, source, profile in sides
    )
    if isinstance(first, ImageFiles) and isinstance(second, ImageFiles):
        _check_names_match(first.paths, second.paths)
    elif (first.count == 1) != (second.count == 1):
        raise InputError("one input is a still and the other a video; give two of a kind")
    return Pairs(first, second)


def _video_class(source: str) -> type[Video] | None:
    """Returns None for image files, so that they do not wait for FFmpeg and the bag readers."""
    if not split_bag(source)[0].exists():
        raise InputError(f"{source} does not exist; name an image, a folder of images or a video")
    kind = source_type_of(str(Path(source).absolute()))
    if kind is SourceType.IMAGES:
        return None
    from fusenode.capture.files.bag import BagPictures
    from fusenode.capture.files.media import VideoFile

    return BagPictures if kind is SourceType.BAG else VideoFile


def _check_names_match(visible: list[Path], ir: list[Path]) -> None:
    """Raises InputError if only some names match, since a missing file would shift later pairs."""
    if len(visible) == len(ir) == 1:
        return
    for key in (_stem, _numbers):
        left, right = ({key(path): path for path in paths} for paths in (visible, ir))
        if left.keys() & right.keys() and (len(left), len(right)) == (len(visible), len(ir)):
            if unmatched := sorted((left | right)[name] for name in left.keys() ^ right.keys()):
                raise InputError(
                    f"{unmatched[0]} has no partner in the other folder ({len(unmatched)} in all); "
                    "add the missing pictures or remove the odd ones"
                )
            return
    if len(visible) != len(ir):
        raise InputError(
            f"there are {len(visible)} visible pictures but {len(ir)} IR ones; give one of each"
        )


def _stem(path: Path) -> object:
    return path.stem.casefold()


def _numbers(path: Path) -> object:
    return tuple(int(digits) for digits in re.findall(r"\d+", path.stem))
