"""Fuses every pair of pictures from files, for `fusenode fuse`."""

import logging
import textwrap
from collections.abc import Iterator
from typing import Any

import cv2
from numpy.typing import NDArray

from fusenode.capture.files.pairs import Pair, Pairs
from fusenode.imaging.fusion import FusionResult, ImageFusion
from fusenode.imaging.thermal import ThermalSettings
from fusenode.runtime.planning.tables import Fusion
from fusenode.workers.fusion_setup import prepare_fusion
from fusenode.workers.periodic_aligner import PeriodicAligner

log = logging.getLogger(__name__)

_LOOK_AHEAD_S = 10.0
_THUMBNAIL = (64, 48)
_SAME_SCENE_CORRELATION = 0.9
_FEATURELESS_LEVELS = 4.0


def fuse_pairs(pairs: Pairs, settings: Fusion) -> Iterator[tuple[Pair, FusionResult]]:
    """Yields each pair with its fused picture. Raises InputError for an unreadable file.

    A folder may hold a sequence or unrelated stills, so fusion and alignment start afresh at each
    new scene in it.
    """
    options = settings.model_dump(exclude={"align", "inputs", "latency_budget_ms"})
    make_fusion = prepare_fusion(**options)
    thermal = ThermalSettings(settings.palette, settings.masks)
    aligns = settings.align and not settings.calibration
    is_unaligned: dict[str, bool] = {}  # by the name of each scene's first pair
    previous = None
    for pair in pairs:
        if previous is None or not (pairs.from_video or _is_same_scene(previous, pair)):
            aligner = PeriodicAligner(None, thermal) if aligns else None
            scene = _Scene(pair.name, make_fusion(), aligner)
            if pairs.from_video:
                scene.look_ahead(pairs)
        previous = pair
        yield pair, scene.fuse(pair)
        is_unaligned[scene.name] = scene.is_unaligned
    if names := [name for name, unaligned in is_unaligned.items() if unaligned]:
        log.warning(
            "too few shared edges to align %s, so the IR fills the frame; "
            "if edges look doubled, give --calibration",
            "the videos" if pairs.from_video else textwrap.shorten(", ".join(names), 60),
        )


class _Scene:
    def __init__(self, name: str, fusion: ImageFusion, aligner: PeriodicAligner | None) -> None:
        self.name = name
        self.is_unaligned = aligner is not None
        self._fusion, self._aligner = fusion, aligner

    def look_ahead(self, pairs: Pairs) -> None:
        """Aligns on a video's first seconds in advance, so its first frame is aligned too."""
        for pair in pairs:
            self._align(pair)
            if not self.is_unaligned or pair.time_s > _LOOK_AHEAD_S:
                return

    def fuse(self, pair: Pair) -> FusionResult:
        self._align(pair)
        return self._fusion.update(pair.visible, pair.ir, ir_age_s=pair.ir_age_s)

    def _align(self, pair: Pair) -> None:
        time_ns = round(pair.time_s * 1e9)
        if self._aligner and pair.ir is not None and self._aligner.is_due(time_ns):
            if calibration := self._aligner.update(pair.visible, pair.ir, time_ns):
                self._fusion.calibration = calibration
            self.is_unaligned &= self._aligner.status != "aligned"


def _is_same_scene(before: Pair, after: Pair) -> bool:
    """Both pictures must be like the previous ones. One with no features is ignored."""
    verdicts = _is_alike(before.visible, after.visible), _is_alike(before.ir, after.ir)
    return False not in verdicts


def _is_alike(first: NDArray[Any] | None, second: NDArray[Any] | None) -> bool | None:
    if (
        first is None
        or second is None
        or (first.shape, first.dtype) != (second.shape, second.dtype)
    ):
        return False
    small = [
        cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype("float32")
        for picture in (first, second)
    ]
    if min(thumbnail.std(axis=(0, 1)).max() for thumbnail in small) < _FEATURELESS_LEVELS:
        return None
    correlation = cv2.matchTemplate(small[0], small[1], cv2.TM_CCOEFF_NORMED)
    return bool(correlation.item() > _SAME_SCENE_CORRELATION)
