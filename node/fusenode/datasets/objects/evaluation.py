"""Scoring an object model against labels, boxes or poses, as a Markdown table."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from fusenode.datasets.objects.data import (
    entry,
    read_backgrounds,
    read_examples,
    read_picture,
    read_scene,
)
from fusenode.datasets.objects.tables import Boxed, Posed, read_boxes, read_poses
from fusenode.datasets.report import markdown_table
from fusenode.errors import InputError
from fusenode.objects import Detection, Example, ObjectFinder, ShapeFinder
from fusenode.objects.edges import Pixels
from fusenode.objects.figure import overlap
from fusenode.objects.poses import Floats
from fusenode.objects.surfaces import Intrinsics

log = logging.getLogger(__name__)

_OVERLAP, _PRECISION = 0.5, 0.8
_NEAR = 0.1  # of a shape's diameter


class _Outcome(NamedTuple):
    label: str
    score: float
    correct: bool
    reported: bool  # it is over its threshold


@dataclass
class BoxScores:
    """A detection is correct if it overlaps by half a box of its label that is not yet found."""

    counts: Counter[str] = field(default_factory=Counter)
    outcomes: list[_Outcome] = field(default_factory=list)

    def add(self, finder: ObjectFinder, found: Sequence[Detection], truth: Sequence[Boxed]) -> None:
        """One frame. `found` has the best first, and may go below the threshold."""
        self.counts.update(each.label for each in truth if not each.mostly_hidden)
        left = list(truth)
        for each in found:
            fits = {o: overlap(o.box, each.box) for o in left if o.label == each.label and each.box}
            match = max(
                (o for o in fits if fits[o] >= _OVERLAP), key=fits.__getitem__, default=None
            )
            if match:
                left.remove(match)
            if not (match and match.mostly_hidden):
                reported = each.score >= finder.threshold_for(each)
                self.outcomes.append(_Outcome(each.label, each.score, bool(match), reported))

    def table(self) -> str:
        labels = sorted({*self.counts, *(each.label for each in self.outcomes if each.reported)})
        rows = [self._row(label, {label}) for label in labels]
        rows.append(self._row("all", {*labels, *(each.label for each in self.outcomes)}))
        return markdown_table(
            ["Label", "Found", "False", f"Recall at {_PRECISION:.0%} precision"], rows
        )

    def _row(self, name: str, labels: set[str]) -> list[str]:
        own = sorted((o for o in self.outcomes if o.label in labels), key=lambda o: -o.score)
        count = sum(self.counts[label] for label in labels)
        hits = np.cumsum([each.correct for each in own])
        precise = hits[hits >= _PRECISION * np.arange(1, len(own) + 1)].max(initial=0)
        reported = [each.correct for each in own if each.reported]
        recall = f"{precise / count:.1%}" if count else "-"
        return [name, _share(sum(reported), count), str(reported.count(False)), recall]


def evaluate_pictures(finder: ObjectFinder, data: Path) -> str:
    """By boxes if the folder has `boxes.csv`, and otherwise by each picture's best detection."""
    if table := entry(data, "boxes.csv"):
        frames, scores = read_boxes(table), BoxScores()
        _warn_of_unknown(finder, (each.label for truth in frames.values() for each in truth))
        for path, truth in frames.items():
            scores.add(finder, finder.candidates(read_picture(path)), truth)
        return scores.table() + _false_alarms(finder, read_backgrounds(data))
    examples, backgrounds = read_examples(data)
    _warn_of_unknown(finder, (each.label for each in examples))
    return _recognition(finder, examples) + _false_alarms(finder, backgrounds)


def evaluate_shapes(
    finder: ShapeFinder, data: Path, intrinsics: Intrinsics | None, units: str | None
) -> str:
    """A shape is found if its points lie within a tenth of its diameter of their places (ADD)."""
    if not (table := entry(data, "poses.csv")):
        raise InputError(f"{data} has no poses.csv; add one with the columns file, label and pose")
    scenes, false = read_poses(table), 0
    _warn_of_unknown(finder, (each.label for truths in scenes.values() for each in truths))
    errors: dict[str, list[Sequence[float] | None]] = {}
    for path, truths in scenes.items():
        left = finder.find(read_scene(path, truths[0].intrinsics or intrinsics, units))
        for truth in truths:
            fits = {e: _pose_errors(finder, e, truth) for e in left if e.label == truth.label}
            match = min(
                (e for e in fits if fits[e][0] < 100 * _NEAR), key=fits.__getitem__, default=None
            )
            errors.setdefault(truth.label, []).append(fits[match] if match else None)
            left = [each for each in left if each is not match]
        false += len(left)
    formats = {"Median ADD": "{:.1f}%", "Median turn": "{:.2f}°", "Median shift": "{:.2f} mm"}
    return f"{_medians('Found', formats, errors)}\n\nFalse detections: {false}"


def view_error(found: Detection, example: Example) -> float:
    if found.view_deg is None or example.view_deg is None:
        return float("nan")
    return abs((found.view_deg - example.view_deg + 180) % 360 - 180)


def _recognition(finder: ObjectFinder, examples: Sequence[Example]) -> str:
    errors: dict[str, list[Sequence[float] | None]] = {}
    for example in examples:
        best = next(iter(finder.find(example.pixels)), None)
        hit = best and best.label == example.label
        if best and best.box and example.box:
            hit = hit and overlap(best.box, example.box) >= _OVERLAP
        errors.setdefault(example.label, []).append(
            [view_error(best, example)] if best and hit else None
        )
    return _medians("Recognised", {"Median view error": "{:.1f}°"}, errors)


def _pose_errors(finder: ShapeFinder, found: Detection, truth: Posed) -> tuple[float, float, float]:
    """ADD in percent of the diameter, the turn in degrees, and the centre's shift in mm."""
    pose: Floats = np.asarray(found.pose)
    points = finder.points_of(found.view)
    gaps = np.c_[points, np.ones(len(points))] @ (pose - truth.pose)[:3].T
    turn = Rotation.from_matrix(pose[:3, :3] @ truth.pose[:3, :3].T).magnitude()
    add = np.linalg.norm(gaps, axis=1).mean() / pdist(points).max()
    return 100 * add, np.degrees(turn), 1000 * float(np.linalg.norm(gaps.mean(0)))


def _false_alarms(finder: ObjectFinder, backgrounds: Sequence[Pixels]) -> str:
    if not backgrounds:
        return ""
    false = sum(bool(finder.find(pixels)) for pixels in backgrounds)
    return f"\n\nBackgrounds with a false detection: {false} of {len(backgrounds)}"


def _warn_of_unknown(finder: ObjectFinder | ShapeFinder, labels: Iterable[str]) -> None:
    if unknown := sorted(set(labels) - set(finder.model.labels)):
        log.warning("the model was not taught %.200s; those count as missed", ", ".join(unknown))


def _medians(
    verb: str, formats: Mapping[str, str], errors: Mapping[str, list[Sequence[float] | None]]
) -> str:
    """Each label's `errors` are None for a miss, and NaN where there is nothing to compare."""
    rows = []
    for label, own in [*errors.items(), ("all", [e for each in errors.values() for e in each])]:
        hits = np.reshape([each for each in own if each], (-1, len(formats)))
        medians = [
            form.format(np.nanmedian(column)) if np.isfinite(column).any() else "-"
            for form, column in zip(formats.values(), hits.T, strict=True)
        ]
        rows.append([label, _share(len(hits), len(own)), *medians])
    return markdown_table(["Label", verb, *formats], rows)


def _share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / total:.1%})" if total else "-"
