"""Runs the detector on regions of a moment's pictures."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.imaging.calibration import Size
from fusenode.objects.boxes import Box, bounds, centred_within, padded
from fusenode.objects.detection import Detection
from fusenode.objects.detector import evidence
from fusenode.objects.detector.evidence import Vote
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.moment import Moment
from fusenode.objects.detector.network import Network
from fusenode.objects.detector.parameters import EVIDENCE, LOOKS
from fusenode.objects.detector.planning import whole_view_zoom


class Look(NamedTuple):
    """A region of the view, the size to which it is scaled, and the pictures to search there."""

    region: Box
    size: Size
    pictures: Sequence[str]

    @property
    def zoom(self) -> float:
        return self.size[1] / self.region[3]


class Detector:
    """Finds a pretrained model's objects. The arguments are as for `Network`."""

    def __init__(
        self, model: DetectorModel, only: Collection[str] | None = None, threads: int = 1
    ) -> None:
        self.network = Network(model, only, threads)

    def find(self, moment: Moment, threshold: float | None = None) -> list[Detection]:
        """Searches a still as well as possible, and returns its objects, best first."""
        least = EVIDENCE.still_threshold if threshold is None else threshold
        score_of = evidence.still_score if self.network.layout.is_softmax else float
        return [
            Detection(
                each.label,
                score,
                [],
                each.box,
                sensors=evidence.witnesses(each.probabilities),
                celsius=moment.celsius_of(each.box),
            )
            for each in evidence.combine(self.search(moment))
            if (score := score_of(each.probability)) >= least and each.label in self.network.labels
        ]

    def search(self, moment: Moment) -> list[Vote]:
        """Looks at the whole view, and then more closely at the small things that this shows."""
        whole = self.whole_view(moment, list(moment.pictures))
        votes = list(self.votes(moment, whole))
        small = [
            each.box
            for each in evidence.combine(votes)
            if each.probability >= LOOKS.worth_enlarging
            and each.box[3] < LOOKS.small_share * moment.size[1]
        ]
        if not small:
            return votes
        *_, width, height = region = padded(bounds(small), LOOKS.context_share * moment.size[0])
        closest = LOOKS.still_zoom * whole.zoom
        sides = max(width, LOOKS.canvas[0] / closest), max(height, LOOKS.canvas[1] / closest)
        region = centred_within(region, sides, moment.view)
        zoom = min(closest, math.sqrt(LOOKS.whole_view_px / (region[2] * region[3])))
        return [*votes, *self.votes(moment, self.look_at(region, zoom, moment.sensors))]

    def whole_view(self, moment: Moment, pictures: Sequence[str]) -> Look:
        return self.look_at(moment.view, whole_view_zoom(moment.view), pictures)

    def look_at(self, region: Box, zoom: float, pictures: Sequence[str]) -> Look:
        """The zoom is only a wish, as the network may take only some sizes."""
        return Look(region, self.network.size_for(region[2] * zoom, region[3] * zoom), pictures)

    def votes(self, moment: Moment, look: Look) -> Iterator[Vote]:
        """Runs the network once for each picture. It changes nothing, so any thread may call it."""
        left, top, width, height = look.region
        for name in look.pictures:
            kind, pixels = moment.pictures[name].kind, moment.cut(name, look.region, look.size)
            if kind == "thermal" and look.zoom < LOOKS.sharpened_below_zoom:
                pixels = _sharpened(pixels)
            for label, score, (x, y, w, h) in self.network.detect(pixels):
                box = left + x * width, top + y * height, w * width, h * height
                if is_cut_off(box, look, moment):
                    continue
                if self.network.layout.is_softmax:  # other detectors are trained to be calibrated
                    height_px = box[3] * min(look.zoom, 1)
                    score = evidence.calibrated(
                        score, evidence.reliability_of(label), kind, height_px
                    )
                yield Vote(name, label, box, score)


def _sharpened(thermal: Pixels) -> Pixels:
    """A thermal picture is noisier and softer than the photographs that detectors learn from."""
    fine, coarse = (
        cv2.GaussianBlur(thermal.astype("float32"), (0, 0), sigma) for sigma in LOOKS.sharpening_px
    )
    return np.clip(fine + LOOKS.sharpening * (fine - coarse), 0, 255).astype(np.uint8)


def is_cut_off(box: Box, look: Look, moment: Moment) -> bool:
    """Whether the box reaches an edge of the look that is not an edge of the view."""
    margin = LOOKS.cut_margin_px / look.zoom
    for axis, side in enumerate(moment.size):
        start, end = look.region[axis], look.region[axis] + look.region[axis + 2]
        if start > 1 and box[axis] < start + margin:
            return True
        if end < side - 1 and box[axis] + box[axis + 2] > end - margin:
            return True
    return False
