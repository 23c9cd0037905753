"""Runs a detector's network on one picture."""

from collections.abc import Collection
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.core.errors import InputError, suggestion
from fusenode.imaging.calibration import Size, size_of
from fusenode.neural.session import open_session
from fusenode.objects.boxes import Box
from fusenode.objects.detector.labels import family_of
from fusenode.objects.detector.layouts import LAYOUTS, STATED_SIDE, Outputs
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.parameters import EVIDENCE
from fusenode.objects.pictures import in_colour

_STRIDE = 32
_PADDING = (114, 114, 114)  # the grey with which YOLOs are trained
_TYPES = {"tensor(float16)": np.float16, "tensor(int32)": np.int32, "tensor(int64)": np.int64}


class RawBox(NamedTuple):
    label: str
    score: float
    box: Box


class Network:
    """`only` are the labels to find, or None for all. Raises InputError if one is unknown."""

    def __init__(
        self, model: DetectorModel, only: Collection[str] | None = None, threads: int = 1
    ) -> None:
        if unknown := [label for label in only or () if label not in model.labels]:
            remedy = suggestion(unknown[0], model.labels)
            raise InputError(f"the model has no label {unknown[0]!r:.40}; {remedy}")
        self.labels = [label for label in model.labels if not only or label in only]
        self.size, self.layout = model.size, LAYOUTS[model.layout]
        self._classes = model.classes
        self._families: dict[str, list[int]] = {family_of(label): [] for label in self.labels}
        for index, label in enumerate(model.classes):
            self._families.get(family_of(label), []).append(index)
        self._session = open_detector(model.onnx, model.name, threads)

    def size_for(self, width: float, height: float) -> Size:
        """Returns the size nearest to this one that `detect` takes."""
        if self.size:
            zoom = min(self.size[0] / width, self.size[1] / height)
            return max(round(width * zoom), 1), max(round(height * zoom), 1)
        columns, rows = (max(round(side / _STRIDE), 2) for side in (width, height))
        return _STRIDE * columns, _STRIDE * rows

    def detect(self, pixels: Pixels) -> list[RawBox]:
        """Takes 8-bit grey or BGR, of a size from `size_for`. Boxes are shares of the picture."""
        width, height = size_of(pixels)
        size = self.size or (width, height)
        margins = 0, size[1] - height, 0, size[0] - width
        padded = cv2.copyMakeBorder(
            in_colour(pixels), *margins, cv2.BORDER_CONSTANT, value=_PADDING
        )
        outputs = run_detector(self._session, self.layout.input_of(padded))
        corners, scores = self.layout.decode(outputs, size)
        if scores.shape[1] > len(self._classes):
            raise InputError(
                f"the detector found class {scores.shape[1] - 1}, and has only "
                f"{len(self._classes)} labels; make the model again with --labels"
            )
        likely = scores.max(1, initial=0) >= EVIDENCE.min_raw_score / 2
        corners = (corners[likely] * np.tile(np.divide(size, (width, height)), 2)).clip(0, 1)
        scores = np.pad(scores[likely], ((0, 0), (0, len(self._classes) - scores.shape[1])))
        return self._raw_boxes(np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]], scores)

    def _raw_boxes(self, boxes: Floats, scores: Floats) -> list[RawBox]:
        found = []
        for members in self._families.values():
            own = scores[:, members]
            totals = own.sum(1) if self.layout.is_softmax else own.max(1)
            for row in np.flatnonzero(
                (totals >= EVIDENCE.min_raw_score) & (boxes[:, 2:] > 0).all(1)
            ):
                label = self._classes[members[own[row].argmax()]]
                found.append(RawBox(label, min(float(totals[row]), 1), tuple(boxes[row].tolist())))
        return sorted(found, key=lambda each: -each.score)[: EVIDENCE.max_raw_boxes]


def open_detector(onnx: bytes, name: str, threads: int = 1) -> Any:
    """Returns the session. Raises InputError if ONNX Runtime cannot load the file."""
    try:
        return open_session(onnx, threads, accelerated=True)
    except Exception as error:
        raise InputError(
            f"ONNX Runtime cannot load {name} ({' '.join(str(error).split()):.200}); "
            "export it again as one file, or upgrade onnxruntime"
        ) from None


def run_detector(session: Any, picture: Floats) -> Outputs:
    """Gives the network its picture, and the mask or the size that some also ask for."""
    inputs = {}
    for each in session.get_inputs():
        value: Any = picture
        if len(each.shape) == 2:
            value = [[STATED_SIDE, STATED_SIDE]]
        elif len(each.shape) == 3:
            sides = zip(each.shape[1:], picture.shape[2:], strict=True)
            value = np.ones([1, *(own if isinstance(own, int) else side for own, side in sides)])
        inputs[each.name] = np.asarray(value, _TYPES.get(each.type, np.float32))
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))
