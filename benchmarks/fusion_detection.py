"""How well a stock detector finds people and cars on the fused picture, and on each source.

It needs PyTorch, transformers and timm, and downloads facebook/detr-resnet-50. The detections are
cached by the picture's content, so a second run detects only on pictures that have changed.
"""

import argparse
import hashlib
import tempfile
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from fusenode import ImageFusion
from testbed.fusion_data import MSRS_PARTS, read_msrs

MODEL = "facebook/detr-resnet-50"
CACHE = Path(tempfile.gettempdir()) / "fusion-detections"
PERSON, CAR = 0, 2  # The classes of MSRS.
COCO_CLASSES = {PERSON: [1], CAR: [3, 6, 8]}  # Buses and trucks count as cars.
MIN_SCORE, MIN_OVERLAP = 0.05, 0.5
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

PICTURES = {
    "camera": lambda visible, ir: visible,
    "ir": lambda visible, ir: ir,
    "average": lambda visible, ir: ImageFusion("average").update(visible, ir).image,
    "fused": lambda visible, ir: ImageFusion().update(visible, ir).image,
}


@cache
def detector():
    import torch
    from transformers import DetrForObjectDetection

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    model = DetrForObjectDetection.from_pretrained(MODEL).eval()
    model = model.to(memory_format=torch.channels_last)

    def run(rgb):
        output = model(torch.from_numpy(rgb)[None].permute(0, 3, 1, 2))
        return torch.cat([output.pred_boxes[0], output.logits[0].softmax(1)], 1).numpy()

    return run


def detect(picture):
    """One row for each query: its box's centre and size, then each COCO class's probability."""
    path = CACHE / f"{hashlib.sha1(picture.tobytes()).hexdigest()}.npy"
    if not path.exists():
        rgb = np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3))[..., ::-1] / 255
        CACHE.mkdir(exist_ok=True)
        np.save(path, detector()(np.float32((rgb - IMAGENET_MEAN) / IMAGENET_DEVIATION)))
    return np.load(path)


def overlaps(box, others):
    """Intersection over union, for boxes given by centre and size."""
    low = np.maximum(box[:2] - box[2:] / 2, others[:, :2] - others[:, 2:] / 2)
    high = np.minimum(box[:2] + box[2:] / 2, others[:, :2] + others[:, 2:] / 2)
    shared = np.maximum(high - low, 0).prod(1)
    return shared / (box[2:].prod() + others[:, 2:].prod(1) - shared)


def matches(queries, truth, label):
    """Yields (score, whether it is right) for each detection of one class in one picture."""
    probabilities = queries[:, 4:-1]
    boxes, scores = queries[:, :4], probabilities.max(1)
    scores = scores * np.isin(probabilities.argmax(1), COCO_CLASSES[label])
    corners = np.c_[boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]
    for index in cv2.dnn.NMSBoxes(corners.tolist(), scores.tolist(), MIN_SCORE, MIN_OVERLAP):
        overlap = overlaps(boxes[index], truth)
        is_right = overlap.max(initial=0) >= MIN_OVERLAP
        if is_right:
            truth = np.delete(truth, overlap.argmax(), 0)
        yield scores[index], is_right


def average_precision(scenes, detections, label):
    found, total = [], 0
    for scene, queries in zip(scenes, detections, strict=True):
        truth = scene.boxes[scene.boxes[:, 0] == label, 1:]
        found += matches(queries, truth, label)
        total += len(truth)
    right = np.array([is_right for _, is_right in sorted(found, reverse=True)], bool)
    precision = right.cumsum() / np.arange(1, len(right) + 1)
    return 100 * np.maximum.accumulate(precision[::-1])[::-1][right].sum() / total


def scores(scenes, draw):
    """The average precision for people, people by night, people by day, and cars."""
    detections = {scene.name: detect(draw(scene.visible, scene.ir)) for scene in scenes}
    night, day = ([scene for scene in scenes if scene.name.endswith(time)] for time in "ND")
    return [
        average_precision(part, [detections[scene.name] for scene in part], label)
        for part, label in ((scenes, PERSON), (night, PERSON), (day, PERSON), (scenes, CAR))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=MSRS_PARTS, default="development")
    parser.add_argument("--pictures", nargs="+", choices=PICTURES, default=list(PICTURES))
    options = parser.parse_args()
    scenes = read_msrs(options.part)
    print(f"{f'{len(scenes)} pairs':<10}  People   Night     Day    Cars")
    for name in options.pictures:
        row = "".join(f"{score:8.1f}" for score in scores(scenes, PICTURES[name]))
        print(f"{name:<10}{row}", flush=True)


if __name__ == "__main__":
    main()
