"""Scores a pretrained detector against boxes."""

import logging
from dataclasses import replace
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.objects.detector.finder import Detector
from fusenode.objects.detector.labels import family_of
from fusenode.objects.detector.parameters import EVIDENCE, WATCH
from fusenode.recognizers.objects.annotations.search import find_boxes
from fusenode.recognizers.objects.detector_files import Pairing, moments_of, read_pairs
from fusenode.recognizers.objects.evaluation import BoxScores, Evaluation

log = logging.getLogger(__name__)


def evaluate_detector(
    detector: Detector, data: Path, split: str | None, pairing: Pairing, threshold: float | None
) -> Evaluation:
    """Only the labels that the data uses are scored. Raises InputError if it has no boxes.

    If the data knows only cars, then a bus or a truck counts as a car.
    """
    if not (frames := find_boxes(data, split, "test")):
        raise InputError(f"{data} has no boxes; add boxes.csv, or YOLO, COCO or Pascal VOC labels")
    used = {each.label for truth in frames.boxes.values() for each in truth}
    if unknown := sorted(used - {*detector.network.labels}):
        log.warning("the model does not know %.200s; those count as missed", ", ".join(unknown))
    least = WATCH.threshold if threshold is None else threshold
    scores = BoxScores(with_average_precision=True)
    for file, partner in pairing.partners_of(list(frames.boxes)).items():
        own = replace(pairing, ir=partner)
        (moment,) = moments_of(read_pairs(file, own), own)
        found = [
            each if each.label in used else replace(each, label=family_of(each.label))
            for each in detector.find(moment, min(least, EVIDENCE.still_threshold))
        ]
        scores.add(least, [each for each in found if each.label in used], frames.boxes[file])
    return scores.evaluation()
