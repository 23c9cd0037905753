"""Scores an object model against labels, boxes or poses."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.objects import Detection, Example, ObjectFinder, ShapeFinder
from fusenode.objects.boxes import overlap
from fusenode.objects.shapes.surfaces import Intrinsics
from fusenode.recognizers.folders import entry, split_of
from fusenode.recognizers.objects.annotations.search import find_boxes
from fusenode.recognizers.objects.data import (
    read_backgrounds,
    read_examples,
    read_picture,
    read_scene,
)
from fusenode.recognizers.objects.tables import (
    BoxAnnotation,
    PoseAnnotation,
    read_poses,
)

log = logging.getLogger(__name__)

_MIN_IOU, _MIN_PRECISION = 0.5, 0.8
_MAX_ADD = 0.1  # as a share of the shape's diameter
_Errors = Sequence[float] | None  # the errors for one true object, or None if it was missed


class Score(NamedTuple):
    found: int
    present: int
    figures: dict[str, float]  # NaN where there was nothing to measure


class Evaluation(NamedTuple):
    by_label: dict[str, Score]
    overall: Score
    false_alarms: Sequence[bool] = ()  # for each background, whether anything was found in it


def evaluate_objects(
    finder: ObjectFinder | ShapeFinder,
    data: str | Path,
    *,
    split: str | None = None,
    intrinsics: Intrinsics | None = None,
    units: str | None = None,
) -> Evaluation:
    """Scores an object model on labelled data.

    Shapes are scored against `poses.csv`. Pictures are scored against their boxes if they have any,
    and otherwise against the names of their folders.

    Args:
        finder: The model, with the settings of its search.
        data: A folder laid out as for training.
        split: The split to score; `test` by default, if the folder has splits.
        intrinsics: fx, fy, cx and cy in pixels, for depth images whose rows do not give them.
        units: The unit of scans: `m`, `cm` or `mm`. See `read_cloud` for the default.

    Returns:
        A named tuple. `by_label` and `overall` give how many objects were `found` of those
        `present`, with further `figures`. `false_alarms` says for each background picture whether
        anything was found in it.

    Raises:
        InputError: If the split is missing, or a file or a table cannot be used.
    """
    if isinstance(finder, ShapeFinder):
        return _by_poses(finder, split_of(Path(data), split, "test"), intrinsics, units)
    if frames := find_boxes(Path(data), split, "test"):
        evaluation, backgrounds = _by_boxes(finder, frames.boxes), read_backgrounds(frames.folder)
    else:
        examples, backgrounds = read_examples(split_of(Path(data), split, "test"))
        evaluation = _by_best_detection(finder, examples)
    return evaluation._replace(false_alarms=[bool(finder.find(each)) for each in backgrounds])


class _Outcome(NamedTuple):
    label: str
    score: float
    correct: bool
    reported: bool  # whether its score reaches the threshold


@dataclass
class BoxScores:
    """Scores detections against true boxes.

    A detection is correct if its IoU with a box of the same label is at least 0.5, and no better
    detection has matched that box.
    """

    counts: Counter[str] = field(default_factory=Counter)
    outcomes: list[_Outcome] = field(default_factory=list)
    with_average_precision: bool = False

    def add(
        self,
        threshold: ObjectFinder | float,
        found: Sequence[Detection],
        truth: Sequence[BoxAnnotation],
    ) -> None:
        """Adds a frame. `found` is sorted best first, and may include scores below the threshold.

        A finder as `threshold` gives each detection its own.
        """
        self.counts.update(each.label for each in truth if not each.mostly_hidden)
        unmatched = list(truth)
        for each in found:
            fits = {
                o: overlap(o.box, each.box) for o in unmatched if o.label == each.label and each.box
            }
            match = max(
                (o for o in fits if fits[o] >= _MIN_IOU), key=fits.__getitem__, default=None
            )
            if match:
                unmatched.remove(match)
            if not (match and match.mostly_hidden):
                least = (
                    threshold.threshold_for(each)
                    if isinstance(threshold, ObjectFinder)
                    else threshold
                )
                reported = each.score >= least
                self.outcomes.append(_Outcome(each.label, each.score, bool(match), reported))

    def evaluation(self) -> Evaluation:
        labels = sorted({*self.counts, *(each.label for each in self.outcomes if each.reported)})
        overall = self._score({*labels, *(each.label for each in self.outcomes)})
        return Evaluation({label: self._score({label}) for label in labels}, overall)

    def _score(self, labels: set[str]) -> Score:
        own = sorted((o for o in self.outcomes if o.label in labels), key=lambda o: -o.score)
        count = sum(self.counts[label] for label in labels)
        hits = np.cumsum([each.correct for each in own])
        precise = hits[hits >= _MIN_PRECISION * np.arange(1, len(own) + 1)].max(initial=0)
        reported = [each.correct for each in own if each.reported]
        recall = float(precise / count) if count else math.nan
        figures = {"false": reported.count(False), "recall": recall}
        if self.with_average_precision:
            figures["average_precision"] = average_precision([each.correct for each in own], count)
        return Score(sum(reported), count, figures)


def average_precision(correct: Sequence[bool], present: int) -> float:
    """Returns Pascal VOC's area under the precision and recall of detections, sorted best first."""
    are_correct = np.array(correct, bool)
    precision = are_correct.cumsum() / np.arange(1, len(correct) + 1)
    best_later = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best_later[are_correct].sum() / present) if present else math.nan


def view_error(found: Detection, example: Example) -> float:
    if found.view_deg is None or example.view_deg is None:
        return math.nan
    return abs((found.view_deg - example.view_deg + 180) % 360 - 180)


def _by_best_detection(finder: ObjectFinder, examples: Sequence[Example]) -> Evaluation:
    _warn_of_unknown(finder, (each.label for each in examples))
    errors: dict[str, list[_Errors]] = {}
    for example in examples:
        best = next(iter(finder.find(example.pixels)), None)
        hit = best and best.label == example.label
        if best and best.box and example.box:
            hit = hit and overlap(best.box, example.box) >= _MIN_IOU
        errors.setdefault(example.label, []).append(
            [view_error(best, example)] if best and hit else None
        )
    return _medians(["view_error_deg"], errors)


def _by_boxes(finder: ObjectFinder, frames: dict[Path, list[BoxAnnotation]]) -> Evaluation:
    scores = BoxScores()
    _warn_of_unknown(finder, (each.label for truth in frames.values() for each in truth))
    for path, truth in frames.items():
        scores.add(finder, finder.candidates(read_picture(path)), truth)
    return scores.evaluation()


def _by_poses(
    finder: ShapeFinder, data: Path, intrinsics: Intrinsics | None, units: str | None
) -> Evaluation:
    """A shape is found if its points' mean error (ADD) is under a tenth of its diameter."""
    if not (table := entry(data, "poses.csv")):
        raise InputError(f"{data} has no poses.csv; add one with the columns file, label and pose")
    scenes, false = read_poses(table), Counter[str]()
    _warn_of_unknown(finder, (each.label for truths in scenes.values() for each in truths))
    errors: dict[str, list[_Errors]] = {}
    for path, truths in scenes.items():
        unmatched = finder.find(read_scene(path, truths[0].intrinsics or intrinsics, units))
        for truth in truths:
            fits = {e: _pose_errors(finder, e, truth) for e in unmatched if e.label == truth.label}
            match = min(
                (e for e in fits if fits[e][0] < 100 * _MAX_ADD), key=fits.__getitem__, default=None
            )
            errors.setdefault(truth.label, []).append(fits[match] if match else None)
            unmatched = [each for each in unmatched if each is not match]
        false.update(each.label for each in unmatched)
    errors |= {label: [] for label in false if label not in errors}
    evaluation = _medians(["add_percent", "turn_deg", "shift_mm"], errors)
    for label, score in evaluation.by_label.items():
        score.figures["false"] = false[label]
    evaluation.overall.figures["false"] = false.total()
    return evaluation


def _pose_errors(
    finder: ShapeFinder, found: Detection, truth: PoseAnnotation
) -> tuple[float, float, float]:
    """Gives ADD in percent of the diameter, rotation error in degrees, and shift in mm."""
    pose: Floats = np.asarray(found.pose)
    points = finder.points_of(found.view)
    gaps = np.c_[points, np.ones(len(points))] @ (pose - truth.pose)[:3].T
    between = pose[:3, :3] @ truth.pose[:3, :3].T
    angle = scipy.spatial.transform.Rotation.from_matrix(between).magnitude()
    add = np.linalg.norm(gaps, axis=1).mean() / scipy.spatial.distance.pdist(points).max()
    return 100 * add, np.degrees(angle), 1000 * float(np.linalg.norm(gaps.mean(0)))


def _warn_of_unknown(finder: ObjectFinder | ShapeFinder, labels: Iterable[str]) -> None:
    if unknown := sorted(set(labels) - set(finder.model.labels)):
        log.warning("the model was not taught %.200s; those count as missed", ", ".join(unknown))


def _medians(names: Sequence[str], errors: Mapping[str, list[_Errors]]) -> Evaluation:
    def score(own: Sequence[_Errors]) -> Score:
        hits = np.reshape([each for each in own if each], (-1, len(names)))
        medians = [float(np.nanmedian(c)) if np.isfinite(c).any() else math.nan for c in hits.T]
        return Score(len(hits), len(own), dict(zip(names, medians, strict=True)))

    overall = score([each for own in errors.values() for each in own])
    return Evaluation({label: score(own) for label, own in errors.items()}, overall)
