"""How each family of detectors takes its picture, and returns its boxes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.imaging.calibration import Size

Outputs = Mapping[str, Floats]
# The boxes as (n, 4), with their corners as shares of the input; and the scores as (n, classes).
Decoded = tuple[Floats, Floats]

STATED_SIDE = 1000  # the picture size that is stated to a network that scales its own boxes
_STRIDES = (8, 16, 32)


class Layout(NamedTuple):
    """`mean` and `deviation` are in grey levels, for the channels in the network's order."""

    decode: Callable[[Outputs, Size], Decoded]
    mean: tuple[float, ...] = (0, 0, 0)
    deviation: tuple[float, ...] = (255, 255, 255)
    takes_bgr: bool = False
    is_softmax: bool = False  # if so, the scores of one box are shares of a whole, and add up
    lists_classes: bool = False  # if so, the outputs do not tell how many classes there are

    def input_of(self, bgr: Pixels) -> Floats:
        planes = bgr.transpose(2, 0, 1)[:: 1 if self.takes_bgr else -1].astype(np.float32, "C")
        planes -= np.reshape(self.mean, (3, 1, 1)).astype(np.float32)
        planes /= np.reshape(self.deviation, (3, 1, 1)).astype(np.float32)
        return planes[None]


def _yolov8(outputs: Outputs, size: Size) -> Decoded:
    rows = _only(outputs).T
    return _corners(rows[:, :4]) / np.tile(size, 2), rows[:, 4:]


def _yolo_with_nms(outputs: Outputs, size: Size) -> Decoded:
    rows = _only(outputs)
    return rows[:, :4] / np.tile(size, 2), _by_class(rows[:, 4], rows[:, 5])


def _with_objectness(outputs: Outputs, size: Size) -> Decoded:
    rows = _only(outputs)
    return _corners(rows[:, :4]) / np.tile(size, 2), rows[:, 4:5] * rows[:, 5:]


def _yolox(outputs: Outputs, size: Size) -> Decoded:
    """Each row's centre and log size are in cells of its own grid, and start from its cell."""
    rows, (cells, strides) = _only(outputs), _grid(size)
    boxes = np.c_[rows[:, :2] + cells, np.exp(np.minimum(rows[:, 2:4], 10))] * strides[:, None]
    return _corners(boxes) / np.tile(size, 2), rows[:, 4:5] * rows[:, 5:]


def _detr(outputs: Outputs, size: Size) -> Decoded:
    """The last class stands for no object."""
    boxes, logits = _boxes_and_logits(outputs)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return _corners(boxes), (odds / odds.sum(1, keepdims=True))[:, :-1]


def _detr_with_sigmoid(outputs: Outputs, size: Size) -> Decoded:
    boxes, logits = _boxes_and_logits(outputs)
    return _corners(boxes), (1 + np.tanh(logits / 2)) / 2


def _rt_detr(outputs: Outputs, size: Size) -> Decoded:
    scores = _by_class(outputs["scores"][0], outputs["labels"][0])
    return outputs["boxes"][0] / STATED_SIDE, scores


def _rt_detr_from_ultralytics(outputs: Outputs, size: Size) -> Decoded:
    rows = _only(outputs)
    return _corners(rows[:, :4]), rows[:, 4:]


def _rt_detr_with_top_k(outputs: Outputs, size: Size) -> Decoded:
    rows = _only(outputs)
    return _corners(rows[:, :4]), _by_class(rows[:, 4], rows[:, 5])


_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
LAYOUTS = {
    "yolov8": Layout(_yolov8),
    "yolo-nms": Layout(_yolo_with_nms, lists_classes=True),
    "yolov5": Layout(_with_objectness),
    "yolox": Layout(_yolox, deviation=(1, 1, 1), takes_bgr=True),
    "yolox-decoded": Layout(_with_objectness, deviation=(1, 1, 1), takes_bgr=True),
    "detr": Layout(_detr, *_IMAGENET, is_softmax=True),
    "deformable-detr": Layout(_detr_with_sigmoid, *_IMAGENET),
    "rt-detr": Layout(_rt_detr, lists_classes=True),
    "rt-detr-transformers": Layout(_detr_with_sigmoid),
    "rt-detr-ultralytics": Layout(_rt_detr_from_ultralytics),
    "rt-detr-top-k": Layout(_rt_detr_with_top_k, lists_classes=True),
}


def layout_name_of(outputs: Outputs, size: Size) -> str | None:
    """Tells the layout from the outputs for a blank picture of that size, if it is a known one."""
    if outputs.keys() >= {"labels", "boxes", "scores"}:
        return "rt-detr"
    if outputs.keys() >= {"dets", "labels"}:  # RF-DETR
        return "deformable-detr"
    if "pred_boxes" in outputs and not outputs.keys().isdisjoint({"logits", "pred_logits"}):
        logits = _boxes_and_logits(outputs)[1]
        if np.median(logits[:, -1]) > 0:  # it is sure that a blank picture shows no object
            return "detr"
        return "deformable-detr" if logits.shape[1] == 91 else "rt-detr-transformers"
    if len(outputs) != 1 or (rows := _only(outputs)).ndim != 2:
        return None
    cells, reach = len(_grid(size)[0]), np.abs(rows[:, :4]).max(initial=0)
    if len(rows) == cells and rows.shape[1] > 5:
        return "yolox-decoded" if reach > min(size) / 2 else "yolox"
    if len(rows) == 3 * cells:
        return "yolov5"
    if 4 < len(rows) < rows.shape[1] and rows.shape[1] >= cells:
        return "yolov8"
    are_shares = 0 < reach < 2
    if rows.shape[1] == 6 and not (rows[:, 5] % 1).any():
        return "rt-detr-top-k" if are_shares else "yolo-nms"
    return "rt-detr-ultralytics" if are_shares and rows.shape[1] > 4 else None


def _only(outputs: Outputs) -> Floats:
    return np.asarray(next(iter(outputs.values()))[0], np.float32)


def _boxes_and_logits(outputs: Outputs) -> tuple[Floats, Floats]:
    """Transformers, the original DETR and RF-DETR each have their own names for them."""
    if "dets" in outputs:
        boxes, logits = outputs["dets"], outputs["labels"]
    else:
        boxes = outputs["pred_boxes"]
        logits = outputs["logits" if "logits" in outputs else "pred_logits"]
    return boxes[0].astype(np.float32), logits[0].astype(np.float32)


def _corners(centres_and_sizes: Floats) -> Floats:
    centres, sizes = centres_and_sizes[:, :2], centres_and_sizes[:, 2:]
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _by_class(scores: Floats, classes: Floats) -> Floats:
    return np.asarray(scores[:, None] * (classes[:, None] == np.arange(classes.max(initial=0) + 1)))


def _grid(size: Size) -> tuple[Floats, Floats]:
    """Returns each cell's column and row, and its stride, in the order of a YOLO's outputs."""
    levels = [np.indices((size[1] // s, size[0] // s)).reshape(2, -1)[::-1].T for s in _STRIDES]
    return np.vstack(levels), np.repeat(_STRIDES, list(map(len, levels))).astype(np.float32)
