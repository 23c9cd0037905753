"""Detectors that take a bright patch for a person, and scenes for them."""

import cv2
import numpy as np
import onnx
from onnx import TensorProto

from fusenode.objects.detector.finder import Detector
from fusenode.objects.detector.labels import COCO_80
from fusenode.objects.detector.layouts import LAYOUTS
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.moment import Moment, Picture, in_grey
from fusenode.objects.detector.network import RawBox
from fusenode.recognizers.pretrained.graph import Graph

SIDE = 128
CELLS = 16**2 + 8**2 + 4**2
SCORE = 0.9
_BRIGHT = 180
_KINDS = {"camera": "camera", "ir": "thermal", "fused": "fused"}


def toy_onnx(layout, classes=80, label=0, metadata=None, half=False):
    """A graph with the inputs and outputs of that project's export. It finds one patch at most.

    A patch must be bright in red and dark in blue, so a wrong order or scale of channels fails.
    """
    graph = Graph({})
    op, own = graph.op, LAYOUTS[layout]
    x = op("Cast", "images", to=TensorProto.FLOAT)
    levels = op("Mul", x, np.reshape(own.deviation, (3, 1, 1)).astype(float))
    levels = op("Add", levels, np.reshape(own.mean, (3, 1, 1)).astype(float))
    red, blue = (op("Gather", levels, n, axis=1) for n in ((2, 0) if own.takes_bgr else (0, 2)))
    is_patch = op("And", op("Greater", red, float(_BRIGHT)), op("GreaterOrEqual", red, blue))
    is_patch = op("And", is_patch, op("Less", red, 260.0))
    mask = op("Cast", is_patch, to=TensorProto.FLOAT)
    columns, rows = (op("ReduceMax", mask, axes=[0, axis], keepdims=0) for axis in (1, 2))
    corner = op("Concat", op("ArgMax", columns), op("ArgMax", rows), axis=0)
    corner = op("Cast", corner, to=TensorProto.FLOAT)
    size = op("Concat", op("ReduceSum", columns), op("ReduceSum", rows), axis=0)
    found, centre = op("ReduceMax", columns), op("Add", corner, op("Div", size, 2.0))
    one_hot = np.eye(classes)[label]
    scores = op("Mul", found, SCORE * one_hot)
    logits = op("Sub", op("Mul", found, (np.log(SCORE / (1 - SCORE)) + 9) * one_hot), 9.0)

    def table(count, *parts, filler=0.0):
        """The parts are the first row of `count`."""
        first = np.eye(count, 1)[None]
        return op("Add", op("Mul", op("Concat", *parts, axis=0), first), (1 - first) * filler)

    corners = op("Concat", corner, op("Add", corner, size), axis=0)
    shares = op("Div", op("Concat", centre, size, axis=0), float(SIDE))
    inputs = {"images": (np.float16 if half else np.float32, [1, 3, SIDE, SIDE])}
    match layout:
        case "yolov8":
            outputs = {
                "output0": op("Transpose", table(CELLS, centre, size, scores), perm=[0, 2, 1])
            }
        case "yolo-nms":
            outputs = {"output0": table(300, corners, op("Mul", found, SCORE), [float(label)])}
        case "yolov5":
            outputs = {"output0": table(3 * CELLS, centre, size, found, scores)}
        case "yolox-decoded":
            cells = np.r_[[SIDE - 4.0] * 4, np.zeros(classes + 1)]
            outputs = {"output": table(CELLS, centre, size, found, scores, filler=cells)}
        case "yolox":  # The last cell has a stride of 32, and is the fourth of its row and column.
            offsets = op("Sub", op("Div", centre, 32.0), 3.0)
            rows = table(
                CELLS, offsets, op("Log", op("Div", op("Max", size, 1.0), 32.0)), found, scores
            )
            outputs = {"output": op("Gather", rows, np.arange(CELLS)[::-1].copy(), axis=1)}
        case "detr":
            logits = table(100, op("Add", logits, 3.0), [3.0], filler=np.eye(classes + 1)[-1] * 12)
            outputs = {"logits": logits, "pred_boxes": table(100, shares)}
            inputs["pixel_mask"] = np.int64, [1, 64, 64]
        case "deformable-detr":
            outputs = {"dets": table(300, shares), "labels": table(300, logits, filler=-9.0)}
        case "rt-detr-transformers":
            outputs = {"logits": table(300, logits, filler=-9.0), "pred_boxes": table(300, shares)}
        case "rt-detr-ultralytics":
            outputs = {"output0": table(300, shares, scores, filler=0.01)}
        case "rt-detr-top-k":
            row = shares, op("Mul", found, SCORE), [float(label)]
            outputs = {"output0": table(300, *row, filler=np.r_[[0.01] * 5, 0])}
        case "rt-detr":
            stated = op("Cast", op("Tile", "orig_target_sizes", [1, 2]), to=TensorProto.FLOAT)
            outputs = {
                "labels": op("Identity", np.full((1, 300), float(label))),
                "boxes": op("Mul", table(300, op("Div", corners, float(SIDE))), stated),
                "scores": op("Squeeze", table(300, op("Mul", found, SCORE)), [2]),
            }
            inputs["orig_target_sizes"] = np.int64, [1, 2]
    named = [graph.named(value, name) for name, value in outputs.items()]
    model = onnx.load_from_string(graph.serialise(inputs, dict.fromkeys(named)))
    onnx.helper.set_model_props(model, metadata or {})
    return model.SerializeToString()


def toy_model():
    return DetectorModel("toy", toy_onnx("yolov8"), "yolov8", COCO_80, (SIDE, SIDE))


class PatchDetector(Detector):
    """Finds every bright patch at least 24 pixels high, in pictures of any size.

    `pixels` counts the pixels that it was given.
    """

    def __init__(self):
        super().__init__(toy_model())
        self.network.size, self.network.detect = None, self._detect
        self.pixels = 0

    def _detect(self, pixels):
        height, width = pixels.shape[:2]
        self.pixels += height * width
        patches = cv2.connectedComponentsWithStats(np.uint8(in_grey(pixels) > _BRIGHT))[2][1:, :4]
        shares = [patch / (width, height, width, height) for patch in patches if patch[3] >= 24]
        return [RawBox("person", SCORE, tuple(box.tolist())) for box in shares]


def scene(*boxes, size=(640, 480), noise_seed=None):
    """A dim, textured picture with a bright patch in each box."""
    coarse = np.random.default_rng(0).integers(60, 80, (12, 16), np.uint8)
    pixels = cv2.resize(coarse, size)
    for x, y, width, height in (map(round, box) for box in boxes):
        pixels[max(y, 0) : y + height, max(x, 0) : x + width] = 250
        pixels[
            y + height // 3 : y + height // 2, max(x + width // 3, 0) : max(x + width // 2, 0)
        ] = 190
    if noise_seed is not None:
        pixels += np.random.default_rng(noise_seed).integers(0, 5, pixels.shape, np.uint8)
    return pixels


def moment(frame, **pictures):
    """At 30 frames a second."""
    size = next(iter(pictures.values())).shape[1::-1]
    named = {name: Picture(_KINDS[name], pixels) for name, pixels in pictures.items()}
    return Moment(frame * 10**9 // 30, size, named)
