"""Fuses every moment's pictures from files, for `fusenode fuse` and `fusenode recognize`."""

import logging
import textwrap
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import cv2

from fusenode.capture.files.pairs import Pair, Pairs
from fusenode.imaging.fusion import FusionResult
from fusenode.workers.imagers import ImagerSettings
from fusenode.workers.periodic_aligner import PeriodicAligner
from fusenode.workers.rig_fusion import RigFusion
from fusewire import Image

log = logging.getLogger(__name__)

_LOOK_AHEAD_S = 10.0
_THUMBNAIL = (64, 48)
_SAME_SCENE_CORRELATION = 0.9
_FEATURELESS_LEVELS = 4.0


def fuse_pairs(
    pairs: Pairs, imagers: Sequence[ImagerSettings], **options: Any
) -> Iterator[tuple[Pair, FusionResult]]:
    """Yields each pair with its fused picture. Raises InputError for an unreadable file.

    `imagers` are aligned to the camera, and `options` are those of `RigFusion`. A folder may hold
    a sequence or unrelated stills, so fusion and alignment start afresh at each new scene in it.
    Each pair's `calibration` is the one with which its first imager was fused.
    """
    later = iter(pairs)
    first = next(later)  # so that a faulty input is reported before any compilation
    fusion = RigFusion(imagers, **options)
    unaligned: dict[str, set[int]] = {}  # the imagers' places, by each scene's first name
    previous = None
    for pair in chain([first], later):
        if previous is None or not (pairs.from_video or _is_same_scene(previous, pair)):
            scene = _Scene(pair, fusion, imagers)
            unaligned[pair.name] = scene.unaligned
            if pairs.from_video:
                scene.look_ahead(pairs)
        previous = pair
        result = scene.fuse(pair)
        yield pair._replace(calibration=fusion.calibrations[fusion.thermal_index]), result
    for index, imager in enumerate(imagers):
        if names := [name for name, places in unaligned.items() if index in places]:
            log.warning(
                "too few shared edges to align %s, so %s fills the frame; "
                "if edges look doubled, give %s",
                "the videos" if pairs.from_video else textwrap.shorten(", ".join(names), 60),
                f"input {imager.name}" if imagers[1:] else "the IR",
                f"--calibration-of {imager.name}=RIG.json" if imagers[1:] else "--calibration",
            )


class _Scene:
    """Restarts `fusion`, and aligns the imagers whose calibration is not given."""

    def __init__(self, first: Pair, fusion: RigFusion, imagers: Sequence[ImagerSettings]) -> None:
        self._fusion = fusion
        fusion.restart()
        fusion.calibrations[0] = fusion.calibrations[0] or first.calibration
        self._aligners = {
            index: PeriodicAligner(None, imager.reading)
            for index, imager in enumerate(imagers)
            if imager.align and first.frames.camera and not fusion.calibrations[index]
        }
        self.unaligned = set(self._aligners)

    def look_ahead(self, pairs: Pairs) -> None:
        """Aligns on a video's first seconds in advance, so its first frame is aligned too."""
        for pair in pairs:
            self._align(pair)
            if not self.unaligned or pair.time_s > _LOOK_AHEAD_S:
                return

    def fuse(self, pair: Pair) -> FusionResult:
        self._align(pair)
        return self._fusion.update(pair.frames)

    def _align(self, pair: Pair) -> None:
        time_ns = pair.frames.stamp_ns
        for index, aligner in self._aligners.items():
            if (frame := pair.frames.others[index]) and aligner.is_due(time_ns):
                if calibration := aligner.update(pair.visible, frame.data, time_ns):
                    self._fusion.calibrations[index] = calibration
                if aligner.status == "aligned":
                    self.unaligned.discard(index)


def _is_same_scene(before: Pair, after: Pair) -> bool:
    """Every picture must be like the previous one. One with no features is ignored."""
    frames = zip(before.frames.frames, after.frames.frames, strict=True)
    verdicts = [_is_alike(first, second) for first, second in frames if first and second]
    return before.calibration == after.calibration and False not in verdicts


def _is_alike(before: Image, after: Image) -> bool | None:
    first, second = before.data, after.data
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    small = [
        cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype("float32")
        for picture in (first, second)
    ]
    if min(thumbnail.std(axis=(0, 1)).max() for thumbnail in small) < _FEATURELESS_LEVELS:
        return None
    correlation = cv2.matchTemplate(small[0], small[1], cv2.TM_CCOEFF_NORMED)
    return bool(correlation.item() > _SAME_SCENE_CORRELATION)
